import type { Clock, Timer } from '../base/clock.js';
import { type Endpoint, formatEndpoint, MDNS } from '../base/endpoint.js';
import { EsperantoError } from '../base/errors.js';
import { type Credentials, REVOKED } from '../base/identity.js';
import { KEEPALIVE_MS } from '../base/keepalive.js';
import type { Random } from '../base/random.js';
import { generateKeyPair, type Vet } from './handshake.js';
import { type Network, NO_ROUTE } from './carrier.js';
import { PacketCounters, SilenceError } from './packets.js';
import { type Connection, Traffic } from './connection.js';
import type { DialOptions, Failure } from './dial.js';
import { discover, type Search } from './discovery.js';
import { HAS_UDP } from './has-udp.js';
import { type Alternatives, type KnownMediator, KnownMediators, unique } from './known-mediators.js';
import { type Cancel, type Entrant, race, type Reached } from './carrier-choice.js';
import { DiallingBudget, meterNetwork } from './traffic.js';

const MEDIATOR_HEAD_START_MS = 500;
const ADDRESS_HEAD_START_MS = 250;
const RESOLVE_TIMEOUT_MS = 5_000;
/** How long a mediator named in `moveIn` is the only one tried. */
const PREFERENCE_MS = 3_000;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5_000;
/** A connection that ends sooner than this counts as a failure to connect. */
const STEADY_MS = 3_000;
/** How long a mediator has to come back, or its standby to take over, before other domains are tried. */
const FALLBACK_AFTER_MS = 2_000;
const STANDBY_RETRY_MS = 500;
/** For this long after losing a mediator that has standbys, a device does not back off beyond twice that. */
const TAKEOVER_MS = 30_000;
/** Until it is welcomed somewhere, a device follows no redirect to a mediator that sent it away this recently. */
const SHUN_MS = 10_000;

/**
 * A crowded mediator that drops a connection over UDP has most likely dropped them all. For some of the crowd's rounds
 * the device then waits at random between tries, for up to about as long as all their handshakes take.
 */
const CROWD_RETURN = { forRounds: 40, leastWaitRounds: 1.5, mostWaitRounds: 8 } as const;

export interface ConnectionManagerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly mediators: readonly Endpoint[];
  readonly alternatives?: Alternatives | undefined;
  readonly keepaliveMs?: number | undefined;
  readonly maxMessageBytes?: number | undefined;
  readonly maxDatagramBytes?: number | undefined;
  /** Vets each resolved IP address, and the host of each URL, before anything is sent to it. */
  readonly admit?: ((address: string) => EsperantoError | undefined) | undefined;
  /** Called for each handshake. With credentials, only a mediator of the same realm is believed. */
  readonly credentials?: Credentials | undefined;
  /** While this says no, as for want of credentials, nothing is dialled. `renew` asks again. */
  readonly mayDial?: (() => boolean) | undefined;
  /** Vets a mediator of the realm, before it learns who is dialling. */
  readonly vet?: Vet | undefined;
  /** Called after each round in which this side refused every mediator, for its address or its identity. */
  readonly refused?: ((cause: EsperantoError) => void) | undefined;
  /** Called after each other round that failed. `lastFailure` says why. */
  readonly unreached?: (() => void) | undefined;
  /** Called when the network says that it may have changed. */
  readonly networkChanged?: (() => void) | undefined;
  /** Set the connection's `reader` here. */
  connected(connection: Connection, mediator: Endpoint): void;
  /** Called after the reader's `closed`, except in a handover. */
  disconnected(cause: EsperantoError | undefined): void;
}

interface Link extends Reached {
  readonly mediator: KnownMediator;
  readonly sinceMs: number;
}

function isDistrust(failure: Failure | undefined): failure is EsperantoError {
  return failure instanceof EsperantoError && (failure.code === 'unauthenticated' || failure.code === REVOKED);
}

/** The connection and location manager: keeps a device connected to one of the mediators that it knows. */
export class ConnectionManager {
  readonly counters = new PacketCounters();
  readonly traffic = new Traffic();
  readonly #budget: DiallingBudget;
  readonly #options: ConnectionManagerOptions;
  readonly #dialOptions: DialOptions;
  readonly #known: KnownMediators;
  /** When each address last sent the device away. */
  readonly #sentAwayAtMs = new Map<string, number>();
  /** The mediator that last let the device in. */
  #host: KnownMediator | undefined;
  #searchingSinceMs: number;
  #preferred: KnownMediator | undefined;
  #preferredOnlyUntilMs = -Infinity;
  #link: Link | undefined;
  /** Stops the round of dialling, or the wait for the next. */
  #cancelDialling: Cancel | undefined;
  readonly #stopWatching: (() => void) | undefined;
  #failedRounds = 0;
  #crowd: { readonly roundMs: number; readonly untilMs: number } | undefined;
  #state: 'in' | 'out' | 'closed' = 'in';

