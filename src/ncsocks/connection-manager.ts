import type { Clock, Timer } from '../platform/clock.js';
import { type Endpoint, formatEndpoint } from '../platform/endpoint.js';
import { EsperantoError } from '../platform/errors.js';
import { type Credentials, REVOKED } from '../platform/identity/identity.js';
import type { Random } from '../platform/random.js';
import type { Vet } from './authenticate.js';
import type { Network } from './carrier.js';
import { PacketCounters } from './cipher.js';
import { type Connection, fellSilent } from './connection.js';
import type { DialOptions, Failure } from './dial.js';
import { generateKeyPair } from './handshake.js';
import { isSameEndpoint } from './path.js';
import { type Cancel, type Entrant, race } from './race.js';
import { type Reached, Route } from './route.js';

const MEDIATOR_HEAD_START_MS = 500;
const ADDRESS_HEAD_START_MS = 250;
const RESOLVE_TIMEOUT_MS = 5_000;
/** How long a mediator named in `moveIn` is the only one tried. */
const PREFERENCE_MS = 3_000;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5_000;
/** A connection that ends sooner than this counts as a failure to connect. */
const STEADY_MS = 3_000;
/** Beyond those given at the start, this many mediators named in `moveIn` are remembered. */
const LEARNED_MEDIATORS = 32;

export interface ConnectionManagerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly mediators: readonly Endpoint[];
  readonly maxMessageBytes?: number | undefined;
  readonly maxDatagramBytes?: number | undefined;
  /** Vets each resolved IP address before anything is sent to it. */
  readonly admit?: ((address: string) => EsperantoError | undefined) | undefined;
  /** Called for each handshake. With credentials, only a mediator of the same realm is believed. */
  readonly credentials?: Credentials | undefined;
  /** Vets a mediator of the realm, before it learns who is dialling. */
  readonly vet?: Vet | undefined;
  /** Called after each round in which this side refused every mediator, for its address or its identity. */
  readonly refused?: ((cause: EsperantoError) => void) | undefined;
  /** Set the connection's `reader` here. */
  connected(connection: Connection, mediator: Endpoint): void;
  /** Called after the reader's `closed`, except in a handover. */
  disconnected(cause: EsperantoError | undefined): void;
}

interface Mediator {
  readonly endpoint: Endpoint;
  readonly learned: boolean;
  readonly route: Route;
  failure: Failure | undefined;
}

interface Link extends Reached {
  readonly mediator: Mediator;
  readonly sinceMs: number;
}

function isDistrust(failure: Failure | undefined): failure is EsperantoError {
  return failure instanceof EsperantoError && (failure.code === 'unauthenticated' || failure.code === REVOKED);
}

/** The connection and location manager: keeps a device connected to one of the mediators that it knows. */
export class ConnectionManager {
  readonly counters = new PacketCounters();
  readonly #options: ConnectionManagerOptions;
  readonly #dialOptions: DialOptions;
  /** In the order in which they are tried. */
  #mediators: Mediator[] = [];
  #preferred: Mediator | undefined;
  #preferredOnlyUntilMs = -Infinity;
  #link: Link | undefined;
  /** Stops the round of dialling, or the wait for the next. */
  #cancelDialling: Cancel | undefined;
  #failedRounds = 0;
  #state: 'in' | 'out' | 'closed' = 'in';

