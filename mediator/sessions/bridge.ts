import { MalformedError } from '../../shared/base/bytes.js';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Pipe } from '../../shared/base/pipe.js';
import { isDeviceId } from '../../shared/protocol/address.js';
import {
  type Arrival,
  type ControlPdu,
  Hop,
  type HopOwner,
  MALFORMED,
  PDU_VERSION,
  type Remark,
} from '../../shared/protocol/hop.js';
import { type Greeting, Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Gatekeeper, Guest } from './access/gatekeeper.js';
import { Permit } from './access/permit.js';
import type { Context } from '../context.js';
import type { Dispatcher } from '../routing/dispatcher.js';
import { EventPath } from '../services/events/event-path.js';
import type { Entry } from '../queues/entry.js';
import { Session } from './session.js';

const GREETING_WAIT_MS = 60_000;
const PROCESS = /^[\w-]{1,32}$/;
/** Leaves room to count on from any generation that a device may claim. */
const HIGHEST_COUNT = 2 ** 52;

/** Where a new connection is received: waits for its greeting, and then hands its PDUs to a session. */
export class Bridge implements HopOwner<Entry>, Guest {
  readonly identity: Identity | undefined;
  readonly #gatekeeper: Gatekeeper;
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  readonly #hop: Hop<Entry>;
  readonly #greetingTimer: Timer;
  #session: Session | undefined;
  #eventPath: EventPath | undefined;

  constructor(context: Context, dispatcher: Dispatcher, gatekeeper: Gatekeeper, connection: Pipe) {
    this.identity = connection.peer;
    this.#gatekeeper = gatekeeper;
    this.#context = context;
    this.#dispatcher = dispatcher;
    const tap = context.tap?.hop(() => this.#session?.greeting.device);
    this.#hop = new Hop<Entry>(connection, context.clock, this, { tap });
    this.#greetingTimer = context.clock.after(GREETING_WAIT_MS, () =>
      this.#hop.close(new EsperantoError('deadline_exceeded', 'The device did not greet the mediator in time.')),
    );
    gatekeeper.enter(this);
  }

  close(cause: EsperantoError): void {
    this.#hop.close(cause);
  }

  tellRevocations(signed: Uint8Array[]): void {
    this.#hop.control({ case: 'revocations', value: { signed } });
  }

  policyChanged(): void {
    const { policy } = this.#gatekeeper;
    const session = this.#session;
    session?.setPermit(
      policy && new Permit(this.#context, policy, this.identity ?? { name: session.greeting.device, roles: [] }),
    );
  }

  arrived(arrival: Arrival): void {
    // Tuples follow the greeting without waiting for an answer, and on another channel they can overtake it.
    const session = this.#session?.isWelcome === true ? this.#session : undefined;
    if (arrival.tuple.route.isEvent) {
      const canTake = session !== undefined && !this.#dispatcher.tuples.isBusy;
      const path = (this.#eventPath ??= new EventPath());
      if (path.admits(arrival, { canTake }) && session?.write(arrival) === false) path.breakAt(arrival);
    } else if (session === undefined) arrival.answer(Outcome.BUSY);
    else session.write(arrival);
  }

  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    // Only a mediator's word counts for "stored".
    if (outcome === Outcome.STORED) throw new MalformedError('a device claims to have stored a tuple');
    if (outcome === Outcome.CONSUMED) this.#session?.meter?.consumed(entry);
    entry.lane.receipt(entry, outcome, remark);
  }

  control(pdu: ControlPdu): void {
    if (this.#session === undefined) {
      if (pdu.case !== 'greeting') throw new MalformedError('the device did not begin with a greeting');
      this.#greet(pdu.value);
    } else if (pdu.case === 'register') this.#session.register(pdu.value);
    else if (pdu.case === 'told') this.#session.heard();
    else if (pdu.case === 'stuck') this.#dispatcher.desk.stuck(this.#session);
    else if (pdu.case === 'dropped')
      this.#dispatcher.tuples.find(this.#session.greeting.device)?.droppedHeard(pdu.value.count, this.#session);
    else if (pdu.case === 'farewell') {
      this.#dispatcher.devices.leave(this.#session, { ended: true });
      this.#hop.close();
    }
  }

  closed(cause: EsperantoError | undefined): void {
    this.#greetingTimer.cancel();
    this.#gatekeeper.leave(this);
    if (cause?.code === MALFORMED) {
      this.#context.counts.malformedPdus++;
      this.#context.log.warn(
        { device: this.#session?.greeting.device, cause: cause.message },
        'A connection broke the protocol.',
      );
    }
    if (this.#session === undefined) return;
    this.#dispatcher.desk.leave(this.#session);
    this.#dispatcher.watchers.delete(this.#session);
    this.#dispatcher.events.quenchers.delete(this.#session);
    this.#dispatcher.devices.leave(this.#session, { ended: false });
  }

  #greet(greeting: Greeting): void {
    const { version, device, process, generation, attachment } = greeting;
    if (version !== PDU_VERSION) {
      const message = `The device speaks version ${version} of the protocol and the mediator version ${PDU_VERSION}. Upgrade the older one.`;
      return this.#hop.close(new EsperantoError('unimplemented', message));
    }
    const isCount = (value: number): boolean => Number.isInteger(value) && value >= 0 && value < HIGHEST_COUNT;
    if (!isDeviceId(device) || !PROCESS.test(process) || !isCount(generation) || !isCount(attachment)) {
      throw new MalformedError('the greeting does not say who the device is');
    }
    if (this.identity !== undefined && this.identity.name !== device) {
      this.#context.log.warn({ device: this.identity.name, claimed: device }, "A device greeted in another's name.");
      const message = `The credentials name ${this.identity.name}, not ${device}. Leave out the id, or use that device's own credentials.`;
      return this.#hop.close(new EsperantoError('unauthenticated', message));
    }
    this.#greetingTimer.cancel();
    const session = new Session(this.#context, this.#dispatcher, this.#hop, greeting);
    const refusal = session.adopt(greeting);
    if (refusal !== undefined) return this.#hop.close(refusal);
    this.#session = session;
    this.policyChanged();
    this.#dispatcher.desk.greet(session);
  }
}
