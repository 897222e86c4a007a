import type { EsperantoError } from '../../shared/base/errors.js';
import { Kind, Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Arrival, ControlInit, ControlPdu } from '../../shared/protocol/hop.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import type { Route, Tuple } from '../../shared/protocol/tuple.js';
import { type ArrivalQueue, Flow, type FlowOwner } from './arrival-queue.js';
import type { Pace } from './pacing.js';

/**
 * No publisher is slowed down for one domain. So beyond this many copies, each that comes has one taken at once, which
 * slows the link down. To turn them down instead would only have them all cross it again.
 */
const MOST_WAITING_EVENTS = 4 * WINDOW_TUPLES;
/** Idle flows are dropped when there are twice as many flows as were left last time, and this many more. */
const SPARE_FLOWS = 256;

const OVERLOAD_NOTICE_EVERY_MS = 1_000;

/** The link, as what waits of it knows it. */
export interface ArrivalLink {
  readonly rttMs: number;
  control(pdu: ControlInit): void;
  close(cause: EsperantoError): void;
}

export interface ArrivalTaker {
  take(arrival: Arrival): void;
  heed(pdu: ControlPdu): void;
  /** Called about once a second while tuples come and this mediator is behind. */
  overloaded(): void;
}

/**
 * Gives what comes over one link its turns among the mediator's own devices. Each stream of calls is a flow, whose pace
 * goes back to its sender. The events of a priority are one flow, since their order counts across publishers.
 */
export class LinkArrivals {
  readonly #queue: ArrivalQueue;
  readonly #link: ArrivalLink;
  readonly #taker: ArrivalTaker;
  readonly #calls = new Map<string, Flow<Arrival>>();
  /** These two are by level. */
  readonly #replies: Flow<Arrival>[] = [];
  readonly #events: Flow<Arrival | ControlPdu>[] = [];
  #mostFlows = SPARE_FLOWS;
  #lastEvent: Tuple | undefined;
  #nextNoticeAtMs = -Infinity;

  constructor(queue: ArrivalQueue, link: ArrivalLink, taker: ArrivalTaker) {
    this.#queue = queue;
    this.#link = link;
    this.#taker = taker;
  }

  offer(arrival: Arrival): void {
    const nowMs = this.#queue.now();
    if (this.#queue.lateAtMs > Math.max(this.#nextNoticeAtMs, nowMs - OVERLOAD_NOTICE_EVERY_MS)) {
      this.#nextNoticeAtMs = nowMs + OVERLOAD_NOTICE_EVERY_MS;
      this.#taker.overloaded();
    }
    if (this.#queue.admitsAtOnce(nowMs)) return this.#taker.take(arrival);
    const { tuple, expiresAtMs } = arrival;
    const { route, bytes } = tuple;
    if (!route.isEvent) return this.#flowOf(route).add(arrival, bytes.length, nowMs, expiresAtMs);
    const events = (this.#events[route.level] ??= new Flow(this.#queue, this.#eventOwner, route.level, 'begun'));
    // The copies of an event share its bytes.
    events.add(arrival, tuple === this.#lastEvent ? 0 : bytes.length, nowMs);
    this.#lastEvent = tuple;
    if (events.size > MOST_WAITING_EVENTS) events.takeFirst(nowMs);
  }

  /** For a PDU on a level's channel, which may vouch for the events before it. */
  offerBehindEvents(pdu: ControlPdu, bytes: number, level: number): void {
    const events = this.#events[level];
    if (events === undefined || events.size === 0) this.#taker.heed(pdu);
    else events.add(pdu, bytes, this.#queue.now());
  }

  /** The link has closed, so the other mediator will send these again. */
  clear(): void {
    for (const flow of [...this.#calls.values(), ...this.#replies, ...this.#events]) flow?.clear();
  }

  readonly #eventOwner: FlowOwner<Arrival | ControlPdu> = {
    take: (item) => ('tuple' in item ? this.#taker.take(item) : this.#taker.heed(item)),
    close: (cause) => this.#link.close(cause),
  };

  readonly #callOwner: FlowOwner<Arrival> = {
    take: (arrival) => this.#taker.take(arrival),
    close: (cause) => this.#link.close(cause),
    // If its sender was told that it is safe, the other mediator has its row and keeps the record.
    expire: (arrival) => this.#queue.expire(arrival),
    shed: (arrival) => arrival.answer(Outcome.BUSY),
  };

  #flowOf({ kind, level, from, mailbox, stream, streamKey }: Route): Flow<Arrival> {
    if (kind === Kind.REPLY) return (this.#replies[level] ??= new Flow(this.#queue, this.#callOwner, level, 'begun'));
    const key = `${mailbox} ${streamKey}`;
    const known = this.#calls.get(key);
    if (known !== undefined) return known;
    if (this.#calls.size >= this.#mostFlows) this.#dropIdleFlows();
    const tell = (pace: Pace): void =>
      this.#link.control({ case: 'pace', value: { ...pace, sender: from, mailbox, stream } });
    const sender = { name: from, rttMs: () => this.#link.rttMs, tell };
    const flow = new Flow(this.#queue, { ...this.#callOwner, sender }, level, 'work');
    this.#calls.set(key, flow);
    return flow;
  }

  #dropIdleFlows(): void {
    for (const [key, flow] of this.#calls)
      if (!flow.isInLine && !this.#queue.pacer.isWatching(flow)) this.#calls.delete(key);
    this.#mostFlows = 2 * this.#calls.size + SPARE_FLOWS;
  }
}
