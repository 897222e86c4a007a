import type { Timer } from '../../shared/base/clock.js';
import { formatDuration } from '../../shared/base/duration.js';
import { type Endpoint, formatEndpoint, isThisMachine } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { type Credentials, REVOKED } from '../../shared/base/identity.js';
import type { Pipe } from '../../shared/base/pipe.js';
import type { QosReport, Sightings, Takeover, Welcome } from '../../shared/protocol/gen/pdu_pb.js';
import { type ControlPdu, SUPERSEDED } from '../../shared/protocol/hop.js';
import type { Measurable } from '../../shared/protocol/qos.js';
import type { Network } from '../../shared/transport/carrier.js';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import type { DeviceStatus } from './events.js';
import { type LearningSettings, LearntMediators, Trust } from './mediator-choice.js';
import type { Renewal } from './renewal.js';
import { DeviceSession, type SessionParts, type SessionState } from './session.js';

export const CONNECT_TIMEOUT_MS = 10_000;
const APPLICATION_CODES = new Map([
  [SUPERSEDED, 'aborted'],
  [REVOKED, 'unauthenticated'],
]);

/** A mediator's refusal, under one of the codes that applications know. */
export function forApplication(cause: EsperantoError): EsperantoError {
  return new EsperantoError(APPLICATION_CODES.get(cause.code) ?? cause.code, cause.message);
}

/** How a device proves who it is. */
export interface Proof {
  readonly credentials?: Credentials;
  /** Tells of new credentials. They may have other roles, which a mediator learns only from a handshake. */
  readonly supply?: Pick<Renewal, 'start' | 'close'>;
  /** Where the credentials come from a back end. They may not be asked for until it has some. */
  readonly renewal?: Renewal;
}

/** Of the options of `connect`, those that say where to connect and as whom. */
export interface AttachmentSettings extends LearningSettings, Proof {
  readonly insecure: boolean;
  readonly takeover: Takeover;
  readonly labels: string[];
  readonly keepaliveMs: number;
}

/** Bytes since `connect`, over all connections, with handshakes and with IP and UDP headers. */
export interface DeviceTraffic {
  readonly sent: number;
  readonly received: number;
}

export interface AttachmentOwner {
  sighted(sightings: Sightings): void;
  watchDenied(denial: EsperantoError): void;
  readonly qos: {
    connected(hop: Measurable, domain: string): void;
    disconnected(): void;
    reported(report: QosReport): void;
  };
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

/** The device's side of HOPAM: begins a session with each mediator that the connection manager finds, and knows the status. */
export class Attachment {
  readonly #parts: SessionParts;
  readonly #settings: AttachmentSettings;
  readonly #owner: AttachmentOwner;
  readonly #manager: ConnectionManager;
  readonly #origin: string;
  readonly #trust: Trust;
  readonly #learnt: LearntMediators;
  /** Of the credentials shown on the latest connection. */
  #shownSerial: string | undefined;
  readonly #waiters = new Set<Waiter>();
  #status: Omit<DeviceStatus, 'rtt'> = { state: 'connecting', domain: undefined, reason: undefined };
  #session: DeviceSession | undefined;
  #generation = 0;
  #attachments = 0;
  #lastRefusal: EsperantoError | undefined;
  /** Whether the application wants a connection. */
  #intent: 'in' | 'out' = 'in';