  constructor(options: ConnectionManagerOptions) {
    const { clock, random, network, maxMessageBytes, maxDatagramBytes, credentials, vet } = options;
    const { keepaliveMs = KEEPALIVE_MS.ofDevices } = options;
    this.#budget = new DiallingBudget(this.traffic, keepaliveMs);
    this.#options = options;
    this.#dialOptions = {
      clock,
      random,
      network: meterNetwork(network, this.traffic),
      keepaliveMs,
      knocksFirst: () => this.#budget.knocksFirst(clock.now()),
      ...(HAS_UDP && { crowdMs: () => this.#crowdMs }),
      maxMessageBytes,
      maxDatagramBytes,
      credentials,
      vet,
      counters: this.counters,
      keys: generateKeyPair(random),
      ended: (connection, cause) => this.#handleEnded(connection, cause),
    };
    this.#known = new KnownMediators(this.#dialOptions, options.mediators);
    if (options.alternatives !== undefined) this.learn(options.alternatives);
    this.#searchingSinceMs = clock.now();
    this.#stopWatching = network.watch?.(() => this.#handleNetworkChange());
    this.#dial();
  }

  /** Why each mediator could not be reached. Unset until one has failed, and again after connecting. */
  get lastFailure(): EsperantoError | undefined {
    if (this.#known.all.every(({ failure }) => failure === undefined)) return undefined;
    const { own } = this.#known;
    const candidates = this.#candidates().filter(
      (mediator) => own.includes(mediator) || mediator.failure !== undefined,
    );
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

  get #isConnected(): boolean {
    return this.#link?.connection.closed === false;
  }

  get #crowdMs(): number {
    return HAS_UDP && this.#options.clock.now() < (this.#crowd?.untilMs ?? -Infinity) ? (this.#crowd?.roundMs ?? 0) : 0;
  }

  get #fallbackAtMs(): number {
    // A mediator that has sent the device away is not waited for.
    const waitMs = this.#sentAwayAtMs.size > 0 ? 0 : FALLBACK_AFTER_MS;
    return Math.max(this.#searchingSinceMs + waitMs, this.#preferredOnlyUntilMs);
  }

  /** Replaces what was learnt before. */
  learn(alternatives: Alternatives): void {
    this.#known.learn(alternatives);
  }

