import { MalformedError } from '../../platform/bytes.js';
import { formatDuration } from '../../platform/duration.js';
import { EsperantoError } from '../../platform/errors.js';
import { isName } from '../../tuple/address.js';
import type { ControlInit, Remark } from '../../tuple/batch.js';
import { type Greeting, Kind, Outcome, type Register, type Subscription } from '../../tuple/gen/pdu_pb.js';
import type { Arrival, Cargo, Hop } from '../../tuple/hop.js';
import { EVENT_LANE } from '../../tuple/route.js';
import type { Context } from '../context.js';
import type { Dispatcher } from '../dispatcher/dispatcher.js';
import type { Visitor } from '../dispatcher/visitor.js';
import type { Entry } from '../space/entry.js';

const SUBSCRIPTION_ID = /^[^\s]{1,160}$/;
const LONGEST_TOPIC = 2048;
/** Room for a tuple's header, however many predecessors it names. */
const HEADER_BYTES = 1024 * 1024;

/** One connection of one device, from its greeting on: turns its PDUs into the dispatcher's operations. */
export class Session implements Visitor {
  readonly greeting: Greeting;
  readonly lanes = new Set<string>();
  readonly subscriptions = new Map<string, Subscription>();
  isWelcome = false;
  offeredAtMs: number | undefined;
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  readonly #hop: Hop<Entry>;

  constructor(context: Context, dispatcher: Dispatcher, hop: Hop<Entry>, greeting: Greeting) {
    this.#context = context;
    this.#dispatcher = dispatcher;
    this.#hop = hop;
    this.greeting = { ...greeting, lanes: [], subscriptions: [] };
    if (greeting.generation > 0) this.offeredAtMs = context.clock.now();
  }

  get isOpen(): boolean {
    return this.#hop.isOpen;
  }

  get rttMs(): number {
    return this.#hop.rttMs;
  }

  get queuedBytes(): number {
    return this.#hop.queuedBytes;
  }

  send(entry: Entry, cargo: Cargo): number {
    if (entry.route.kind !== Kind.REPLY) this.offeredAtMs = this.#context.clock.now();
    return this.#hop.send(entry, cargo);
  }

  forget(number: number): void {
    this.#hop.forget(number);
  }

  control(pdu: ControlInit, channel?: number): void {
    this.#hop.control(pdu, channel);
  }

  toPeerTime(localMs: number): number {
    return this.#hop.toPeerTime(localMs);
  }

  close(cause?: EsperantoError): void {
    this.#hop.close(cause);
  }

  /** Takes over the lanes and subscriptions, or says which limit they would exceed. */
  adopt(lanes: readonly string[], subscriptions: readonly Subscription[]): EsperantoError | undefined {
    const { limits, domain } = this.#context;
    if (!lanes.every((lane) => lane === '' || lane === EVENT_LANE || isName(lane)))
      throw new MalformedError('a peer has no valid name');
    if (!subscriptions.every(({ id, topic }) => SUBSCRIPTION_ID.test(id) && topic.length <= LONGEST_TOPIC)) {
      throw new MalformedError('a subscription has no valid id or topic');
    }
    const counts = {
      peers: this.lanes.size + lanes.filter((lane) => !this.lanes.has(lane)).length,
      subscriptions: this.subscriptions.size + subscriptions.filter(({ id }) => !this.subscriptions.has(id)).length,
    };
    for (const name of ['peers', 'subscriptions'] as const) {
      if (counts[name] <= limits[name]) continue;
      const message = `The mediator of ${domain} allows a device ${limits[name]} ${name}. Close some, or raise its limits.${name}.`;
      return new EsperantoError('resource_exhausted', message);
    }
    for (const lane of lanes) this.lanes.add(lane);
    for (const subscription of subscriptions) this.subscriptions.set(subscription.id, subscription);
    return undefined;
  }

  /** Returns false if the tuple is an event that may be sent again. */
  write(arrival: Arrival): boolean {
    const { route } = arrival.tuple;
    const { tuples } = this.#dispatcher;
    if (route.from !== this.greeting.device) throw new MalformedError('a tuple names another device as its sender');
    this.#context.counts.written++;
    const refusal = this.#refusalOf(arrival);
    if (refusal !== undefined) tuples.refuse(arrival, refusal, Outcome.REFUSED);
    else if (route.isEvent) return this.#dispatcher.publish(arrival, this);
    else this.#dispatcher.write(arrival);
    return true;
  }

  register({ request, open, close, subscribe, unsubscribe, catchUp, watch }: Register): void {
    const { devices, neighbours, tuples, watchers } = this.#dispatcher;
    const answer = (parts: number, channel: number, refusal?: Remark): void => {
      const failure = refusal && { code: refusal.code, message: refusal.message };
      if (request !== 0) this.control({ case: 'registered', value: { request, parts, failure } }, channel);
    };
    for (const lane of close) this.lanes.delete(lane);
    for (const id of unsubscribe) this.subscriptions.delete(id);
    const refusal = this.adopt(open, subscribe);
    if (watch === true) watchers.add(this);
    else if (watch === false) watchers.delete(this);

    const change = { whole: false, subscribe: refusal === undefined ? subscribe : [], unsubscribe };
    if (change.subscribe.length + unsubscribe.length > 0) devices.changeSubscriptions(this, change);
    const mailbox = this.isWelcome ? tuples.find(this.greeting.device) : undefined;
    mailbox?.reroute();
    const opened = open.flatMap((lane) => mailbox?.lanes.get(lane) ?? []);
    if (!catchUp) for (const lane of opened) lane.rewind();

    const [lane] = opened;
    if (change.subscribe.length > 0) {
      neighbours.ask({ impatient: false }, () => this.#context.journal.afterAttempt(() => answer(1, 0)));
    } else if (catchUp && lane !== undefined && refusal === undefined) {
      const answerBehindTuples = (): void => {
        const channels = new Set([0, lane.window.channel]);
        for (const channel of channels) answer(channels.size, channel);
      };
      lane.whenDrained(answerBehindTuples, { orBlocked: true });
    } else answer(1, 0, refusal);
  }

  #refusalOf({ tuple }: Arrival): Remark | undefined {
    const { limits, domain } = this.#context;
    if (tuple.bodyLength > limits.tupleBytes || tuple.bytes.length > limits.tupleBytes + HEADER_BYTES) {
      const message = `The tuple has ${tuple.bodyLength} bytes, but the mediator of ${domain} takes ${limits.tupleBytes}. Send less, or raise its limits.tupleBytes.`;
      return { code: 'resource_exhausted', message };
    }
    if (tuple.leaseMs <= limits.leaseMs) return undefined;
    const message = `The lease is ${formatDuration(tuple.leaseMs)}, but the mediator of ${domain} allows ${formatDuration(limits.leaseMs)}. Shorten it, or raise its limits.leaseMs.`;
    return { code: 'resource_exhausted', message };
  }
}