  constructor(parts: SessionParts, settings: AttachmentSettings, network: Network, owner: AttachmentOwner) {
    const { clock, random } = parts.context;
    this.#parts = parts;
    this.#settings = settings;
    this.#owner = owner;
    this.#origin = network.origin ?? '';
    this.#trust = new Trust(settings.credentials, parts.context.state);
    this.#learnt = new LearntMediators(settings, parts.context.state);
    const isGuarded = settings.credentials !== undefined;
    this.#manager = new ConnectionManager({
      clock,
      random,
      network,
      mediators: settings.mediators,
      alternatives: this.#learnt.saved,
      maxDatagramBytes: parts.context.limits.datagramBytes,
      keepaliveMs: settings.keepaliveMs,
      credentials: settings.credentials,
      mayDial: () => settings.renewal?.hasCredentials ?? true,
      vet: (identity) => this.#trust.vet(identity),
      admit: (address) => (isGuarded || settings.insecure || isThisMachine(address) ? undefined : notLoopback(address)),
      refused: (cause) => this.#refused(cause),
      unreached: () => this.#unreached(),
      networkChanged: () => settings.renewal?.hasten(),
      connected: (connection, mediator) => this.#greet(connection, mediator),
      disconnected: (cause) => {
        if (this.#status.state !== 'connected') return;
        this.#setStatus(
          'offline',
          undefined,
          this.#intent === 'out' ? 'moved out' : (cause?.message ?? 'The mediator closed the connection.'),
        );
      },
    });
    settings.supply?.start(parts.context.id, parts.context.state, {
      renewed: () => this.#manager.renew(),
      failed: (cause, isFinal) => this.#renewalFailed(cause, isFinal),
    });
  }

  get status(): DeviceStatus {
    return { ...this.#status, rtt: this.#status.state === 'connected' ? this.#session?.rttMs : undefined };
  }

  get traffic(): DeviceTraffic {
    const { sent, received } = this.#manager.traffic;
    return { sent, received };
  }

  /** Whether a closing device should wait for its tuples to leave. A state file keeps them, so it need not reconnect. */
  get isWorthWaiting(): boolean {
    return this.#session?.state === 'welcomed' || (this.#intent === 'in' && this.#parts.context.state === undefined);
  }

  get offlineReason(): string | undefined {
    if (this.#status.state === 'connected') return undefined;
    if (this.#intent === 'out') return 'this device has moved out';
    const cause = this.#obstacle;
    return `this device has no connection to a mediator${cause === undefined ? '' : ` (${cause.message})`}`;
  }

  /** What keeps the device out, if it is something other than the network. */
  get #obstacle(): EsperantoError | undefined {
    const isTelling = this.#lastRefusal?.code === 'unauthenticated' || this.#lastRefusal?.code === 'resource_exhausted';
    return this.#credentialsFailure ?? (isTelling ? this.#lastRefusal : undefined);
  }

  /** Why the back end has given no credentials, if that is what keeps the device out. */
  get #credentialsFailure(): EsperantoError | undefined {
    const { renewal } = this.#settings;
    const isWanting = renewal?.hasCredentials === false || this.#lastRefusal?.code === 'unauthenticated';
    return isWanting ? renewal?.failure : undefined;
  }

  /** Resolves at the next welcome. */
  whenAttached(timeoutMs: number | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const waitMs = timeoutMs ?? CONNECT_TIMEOUT_MS;
      const timer = this.#parts.context.clock.after(waitMs, () => {
        this.#waiters.delete(waiter);
        reject(this.#unreachable(waitMs));
      });
      const waiter = { timer, hasOwnTimeout: timeoutMs !== undefined, resolve, reject };
      this.#waiters.add(waiter);
    });
  }

  moveOut(): void {
    this.#intent = 'out';
    this.#manager.moveOut();
    this.#setStatus('offline', undefined, 'moved out');
    this.#settleWaiters(new EsperantoError('cancelled', 'moveOut() was called before a mediator was reached.'));
  }

  moveIn(endpoint: Endpoint | undefined, timeoutMs: number | undefined): Promise<void> {
    this.#intent = 'in';
    this.#settings.renewal?.hasten();
    const isDialling = this.#manager.moveIn(endpoint);
    if (!isDialling && this.#session?.state === 'welcomed') return Promise.resolve();
    const attached = this.whenAttached(timeoutMs);
    if (this.#status.state === 'offline') this.#setStatus('connecting', undefined, undefined);
    return attached;
  }

  async farewell(): Promise<void> {
    await this.#session?.leave();
  }

  close(reason: string, cause: EsperantoError): void {
    this.#setStatus('closed', undefined, reason);
    this.#manager.close();
    this.#settings.supply?.close();
    this.#settleWaiters(cause);
  }

  #greet(connection: Pipe, mediator: Endpoint): void {
    const identity = this.#settings.credentials?.().identity;
    this.#shownSerial = identity?.serial;
    this.#parts.context.roles = identity?.roles.join();
    const epoch = { takeover: this.#settings.takeover, generation: this.#generation, attachment: ++this.#attachments };
    const approach = { byUrl: mediator.url !== undefined, origin: this.#origin };
    this.#session = new DeviceSession(
      this.#parts,
      connection,
      { ...epoch, ...approach, labels: this.#settings.labels },
      {
        standingBy: () => this.#standingBy(),
        welcomed: (welcome) => this.#welcomed(welcome),
        control: (pdu) => this.#control(pdu, mediator),
        closed: (cause, was) => this.#sessionClosed(cause, was),
      },
    );
  }

  #renewalFailed(cause: EsperantoError, isFinal: boolean): void {
    if (cause !== this.#credentialsFailure || this.#intent === 'out') return;
    if (isFinal) this.#refused(cause);
    else this.#showReason();
  }

  #control(pdu: ControlPdu, mediator: Endpoint): void {
    switch (pdu.case) {
      case 'alternatives':
        return this.#manager.learn(this.#learnt.heard(pdu.value, mediator));
      case 'redirect': {
        const addresses = this.#learnt.usable(pdu.value.addresses, mediator);
        return this.#manager.redirect(addresses, () => this.#session?.sayStuck(), pdu.value.full);
      }
      case 'sightings':
        return this.#owner.sighted(pdu.value);
      case 'qosReport':
        return this.#owner.qos.reported(pdu.value);
      case 'revocations':
        return this.#revoked(pdu.value.signed);
      case 'denied': {
        const denial = new EsperantoError(
          pdu.value.failure?.code || 'permission_denied',
          pdu.value.failure?.message ?? '',
        );
        return pdu.value.watch ? this.#owner.watchDenied(denial) : this.#parts.context.emit('denied', denial);
      }
    }
  }

  #standingBy(): void {
    for (const { timer, hasOwnTimeout } of this.#waiters) if (!hasOwnTimeout) timer.cancel();
    this.#setStatus('connecting', undefined, 'standby');
  }

  #welcomed({ domain, generation }: Welcome): void {
    [this.#generation, this.#lastRefusal] = [generation, undefined];
    this.#manager.welcomed();
    this.#settings.renewal?.accepted();
    if (this.#session !== undefined) this.#owner.qos.connected(this.#session.hop, domain);
    this.#settleWaiters(undefined);
    this.#setStatus('connected', domain, undefined);
  }

  #sessionClosed(cause: EsperantoError | undefined, was: SessionState): void {
    this.#session = undefined;
    this.#owner.qos.disconnected();
    this.#lastRefusal = this.#status.state === 'connected' ? undefined : cause;
    if (was === 'leaving') {
      this.#intent = 'out';
      this.#status = { ...this.#status, state: 'offline' };
    } else if (cause !== undefined && this.#isFinal(cause)) this.#owner.dismissed(cause);
    else if (cause?.code === 'unauthenticated') this.#unauthenticated(cause);
    else if (cause?.code === 'resource_exhausted') this.#showReason();
  }

  #unauthenticated(cause: EsperantoError): void {
    const { renewal } = this.#settings;
    renewal?.expired();
    if (this.#status.state === 'connected') return;
    // A `connect` or `moveIn` goes on waiting while new credentials may yet come.
    if (renewal === undefined) this.#refused(cause);
    else this.#showReason();
  }

  /** Whether trying again is pointless. Expired credentials may yet be renewed, and revoked ones already have been. */
  #isFinal({ code }: EsperantoError): boolean {
    if (code === REVOKED) return this.#settings.credentials?.().identity.serial === this.#shownSerial;
    return code === SUPERSEDED || code === 'already_exists';
  }

  #revoked(signed: readonly Uint8Array[]): void {
    this.#trust.learn(signed);
    const refusal = this.#session?.peer && this.#trust.vet(this.#session.peer);
    if (refusal !== undefined) this.#session?.close(refusal);
  }

  #refused(cause: EsperantoError): void {
    this.#settleWaiters(cause);
    if (this.#status.state !== 'connected') this.#setStatus('offline', undefined, cause.message);
  }

  /** With `wait: false` there is no `connect` to fail, so only the status can say why the first connection does not come. */
  #unreached(): void {
    if (this.#attachments > 0 || this.#waiters.size > 0) return;
    this.#showReason();
  }

  /** The most telling cause of there being no connection. */
  get #failure(): EsperantoError | undefined {
    return this.#obstacle ?? this.#lastRefusal ?? this.#manager.lastFailure;
  }

  #showReason(): void {
    if (this.#status.state !== 'connected') this.#setStatus(this.#status.state, undefined, this.#failure?.message);
  }

  #unreachable(waitedMs: number): EsperantoError {
    const waited = formatDuration(waitedMs);
    if (this.#status.reason === 'standby') {
      return new EsperantoError(
        'deadline_exceeded',
        `Another process was still connected as ${this.#parts.context.id} after ${waited}. Wait longer, or stop it.`,
      );
    }
    if (this.#settings.renewal?.hasCredentials === false && this.#credentialsFailure === undefined)
      return new EsperantoError(
        'unavailable',
        `Not connected after ${waited}. The credentials callback has not answered.`,
      );
    const failure = this.#failure;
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
    this.#parts.context.emit('status', this.status);
  }
}

function notLoopback(address: string): EsperantoError {
  const message = `${address} is not a loopback address. Without credentials a device connects only to its own machine. Make a realm with "esperanto realm init" and "esperanto realm issue" and give credentials, or give insecure: true.`;
  return new EsperantoError('failed_precondition', message);
}