  /** Tries `endpoints`, then its own mediators, once, and none that is `full`. The connection stays until another is up. */
  redirect(endpoints: readonly Endpoint[], stuck: () => void, full: readonly string[] = []): void {
    const { clock } = this.#options;
    // The application's own move goes first, and so does an earlier redirect.
    if (this.#link === undefined || this.#cancelDialling !== undefined) return stuck();
    for (const [address, atMs] of this.#sentAwayAtMs)
      if (atMs < clock.now() - SHUN_MS) this.#sentAwayAtMs.delete(address);
    this.#sentAwayAtMs.set(formatEndpoint(this.#link.mediator.endpoint), clock.now());
    const entrants = unique([...endpoints.map((endpoint) => this.#known.at(endpoint)), ...this.#known.own])
      .filter(({ endpoint }) => !this.#sentAwayAtMs.has(formatEndpoint(endpoint)))
      .filter(({ endpoint }) => !full.includes(formatEndpoint(endpoint)))
      .map((mediator) => this.#reach(mediator));
    if (entrants.length === 0) return stuck();
    this.#budget.reset();
    const start = race(clock, MEDIATOR_HEAD_START_MS, entrants);
    this.#cancelDialling = start(
      (link) => this.#handleConnected(link),
      () => {
        this.#cancelDialling = undefined;
        stuck();
      },
    );
  }

  /** The mediator has let the device in, which ends any chain of redirects. */
  welcomed(): void {
    this.#sentAwayAtMs.clear();
    this.#host = this.#link?.mediator;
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
    if (this.#state === 'out') this.#searchingSinceMs = this.#options.clock.now();
    this.#state = 'in';
    if (endpoint !== undefined) this.#preferred = this.#known.name(endpoint);
    if (this.#link !== undefined && !this.#link.connection.closed) {
      if (endpoint === undefined) return false;
      if (this.#link.mediator === this.#preferred) {
        this.#stopDialling();
        return false;
      }
    }
    if (endpoint !== undefined) this.#preferredOnlyUntilMs = this.#options.clock.now() + PREFERENCE_MS;
    this.#forgetFailures();
    this.#dial();
    return true;
  }

  /** Shows new credentials, in a new handshake. The connection stays until that is done. */
  renew(): void {
    // A move that is under way ends in a handshake anyway.
    if (this.#state !== 'in' || (this.#isConnected && this.#cancelDialling !== undefined)) return;
    this.#forgetFailures();
    this.#dial(this.#link?.mediator);
  }

  close(): void {
    this.#stopWatching?.();
    this.#leave('closed');
  }

  /** What was learnt of the old network says nothing of this one. */
  #handleNetworkChange(): void {
    this.#options.networkChanged?.();
    if (this.#state !== 'in') return;
    this.#forgetFailures();
    if (this.#isConnected) this.#link?.connection.ping();
    else this.#dial();
  }

  #leave(state: 'out' | 'closed'): void {
    this.#state = state;
    this.#stopDialling();
    this.#link?.connection.close();
  }

  #candidates(): KnownMediator[] {
    const preferred = this.#preferred;
    const nowMs = this.#options.clock.now();
    const others = nowMs < this.#fallbackAtMs ? this.#known.first : this.#known.all;
    if (preferred === undefined) return others;
    // A working connection is given up only for the mediator that was asked for.
    const alone = this.#isConnected || nowMs < this.#preferredOnlyUntilMs;
    return alone ? [preferred] : unique([preferred, ...others]);
  }

  #forgetFailures(): void {
    this.#crowd = undefined;
    this.#failedRounds = 0;
    this.#budget.reset();
  }

  #stopDialling(): void {
    this.#cancelDialling?.();
    this.#cancelDialling = undefined;
  }

  #dial(first?: KnownMediator): void {
    this.#stopDialling();
    const { clock, mayDial } = this.#options;
    if (mayDial?.() === false) return;
    this.#budget.handleRoundStarted(clock.now());
    const cancels = new Set<Cancel>();
    const cancelAll = (): void => cancels.forEach((cancel) => cancel());
    const won = (link: Link): void => {
      cancelAll();
      this.#handleConnected(link);
    };
    const later = (waitMs: number, entrant: Entrant<Link>): void => {
      const timer = clock.after(waitMs, () => cancels.add(entrant(won, () => {})));
      cancels.add(() => timer.cancel());
    };
    // A frozen mediator holds a round up for seconds, in which its standby may come to life.
    const entrantFor = (mediator: KnownMediator): Entrant<Link> => {
      const reach = this.#reach(mediator);
      if (!this.#known.standbys.includes(mediator)) return reach;
      return (reached, failed) =>
        reach(reached, () => {
          later(STANDBY_RETRY_MS, entrantFor(mediator));
          failed();
        });
    };
    const raceOf = (mediators: readonly KnownMediator[]): Entrant<Link> =>
      race(clock, MEDIATOR_HEAD_START_MS, mediators.map(entrantFor));

    const candidates = first === undefined ? this.#candidates() : unique([first, ...this.#candidates()]);
    if (candidates.length === 0) return;
    const fallbacks = this.#known.fallbacks.filter((mediator) => !candidates.includes(mediator));
    const waitMs = Math.max(this.#fallbackAtMs - clock.now(), first === undefined ? 0 : MEDIATOR_HEAD_START_MS);
    if (fallbacks.length > 0 && !this.#isConnected) later(waitMs, raceOf(fallbacks));
    this.#cancelDialling = cancelAll;
    const failed = (): void => {
      cancelAll();
      this.#handleRoundFailed();
    };
    cancels.add(raceOf(candidates)(won, failed));
  }

  #discover(entry: KnownMediator, search: Search): Entrant<Link> {
    const { clock, credentials } = this.#options;
    return discover(search, credentials, entry, {
      choose: (announced) => {
        const sentAwayAtMs = (endpoint: Endpoint): number =>
          this.#sentAwayAtMs.get(formatEndpoint(endpoint)) ?? -Infinity;
        const usable = announced.filter(
          (endpoint) => !this.#isConnected || sentAwayAtMs(endpoint) < clock.now() - SHUN_MS,
        );
        // They take turns at being first, or the quickest would win every race though it keeps no connection.
        const turn = this.#failedRounds % usable.length;
        return [...usable.slice(turn), ...usable.slice(0, turn)].map((endpoint) => this.#known.at(endpoint));
      },
      raceOf: (mediators) =>
        race(
          clock,
          ADDRESS_HEAD_START_MS,
          mediators.map((mediator) => this.#reach(mediator)),
        ),
    });
  }

  /** Looks the mediator's name up, and races its addresses. */
  #reach(mediator: KnownMediator): Entrant<Link> {
    const { clock, admit } = this.#options;
    const { network } = this.#dialOptions;
    const isSearch = mediator.endpoint === MDNS;
    if (HAS_UDP && isSearch && network.discover !== undefined)
      return this.#discover(mediator, network.discover.bind(network));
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
        if (isSearch) return fail('not available here');
        const refusals = addresses.map((address) => admit?.(address));
        const admitted = addresses.filter((_, index) => refusals[index] === undefined);
        if (admitted.length === 0) return fail(refusals[0] ?? 'name not found');
        cancel();
        const entrants = admitted.map((address) => this.#dialAddress(mediator, address));
        cancelRace = race(clock, ADDRESS_HEAD_START_MS, entrants)(won, failed);
      };
      const timeout: Timer = clock.after(RESOLVE_TIMEOUT_MS, () => fail('name not found in time'));
      const { host, url } = mediator.endpoint;
      const addresses = url === undefined && !isSearch ? network.resolve(host) : Promise.resolve([host]);
      addresses.then(dialAll, () => fail('name not found'));
      return cancel;
    };
  }

  #dialAddress(mediator: KnownMediator, host: string): Entrant<Link> {
    const start = mediator.route.dial({ ...mediator.endpoint, host }, (reason) => (mediator.failure = reason));
    return (won, failed) =>
      start((reached) => won({ ...reached, mediator, sinceMs: this.#options.clock.now() }), failed);
  }

  #handleRoundFailed(): void {
    this.#backOff();
    const failures = this.#known.own.map(({ failure }) => failure);
    if (failures.every((failure) => failure instanceof EsperantoError) && failures[0] !== undefined) {
      this.#options.refused?.(failures[0]);
    } else this.#options.unreached?.();
  }

  #backOff(): void {
    const { clock, random } = this.#options;
    const expectsTakeover = this.#known.standbys.length > 0 && clock.now() < this.#searchingSinceMs + TAKEOVER_MS;
    const longestMs = expectsTakeover ? 2 * STANDBY_RETRY_MS : LONGEST_BACKOFF_MS;
    const ceilingMs = Math.min(longestMs, FIRST_BACKOFF_MS * 2 ** this.#failedRounds++);
    const widensAtMs = [this.#preferredOnlyUntilMs, this.#known.fallbacks.length > 0 ? this.#fallbackAtMs : -Infinity];
    const { leastWaitRounds, mostWaitRounds } = CROWD_RETURN;
    const waitMs =
      HAS_UDP && this.#crowdMs > 0
        ? this.#crowdMs * (leastWaitRounds + (mostWaitRounds - leastWaitRounds) * random.fraction())
        : Math.min(
            (ceilingMs * (1 + random.fraction())) / 2,
            ...widensAtMs.map((atMs) => (atMs > clock.now() ? atMs - clock.now() + 1 : Infinity)),
          );
    const dueAtMs = Math.max(clock.now() + waitMs, this.#budget.handleRoundFailed(clock.now()));
    const timer = clock.after(dueAtMs - clock.now(), () => {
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
    this.#known.promote(mediator);
    for (const known of this.#known.all) known.failure = undefined;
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
    this.#searchingSinceMs = this.#options.clock.now();
    const livedMs = this.#options.clock.now() - link.sinceMs;
    if (livedMs >= STEADY_MS) this.#budget.reset();
    if (HAS_UDP) {
      const wasDropped = cause?.code === 'unavailable' && !(cause instanceof SilenceError) && !link.overStream;
      const roundMs = wasDropped && connection.hint !== NO_ROUTE ? connection.crowdMs : 0;
      this.#crowd = { roundMs, untilMs: this.#options.clock.now() + CROWD_RETURN.forRounds * roundMs };
    }
    link.mediator.route.handleEnded(link, livedMs, cause instanceof SilenceError);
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
    this.#known.demote(mediator);
    if (this.#preferred === mediator && this.#failedRounds > 1) this.#preferred = undefined;
    mediator.failure = cause?.message ?? 'it closed the connection';
    const host = this.#host;
    if (host === undefined || host === mediator || this.#sentAwayAtMs.size === 0) return this.#backOff();
    // A redirect has led nowhere. A draining mediator takes the device back, and must see it before it says drained.
    this.#host = undefined;
    this.#dial(host);
  }
}