  constructor(options: ConnectionManagerOptions) {
    const { clock, random, network, maxMessageBytes, maxDatagramBytes, credentials, vet } = options;
    this.#options = options;
    this.#dialOptions = {
      clock,
      random,
      network,
      maxMessageBytes,
      maxDatagramBytes,
      credentials,
      vet,
      counters: this.counters,
      keys: generateKeyPair(random),
      ended: (connection, cause) => this.#handleEnded(connection, cause),
    };
    for (const endpoint of options.mediators) this.#know(endpoint, false);
    this.#dial();
  }

  /** Why each mediator could not be reached. Unset until one has failed, and again after connecting. */
  get lastFailure(): EsperantoError | undefined {
    if (this.#mediators.every(({ failure }) => failure === undefined)) return undefined;
    const candidates = this.#candidates();
    const failures = candidates.map(({ failure }) => failure);
    if (failures.every(isDistrust)) {
      return new EsperantoError('unauthenticated', failures.map(({ message }) => message).join(' '));
    }
    const reasons = candidates.map(({ endpoint, failure = 'no answer' }) => {
      const reason = typeof failure === 'string' ? failure : failure.message;
      return `${formatEndpoint(endpoint)} (${reason.replace(/\s+/g, ' ').replace(/\.$/, '')})`;
    });
    return new EsperantoError(
      'unavailable',
      `Cannot reach a mediator at ${reasons.join(' or ')}. Check the address, and that a mediator is running there.`,
    );
  }

  /** Closes the connection cleanly and stops dialling. */
  moveOut(): void {
    if (this.#state === 'in') this.#leave('out');
  }

  /**
   * Dials at once, and `endpoint` before any other. If connected elsewhere, that connection stays until the new one
   * is up. Returns false if there is nothing to do.
   */
  moveIn(endpoint?: Endpoint): boolean {
    if (this.#state === 'closed') return false;
    this.#state = 'in';
    if (endpoint !== undefined) this.#preferred = this.#know(endpoint, true);
    if (this.#link !== undefined && !this.#link.connection.closed) {
      if (endpoint === undefined) return false;
      if (this.#link.mediator === this.#preferred) {
        this.#stopDialling();
        return false;
      }
    }
    if (endpoint !== undefined) this.#preferredOnlyUntilMs = this.#options.clock.now() + PREFERENCE_MS;
    this.#failedRounds = 0;
    this.#dial();
    return true;
  }

  close(): void {
    this.#leave('closed');
  }

  #leave(state: 'out' | 'closed'): void {
    this.#state = state;
    this.#stopDialling();
    this.#link?.connection.close();
  }

  #know(endpoint: Endpoint, learned: boolean): Mediator {
    const known = this.#mediators.find((mediator) => isSameEndpoint(mediator.endpoint, endpoint));
    if (known !== undefined) return known;
    const stalest = this.#mediators.filter((mediator) => mediator.learned)[LEARNED_MEDIATORS - 1];
    const mediator: Mediator = { endpoint, learned, route: new Route(this.#dialOptions), failure: undefined };
    this.#mediators = [...this.#others(stalest), mediator];
    return mediator;
  }

  #others(mediator: Mediator | undefined): Mediator[] {
    return this.#mediators.filter((other) => other !== mediator);
  }

  #candidates(): Mediator[] {
    const preferred = this.#preferred;
    if (preferred === undefined) return this.#mediators;
    // A working connection is given up only for the mediator that was asked for.
    const alone = this.#link?.connection.closed === false || this.#options.clock.now() < this.#preferredOnlyUntilMs;
    return alone ? [preferred] : [preferred, ...this.#others(preferred)];
  }

  #stopDialling(): void {
    this.#cancelDialling?.();
    this.#cancelDialling = undefined;
  }

  #dial(): void {
    this.#stopDialling();
    const entrants = this.#candidates().map((mediator) => this.#reach(mediator));
    if (entrants.length === 0) return;
    const start = race(this.#options.clock, MEDIATOR_HEAD_START_MS, entrants);
    this.#cancelDialling = start(
      (link) => this.#handleConnected(link),
      () => this.#handleRoundFailed(),
    );
  }

  /** Looks the mediator's name up, and races its addresses. */
  #reach(mediator: Mediator): Entrant<Link> {
    const { clock, network, admit } = this.#options;
    return (won, failed) => {
      let resolving = true;
      let cancelRace: Cancel | undefined;
      const cancel = (): void => {
        resolving = false;
        timeout.cancel();
        cancelRace?.();
      };
      const fail = (failure: Failure): void => {
        if (!resolving) return;
        cancel();
        mediator.failure = failure;
        failed();
      };
      const dialAll = (addresses: readonly string[]): void => {
        if (!resolving) return;
        const refusals = addresses.map((address) => admit?.(address));
        const admitted = addresses.filter((_, index) => refusals[index] === undefined);
        if (admitted.length === 0) return fail(refusals[0] ?? 'name not found');
        cancel();
        const entrants = admitted.map((address) => this.#dialAddress(mediator, address));
        cancelRace = race(clock, ADDRESS_HEAD_START_MS, entrants)(won, failed);
      };
      const timeout: Timer = clock.after(RESOLVE_TIMEOUT_MS, () => fail('name not found in time'));
      network.resolve(mediator.endpoint.host).then(dialAll, () => fail('name not found'));
      return cancel;
    };
  }

  #dialAddress(mediator: Mediator, host: string): Entrant<Link> {
    const start = mediator.route.dial({ host, port: mediator.endpoint.port }, (reason) => (mediator.failure = reason));
    return (won, failed) =>
      start((reached) => won({ ...reached, mediator, sinceMs: this.#options.clock.now() }), failed);
  }

  #handleRoundFailed(): void {
    this.#backOff();
    const failures = this.#mediators.map(({ failure }) => failure);
    if (failures.every((failure) => failure instanceof EsperantoError) && failures[0] !== undefined) {
      this.#options.refused?.(failures[0]);
    }
  }

  #backOff(): void {
    const { clock, random } = this.#options;
    const ceilingMs = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** this.#failedRounds++);
    const preferenceLeftMs = this.#preferredOnlyUntilMs - clock.now();
    const waitMs = Math.min(
      (ceilingMs * (1 + random.fraction())) / 2,
      preferenceLeftMs > 0 ? preferenceLeftMs + 1 : Infinity,
    );
    const dueAtMs = clock.now() + waitMs;
    const timer = clock.after(waitMs, () => {
      // After a long sleep the device may be anywhere, and its earlier failures say nothing.
      if (clock.now() - dueAtMs > LONGEST_BACKOFF_MS) this.#failedRounds = 0;
      this.#dial();
    });
    this.#cancelDialling = () => timer.cancel();
  }

  #handleConnected(link: Link): void {
    const { connection, mediator } = link;
    this.#cancelDialling = undefined;
    this.#preferredOnlyUntilMs = -Infinity;
    this.#mediators = [mediator, ...this.#others(mediator)];
    for (const known of this.#mediators) known.failure = undefined;
    const previous = this.#link;
    this.#link = link;
    previous?.connection.close();
    // The old connection's reader may have closed the manager.
    if (!connection.closed) this.#options.connected(connection, mediator.endpoint);
  }

  #handleEnded(connection: Connection, cause: EsperantoError | undefined): void {
    const link = this.#link;
    if (link?.connection !== connection) return;
    this.#link = undefined;
    link.mediator.route.handleEnded(link.overStream, this.#options.clock.now() - link.sinceMs, fellSilent(cause));
    if (this.#state === 'in' && this.#cancelDialling === undefined) this.#redial(link, cause);
    else if (this.#state === 'in' && this.#options.clock.now() >= this.#preferredOnlyUntilMs) this.#dial();
    this.#options.disconnected(cause);
  }

  #redial({ mediator, sinceMs }: Link, cause: EsperantoError | undefined): void {
    if (this.#options.clock.now() - sinceMs >= STEADY_MS) {
      this.#failedRounds = 0;
      return this.#dial();
    }
    // It answers quickly and so would win every race, though it keeps no connection.
    this.#mediators = [...this.#others(mediator), mediator];
    if (this.#preferred === mediator && this.#failedRounds > 1) this.#preferred = undefined;
    mediator.failure = cause?.message ?? 'it closed the connection';
    this.#backOff();
  }
}
