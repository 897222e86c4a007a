import type { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { type Pipe, WIRE_VERSION } from '../../shared/base/pipe.js';
import type { Greeting, Welcome } from '../../shared/protocol/gen/pdu_pb.js';
import { type ControlPdu, FAREWELL_CHANNELS, Hop, type HopOwner } from '../../shared/protocol/hop.js';
import type { Measurable } from '../../shared/protocol/qos.js';
import type { Context } from './context.js';
import type { Inbox } from './inbox.js';
import type { Operations } from './operations.js';
import type { Outgoing } from './outbox-queue.js';
import type { Outbox } from './outbox.js';
import type { Registrations } from './registrations.js';

const FAREWELL_WAIT_MS = { least: 500, roundTrips: 4 } as const;

/** What outlives a session, and is spoken for in each. */
export interface SessionParts {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly inbox: Inbox;
  readonly operations: Operations;
  readonly registrations: Registrations;
}

export type SessionState =
  /** The greeting is out. A process that has been welcomed before already sends. */
  | 'greeting'
  /** Another process has the id, and this one waits for it to go. */
  | 'standby'
  | 'welcomed'
  /** The farewell is out. */
  | 'leaving'
  | 'closed';

/** Hears what is not about tuples. */
export interface SessionOwner {
  standingBy(): void;
  welcomed(welcome: Welcome): void;
  control(pdu: ControlPdu): void;
  closed(cause: EsperantoError | undefined, was: SessionState): void;
}

/** A device's side of one connection to a mediator. It lives exactly as long as its pipe. */
export class DeviceSession {
  readonly #parts: SessionParts;
  readonly #owner: SessionOwner;
  readonly #hop: Hop<Outgoing>;
  /** Whether this process has never been welcomed anywhere. */
  readonly #isFirst: boolean;
  #state: SessionState = 'greeting';
  #domain: string | undefined;
  #left: (() => void) | undefined;

  constructor(
    parts: SessionParts,
    pipe: Pipe,
    terms: Pick<Greeting, 'takeover' | 'generation' | 'attachment' | 'byUrl' | 'origin' | 'labels'>,
    owner: SessionOwner,
  ) {
    const { context, inbox, outbox, registrations } = parts;
    this.#parts = parts;
    this.#owner = owner;
    this.#isFirst = terms.generation === 0;
    const hopOwner: HopOwner<Outgoing> = {
      arrived: inbox.arrived.bind(inbox),
      receipt: outbox.receipt.bind(outbox),
      control: (pdu) => this.#control(pdu),
      closed: (cause) => this.#becomeClosed(cause),
      isAwaiting: () => this.#state !== 'welcomed' || !parts.operations.isIdle || registrations.isAwaiting,
    };
    const hop = (this.#hop = new Hop<Outgoing>(pipe, context.clock, hopOwner, {
      tupleBytes: context.limits.tupleBytes,
      peerTupleBytes: context.limits.tupleBytes,
      keeping: { bodies: inbox.bodies, peer: () => '' },
      tap: context.tap?.hop(() => this.#domain),
    }));
    const who = { version: WIRE_VERSION, device: context.id, process: context.process };
    hop.control({ case: 'greeting', value: { ...who, ...terms, ...registrations.connect(hop) } });
    registrations.greeted();
    // A process that has been welcomed before is admitted at once, so its tuples need not wait a round trip.
    if (!this.#isFirst) outbox.connect(hop);
  }

  get state(): SessionState {
    return this.#state;
  }

  get rttMs(): number {
    return this.#hop.rttMs;
  }

  /** For what measures the connection. */
  get hop(): Measurable {
    return this.#hop;
  }

  get peer(): Identity | undefined {
    return this.#hop.peer;
  }

  /** Answers a redirect: no other mediator was reached. */
  sayStuck(): void {
    this.#hop.control({ case: 'stuck', value: {} });
  }

  /** Tells the mediator that the process is ending, and gives it a moment to hear that. */
  leave(): Promise<void> {
    this.#state = 'leaving';
    return new Promise((resolve) => {
      const waitMs = FAREWELL_WAIT_MS.least + FAREWELL_WAIT_MS.roundTrips * this.rttMs;
      const timer = this.#parts.context.clock.after(waitMs, resolve);
      this.#left = () => {
        timer.cancel();
        resolve();
      };
      this.#hop.flush();
      for (const channel of FAREWELL_CHANNELS) this.#hop.control({ case: 'farewell', value: {} }, channel);
    });
  }

  close(cause?: EsperantoError): void {
    this.#hop.close(cause);
  }

  #control(pdu: ControlPdu): void {
    const { inbox, operations, outbox, registrations } = this.#parts;
    switch (pdu.case) {
      case 'welcome':
        return this.#becomeWelcomed(pdu.value);
      case 'standby':
        return this.#becomeStandby();
      case 'registered':
        return registrations.registered(pdu.value);
      case 'peerAnswer':
        return registrations.peersFound(pdu.value);
      case 'interest':
        return registrations.interest(pdu.value);
      case 'audience':
        return operations.audience(pdu.value);
      case 'ask':
        return this.#hop.control({ case: 'told', value: { request: pdu.value.request } });
      case 'published':
        return outbox.causalClock.reach(pdu.value, pdu.value.level);
      case 'retirements':
        return outbox.causalClock.shed(pdu.value.retirements.map(({ domain }) => domain));
      case 'consumed':
        return outbox.consumed(pdu.value);
      case 'pace':
        return outbox.paced(pdu.value);
      case 'dispatcher':
        return outbox.dispatchers.advised(pdu.value);
      case 'reported':
        return outbox.reports.reported(pdu.value.request);
      case 'recallAnswer':
        return outbox.recalls.answered(pdu.value);
      case 'marks':
        return inbox.marks(pdu.value);
      case 'dropped':
        this.#hop.control({ case: 'dropped', value: { count: pdu.value.count, heard: true } });
        return inbox.events.dropped(pdu.value.count);
      default:
        return this.#owner.control(pdu);
    }
  }

  #becomeStandby(): void {
    if (this.#state === 'greeting') this.#state = 'standby';
    this.#owner.standingBy();
  }

  #becomeWelcomed(welcome: Welcome): void {
    const { context, inbox, outbox, registrations } = this.#parts;
    if (this.#state !== 'leaving') this.#state = 'welcomed';
    this.#domain = welcome.domain;
    outbox.adaptTo(welcome);
    if (this.#isFirst) outbox.connect(this.#hop);
    outbox.reports.connect(this.#hop, welcome.tupleBytes);
    this.#owner.welcomed(welcome);
    inbox.welcomed(welcome);
    if (registrations.welcomed(welcome.unknownNames) || welcome.forgotten)
      context.emit('dropped', { reason: 'forgotten', count: undefined });
  }

  #becomeClosed(cause: EsperantoError | undefined): void {
    const { inbox, outbox, registrations } = this.#parts;
    const was = this.#state;
    this.#state = 'closed';
    inbox.disconnected();
    outbox.connect(undefined);
    outbox.reports.connect(undefined);
    registrations.disconnect();
    this.#owner.closed(cause, was);
    this.#left?.();
  }
}
