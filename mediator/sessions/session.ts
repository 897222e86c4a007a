import { toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { DEFAULT_LEASE_MS, DEFAULT_TUPLE_LIMITS } from '../../shared/base/limits.js';
import type { Arrival, Cargo, ControlInit, Hop, Remark } from '../../shared/protocol/hop.js';
import {
  type Greeting,
  Kind,
  Outcome,
  type Quench,
  QuenchSchema,
  type Register,
  type Subscription,
} from '../../shared/protocol/gen/pdu_pb.js';
import { MOST_KEYS } from '../../shared/protocol/event-header.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Permit } from './access/permit.js';
import type { Context } from '../context.js';
import type { Dispatcher } from '../routing/dispatcher.js';
import type { ConnectedDevice } from '../routing/connected-device.js';
import type { Entry } from '../queues/entry.js';
import type { Meter } from '../features/usage/meter.js';
import { SessionRegistrations } from './session-registrations.js';

/** Room for a tuple's header, however many predecessors it names. */
const HEADER_BYTES = 1024 * 1024;
/** Its id, attribute names and keys. */
const QUENCH_BYTES = 64 * 1024;

/** One connection of one device, from its greeting on: turns its PDUs into the dispatcher's operations. */
export class Session implements ConnectedDevice {
  readonly greeting: Greeting;
  readonly meter: Meter | undefined;
  readonly busyLanes = new Set<string>();
  isWelcome = false;
  offeredAtMs: number | undefined;
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  readonly #hop: Hop<Entry>;
  readonly #wishes: SessionRegistrations;
  /** Undefined without a policy, when members may do everything. */
  #permit: Permit | undefined;
  /** While the device may not publish they are suspended, like its subscriptions. */
  readonly #quenches = new Map<string, Quench>();
  #isWatching = false;
  /** One for each question that the device has yet to answer, in order. */
  readonly #onHeard: (() => void)[] = [];

  constructor(context: Context, dispatcher: Dispatcher, hop: Hop<Entry>, greeting: Greeting) {
    this.#context = context;
    this.#dispatcher = dispatcher;
    this.#hop = hop;
    this.#wishes = new SessionRegistrations(context, () => dispatcher.directory.subscriptionsOf(greeting.device));
    this.greeting = { ...greeting, lanes: [], subscriptions: [] };
    this.meter = context.usage?.meterFor(greeting.device);
    if (greeting.generation > 0) this.offeredAtMs = context.clock.now();
  }

  get lanes(): ReadonlySet<string> {
    return this.#wishes.lanes;
  }

  get subscriptions(): ReadonlyMap<string, Subscription> {
    return this.#wishes.granted;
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

  /** Takes over what the greeting asks for, or says which limit that would exceed. */
  adopt({ lanes, subscriptions }: Greeting): EsperantoError | undefined {
    return this.#wishes.add(lanes, subscriptions);
  }

  setPermit(permit: Permit | undefined): void {
    this.#permit = permit;
    const change = this.#wishes.review(permit, (denial) => this.#deny(denial, { watch: false }));
    if (change.subscribe.length + change.unsubscribe.length > 0)
      this.#dispatcher.devices.changeSubscriptions(this, change);
    if (this.#isWatching) this.#setWatching(true);
    const { quenchers } = this.#dispatcher.events;
    const denial = this.#quenches.size > 0 ? permit?.to('publish') : undefined;
    const areInForce = quenchers.countOf(this) > 0;
    if (denial === undefined && !areInForce) for (const quench of this.#quenches.values()) quenchers.add(this, quench);
    if (denial === undefined || !areInForce) return;
    quenchers.delete(this);
    this.#deny(denial, { watch: false });
  }

  whenHeard(callback: () => void): void {
    this.#onHeard.push(callback);
    this.control({ case: 'ask', value: {} });
  }

  heard(): void {
    this.#onHeard.shift()?.();
  }

  denialOf(route: Route): Remark | undefined {
    return this.#permit?.toReceive(route);
  }

  /** Returns false if the tuple is an event that may be sent again. */
  write(arrival: Arrival): boolean {
    const { route } = arrival.tuple;
    const { tuples } = this.#dispatcher;
    if (route.from !== this.greeting.device) throw new MalformedError('a tuple names another device as its sender');
    this.#context.counts.written++;
    const refusal = this.#refusalOf(arrival);
    if (refusal !== undefined)
      tuples.refuse(
        arrival.tuple,
        arrival,
        { code: refusal.code, message: refusal.message, atEntry: true },
        Outcome.REFUSED,
      );
    else if (route.isEvent) return this.#dispatcher.events.publish(arrival, this);
    else {
      this.meter?.produced(arrival);
      this.#dispatcher.write(arrival);
    }
    return true;
  }

  register({
    request,
    open,
    close,
    subscribe,
    unsubscribe,
    detach,
    catchUp,
    watch,
    serve,
    quench,
    unquench,
    busy,
    notBusy,
  }: Register): void {
    const { devices, events, neighbours, tuples } = this.#dispatcher;
    const answer = (parts: number, channel: number, refusal?: Remark): void => {
      const failure = refusal && { code: refusal.code, message: refusal.message };
      if (request !== 0) this.control({ case: 'registered', value: { request, parts, failure } }, channel);
    };
    this.#wishes.remove(close, [...unsubscribe, ...detach]);
    let refusal = serve === '' ? undefined : this.#permit?.to('serve', serve);
    for (const subscription of subscribe) refusal ??= this.#permit?.toSubscribe(subscription);
    refusal ??= this.#wishes.add(open, subscribe);
    for (const lane of [...close, ...notBusy]) this.busyLanes.delete(lane);
    for (const lane of busy) if (this.lanes.has(lane)) this.busyLanes.add(lane);
    if (watch !== undefined) this.#setWatching(watch);
    if (this.#quenches.delete(unquench)) events.quenchers.delete(this, [unquench]);
    if (quench !== undefined) refusal ??= this.#addQuench(quench);

    const granted = refusal === undefined ? subscribe.flatMap(({ id }) => this.subscriptions.get(id) ?? []) : [];
    const change = { whole: false, subscribe: granted, unsubscribe };
    if (granted.length + unsubscribe.length + detach.length > 0) devices.changeSubscriptions(this, change);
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
      lane.whenDrained(answerBehindTuples, { orBlocked: true, orMoved: true });
    } else answer(1, 0, refusal);
  }

  /** Only a device that may publish learns what subscribers want. */
  #addQuench(quench: Quench): EsperantoError | undefined {
    const { domain, limits } = this.#context;
    const { quenchers } = this.#dispatcher.events;
    if ((quench.keys?.keys.length ?? 0) > MOST_KEYS) throw new MalformedError('a quench has too many keys');
    if (toBinary(QuenchSchema, quench).length > QUENCH_BYTES) {
      const message = `A quench may have ${QUENCH_BYTES} bytes of names and keys. Give fewer, or shorter ones.`;
      return new EsperantoError('resource_exhausted', message);
    }
    if (this.#quenches.size >= limits.quenches) {
      const remedy = 'Close some, or raise its limits.quenches.';
      return new EsperantoError(
        'resource_exhausted',
        `The mediator of ${domain} allows a device ${limits.quenches} quenches. ${remedy}`,
      );
    }
    const denial = this.#permit?.to('publish');
    this.#quenches.set(quench.id, quench);
    if (denial === undefined) quenchers.add(this, quench);
    return denial;
  }

  #setWatching(wanted: boolean): void {
    const denial = wanted ? this.#permit?.to('watch') : undefined;
    if (denial !== undefined) this.#deny(denial, { watch: true });
    this.#isWatching = wanted && denial === undefined;
    if (this.#isWatching) this.#dispatcher.watchers.add(this);
    else this.#dispatcher.watchers.delete(this);
  }

  #deny({ code, message }: Remark, { watch }: { watch: boolean }): void {
    this.control({ case: 'denied', value: { failure: { code, message }, watch } });
  }

  #refusalOf({ tuple }: Arrival): Remark | undefined {
    const { limits, domain } = this.#context;
    const denial = this.#permit?.toSend(tuple.route);
    if (denial !== undefined) return denial;
    if (tuple.bodyLength > limits.tupleBytes || tuple.bytes.length > limits.tupleBytes + HEADER_BYTES) {
      const message = `The tuple has ${tuple.bodyLength} bytes, but the mediator of ${domain} takes ${limits.tupleBytes}. Send less, or raise its limits.tupleBytes.`;
      return { code: 'resource_exhausted', message };
    }
    if (tuple.leaseMs <= limits.leaseMs || (tuple.defaultLease && tuple.leaseMs <= DEFAULT_LEASE_MS)) return undefined;
    // These have the lease of a call that another mediator may have accepted.
    const isSequel = tuple.route.kind === Kind.REPLY || tuple.isWithdrawn;
    if (isSequel && tuple.leaseMs <= DEFAULT_TUPLE_LIMITS.leaseMs) return undefined;
    const message = `The lease is ${formatDuration(tuple.leaseMs)}, but the mediator of ${domain} allows ${formatDuration(limits.leaseMs)}. Shorten it, or raise its limits.leaseMs.`;
    return { code: 'resource_exhausted', message };
  }
}
