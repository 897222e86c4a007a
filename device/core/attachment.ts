import type { Network } from '../../shared/transport/carrier.js';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import type { Timer } from '../../shared/base/clock.js';
import { formatDuration } from '../../shared/base/duration.js';
import { type Endpoint, formatEndpoint, isLoopback } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { REVOKED } from '../../shared/base/identity.js';
import type { Pipe } from '../../shared/base/pipe.js';
import {
  type Arrival,
  type ControlPdu,
  Hop,
  type HopOwner,
  PDU_VERSION,
  SUPERSEDED,
} from '../../shared/protocol/hop.js';
import type { Sightings, Welcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { DeliveryLayer } from './delivery-layer.js';
import type { Outgoing } from './flow.js';
import type { DeviceStatus } from './events.js';
import { LearntMediators } from './learnt-mediators.js';
import type { Settings } from './options.js';
import { Trust } from './trust.js';

const CONNECT_TIMEOUT_MS = 10_000;
const RENEWAL_CHECK_MS = 2_000;
const FAREWELL_WAIT_MS = { least: 500, roundTrips: 4 } as const;
const APPLICATION_CODES = new Map([
  [SUPERSEDED, 'aborted'],
  [REVOKED, 'unauthenticated'],
]);

/** A mediator's refusal, under one of the codes that applications know. */
export function forApplication(cause: EsperantoError): EsperantoError {
  return new EsperantoError(APPLICATION_CODES.get(cause.code) ?? cause.code, cause.message);
}

export interface AttachmentOwner {
  sighted(sightings: Sightings): void;
  watchDenied(denial: EsperantoError): void;
  /** The device may not go on. */
  dismissed(cause: EsperantoError): void;
}

/** A `connect` or `moveIn` that has not resolved. */
interface Waiter {
  readonly timer: Timer;
  readonly hasOwnTimeout: boolean;
  resolve(): void;
  reject(error: EsperantoError): void;
}

/** The device's side of HOPAM: greets each mediator that the connection manager finds, and knows the status. */
export class Attachment {
  readonly #layer: DeliveryLayer;
  readonly #settings: Settings;
  readonly #owner: AttachmentOwner;
  readonly #manager: ConnectionManager;
  readonly #trust: Trust;
  readonly #learnt: LearntMediators;
  /** Of the credentials shown on the latest connection. */
  #shownSerial: string | undefined;
  #renewalTimer: Timer | undefined;
  readonly #waiters = new Set<Waiter>();
  #status: Omit<DeviceStatus, 'rtt'> = { state: 'connecting', domain: undefined, reason: undefined };
  #hop: Hop<Outgoing> | undefined;
  /** Tuples that overtook the first welcome, which says whether they may have run before. */
  #early: Arrival[] = [];
  #generation = 0;
  #attachments = 0;
  #lastRefusal: EsperantoError | undefined;
  #isMovedOut = false;
  #isWelcome = false;
  #onHopClosed: (() => void) | undefined;

  constructor(layer: DeliveryLayer, settings: Settings, network: Network, owner: AttachmentOwner) {
    const { clock, random } = layer.context;
    this.#layer = layer;
    this.#settings = settings;
    this.#owner = owner;
    this.#trust = new Trust(settings.credentials, layer.context.state);
    this.#learnt = new LearntMediators(settings, layer.context.state);
    const isGuarded = settings.credentials !== undefined;
    this.#manager = new ConnectionManager({
      clock,
      random,
      network,
      mediators: settings.mediators,
      alternatives: this.#learnt.saved,
      maxDatagramBytes: settings.limits.datagramBytes,
      credentials: settings.credentials,
      vet: (identity) => this.#trust.vet(identity),
      admit: (address) => (isGuarded || settings.insecure || isLoopback(address) ? undefined : notLoopback(address)),
      refused: (cause) => this.#refused(cause),
      connected: (connection, mediator) => this.#greet(connection, mediator),
      disconnected: (cause) => {
        if (this.#status.state !== 'connected') return;
        this.#setStatus(
          'offline',
          undefined,
          this.#isMovedOut ? 'moved out' : (cause?.message ?? 'The mediator closed the connection.'),
        );
      },
    });
  }

  get status(): DeviceStatus {
    return { ...this.#status, rtt: this.#status.state === 'connected' ? this.#hop?.rttMs : undefined };
  }

  /** Whether a closing device should wait for its tuples to leave. A state file keeps them, so it need not reconnect. */
  get isWorthWaiting(): boolean {
    return this.#isWelcome || (!this.#isMovedOut && this.#layer.context.state === undefined);
  }

  get offlineReason(): string | undefined {
    if (this.#status.state === 'connected') return undefined;
    if (this.#isMovedOut) return 'this device has moved out';
    const refusal =
      this.#lastRefusal?.code === 'unauthenticated' || this.#lastRefusal?.code === 'resource_exhausted'
        ? ` (${this.#lastRefusal.message})`
        : '';
    return `this device has no connection to a mediator${refusal}`;
  }

  /** Resolves at the next welcome. */
  whenAttached(timeoutMs: number | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const waitMs = timeoutMs ?? CONNECT_TIMEOUT_MS;
      const timer = this.#layer.context.clock.after(waitMs, () => {
        this.#waiters.delete(waiter);
        reject(this.#unreachable(waitMs));
      });
      const waiter = { timer, hasOwnTimeout: timeoutMs !== undefined, resolve, reject };
      this.#waiters.add(waiter);
    });
  }

  moveOut(): void {
    this.#isMovedOut = true;
    this.#manager.moveOut();
    this.#setStatus('offline', undefined, 'moved out');
    this.#settleWaiters(new EsperantoError('cancelled', 'moveOut() was called before a mediator was reached.'));
  }

  moveIn(endpoint: Endpoint | undefined, timeoutMs: number | undefined): Promise<void> {
    this.#isMovedOut = false;
    const isDialling = this.#manager.moveIn(endpoint);
    if (!isDialling && this.#isWelcome) return Promise.resolve();
    const attached = this.whenAttached(timeoutMs);
    if (this.#status.state === 'offline') this.#setStatus('connecting', undefined, undefined);
    return attached;
  }

  /** Tells the mediator that the process is ending, and gives it a moment to hear that. */
  farewell(): Promise<void> {
    const hop = this.#hop;
    if (hop === undefined) return Promise.resolve();
    return new Promise((resolve) => {
      const waitMs = FAREWELL_WAIT_MS.least + FAREWELL_WAIT_MS.roundTrips * hop.rttMs;
      const timer = this.#layer.context.clock.after(waitMs, resolve);
      this.#onHopClosed = () => {
        timer.cancel();
        resolve();
      };
      hop.flush();
      hop.control({ case: 'farewell', value: {} });
    });
  }

  close(reason: string, cause: EsperantoError): void {
    this.#setStatus('closed', undefined, reason);
    this.#manager.close();
    this.#settleWaiters(cause);
  }

  #greet(connection: Pipe, mediator: Endpoint): void {
    const { context, inbox, outbox, registrations } = this.#layer;
    const owner: HopOwner<Outgoing> = {
      arrived: (arrival) => (this.#generation === 0 ? void this.#early.push(arrival) : inbox.arrived(arrival)),
      receipt: (tuple, outcome, remark) => outbox.receipt(tuple, outcome, remark),
      control: (pdu) => this.#control(pdu, mediator),
      closed: (cause) => this.#hopClosed(cause),
    };
    const tap = context.tap?.hop(() => (this.#isWelcome ? this.#status.domain : undefined));
    const hop = new Hop<Outgoing>(connection, context.clock, owner, { tap });
    this.#hop = hop;
    this.#shownSerial = this.#settings.credentials?.().identity.serial;
    if (this.#shownSerial !== undefined) this.#watchForRenewal();
    const epoch = { generation: this.#generation, attachment: ++this.#attachments };
    const { id: device, takeover } = this.#settings;
    const who = { version: PDU_VERSION, device, process: context.process, takeover };
    hop.control({ case: 'greeting', value: { ...who, ...epoch, ...registrations.connect(hop) } });
    registrations.greeted();
    // A process that has been welcomed before is admitted at once, so its tuples need not wait a round trip.
    if (this.#generation > 0) outbox.connect(hop);
  }

  /** Renewed credentials may have other roles, which a mediator learns only from a handshake. */
  #watchForRenewal(): void {
    this.#renewalTimer = this.#layer.context.clock.after(RENEWAL_CHECK_MS, () => {
      if (this.#settings.credentials?.().identity.serial === this.#shownSerial) this.#watchForRenewal();
      else this.#hop?.close();
    });
  }

  #control(pdu: ControlPdu, mediator: Endpoint): void {
    const { context, inbox, operations, outbox, registrations } = this.#layer;
    switch (pdu.case) {
      case 'welcome':
        return this.#welcomed(pdu.value);
      case 'standby':
        for (const { timer, hasOwnTimeout } of this.#waiters) if (!hasOwnTimeout) timer.cancel();
        return this.#setStatus('connecting', undefined, 'standby');
      case 'alternatives':
        return this.#manager.learn(this.#learnt.heard(pdu.value, mediator));
      case 'redirect':
        return this.#manager.redirect(
          this.#learnt.usable(pdu.value.addresses, mediator),
          () => this.#hop?.control({ case: 'stuck', value: {} }),
          pdu.value.full,
        );
      case 'registered':
        return registrations.registered(pdu.value);
      case 'audience':
        return operations.audience(pdu.value);
      case 'sightings':
        return this.#owner.sighted(pdu.value);
      case 'ask':
        return this.#hop?.control({ case: 'told', value: { request: pdu.value.request } });
      case 'revocations':
        return this.#revoked(pdu.value.signed);
      case 'denied': {
        const denial = new EsperantoError('permission_denied', pdu.value.failure?.message ?? '');
        return pdu.value.watch ? this.#owner.watchDenied(denial) : context.emit('denied', denial);
      }
      case 'published':
        return outbox.causalClock.reach(pdu.value);
      case 'retirements':
        return outbox.causalClock.shed(pdu.value.retirements.map(({ domain }) => domain));
      case 'interest':
        return registrations.interest(pdu.value);
      case 'marks':
        return inbox.marks(pdu.value);
      case 'consumed':
        return outbox.consumed(pdu.value);
      case 'dropped':
        this.#hop?.control({ case: 'dropped', value: { count: pdu.value.count, heard: true } });
        return inbox.events.dropped(pdu.value.count);
    }
  }

  #welcomed({
    domain,
    generation,
    earlierProcess,
    earlierProcessMs,
    forgotten,
    unknownNames,
    tupleBytes,
    leaseMs,
  }: Welcome): void {
    const { context, inbox, outbox } = this.#layer;
    const isFirst = this.#generation === 0;
    [this.#generation, this.#lastRefusal, this.#isWelcome] = [generation, undefined, true];
    outbox.adaptTo({ tupleBytes, leaseMs });
    if (isFirst) {
      const untilMs = context.clock.now() - (earlierProcessMs ?? Infinity);
      inbox.earlierProcessUntilMs = context.state?.welcomed(context.process, earlierProcess, untilMs) ?? untilMs;
      outbox.connect(this.#hop);
    }
    this.#manager.welcomed();
    this.#settleWaiters(undefined);
    this.#setStatus('connected', domain, undefined);
    for (const arrival of this.#early.splice(0)) inbox.arrived(arrival);
    if (this.#layer.registrations.welcomed(unknownNames) || forgotten)
      context.emit('dropped', { reason: 'forgotten', count: undefined });
  }

  #hopClosed(cause: EsperantoError | undefined): void {
    this.#renewalTimer?.cancel();
    [this.#hop, this.#early, this.#isWelcome] = [undefined, [], false];
    this.#lastRefusal = this.#status.state === 'connected' ? undefined : cause;
    this.#layer.outbox.connect(undefined);
    this.#layer.registrations.disconnect();
    if (this.#onHopClosed !== undefined) {
      this.#isMovedOut = true;
      this.#status = { ...this.#status, state: 'offline' };
      this.#onHopClosed();
    } else if (cause !== undefined && this.#isFinal(cause)) this.#owner.dismissed(cause);
    else if (cause?.code === 'unauthenticated' && this.#status.state !== 'connected') this.#refused(cause);
    else if (cause?.code === 'resource_exhausted' && this.#status.state !== 'connected')
      this.#setStatus(this.#status.state, undefined, cause.message);
  }

  /** Whether trying again is pointless. Expired credentials may yet be renewed, and revoked ones already have been. */
  #isFinal({ code }: EsperantoError): boolean {
    if (code === REVOKED) return this.#settings.credentials?.().identity.serial === this.#shownSerial;
    return code === SUPERSEDED || code === 'already_exists';
  }

  #revoked(signed: readonly Uint8Array[]): void {
    this.#trust.learn(signed);
    const refusal = this.#hop?.peer && this.#trust.vet(this.#hop.peer);
    if (refusal !== undefined) this.#hop?.close(refusal);
  }

  #refused(cause: EsperantoError): void {
    this.#settleWaiters(cause);
    if (this.#status.state !== 'connected') this.#setStatus('offline', undefined, cause.message);
  }

  #unreachable(waitedMs: number): EsperantoError {
    const waited = formatDuration(waitedMs);
    if (this.#status.reason === 'standby') {
      return new EsperantoError(
        'deadline_exceeded',
        `Another process was still connected as ${this.#settings.id} after ${waited}. Wait longer, or stop it.`,
      );
    }
    const failure = this.#lastRefusal ?? this.#manager.lastFailure;
    const addresses = this.#settings.mediators.map(formatEndpoint).join(', ');
    const cause =
      failure?.message ?? `No answer came from ${addresses}. Check the address, and that a mediator runs there.`;
    const code = this.#lastRefusal?.code === 'resource_exhausted' ? 'resource_exhausted' : 'unavailable';
    return new EsperantoError(code, `Not connected after ${waited}. ${cause}`, { cause: failure });
  }

  #settleWaiters(error: EsperantoError | undefined): void {
    for (const waiter of this.#waiters) {
      waiter.timer.cancel();
      if (error === undefined) waiter.resolve();
      else waiter.reject(error);
    }
    this.#waiters.clear();
  }

  #setStatus(state: DeviceStatus['state'], domain: string | undefined, reason: string | undefined): void {
    const before = this.#status;
    if (before.state === 'closed' || (before.state === state && before.domain === domain && before.reason === reason))
      return;
    this.#status = { state, domain, reason };
    this.#layer.context.emit('status', this.status);
  }
}

function notLoopback(address: string): EsperantoError {
  const message = `${address} is not a loopback address. Without credentials a device connects only to its own machine. Make a realm with "esperanto realm init" and "esperanto realm issue" and give credentials, or give insecure: true.`;
  return new EsperantoError('failed_precondition', message);
}
