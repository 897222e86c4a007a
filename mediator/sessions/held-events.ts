import type { Clock } from '../../shared/base/clock.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import { type Arrival, breachOf } from '../../shared/protocol/hop.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import { EventPath } from '../services/events/event-service.js';
import type { Evaluator } from '../services/matching/evaluator.js';
import { Judgement } from '../services/matching/judgement.js';

/** What a held event costs besides its own bytes, and what publishing it costs besides its matching. Both roughly. */
const EVENT_BYTES = 400;
const EVENT_NS = 50_000;

/** What all publishers' held events share. */
export interface HoldingRoom {
  readonly clock: Clock;
  readonly evaluator: Evaluator;
  readonly mostBytes: number;
  bytes: number;
  /** How many hold any. */
  holders: number;
}

export interface EventTaker {
  canTake(level: number): boolean;
  /** Deals with the event, unless that leaves the judgement open. Returns false if it was refused for lack of room. */
  take(arrival: Arrival, judgement: Judgement): boolean;
  /** An event that had been held showed a breach of the protocol. */
  close(cause: EsperantoError): void;
}

/**
 * One publisher's events of one priority, while the first waits for the evaluator. Nothing is done with any of them
 * until its turn, so all is as if they had been that much longer on their way.
 */
export class HeldEvents {
  readonly #room: HoldingRoom;
  readonly #taker: EventTaker;
  readonly #path = new EventPath();
  #waiting: Arrival[] = [];
  #bytes = 0;
  #state: 'flowing' | 'holding' | 'closed' = 'flowing';
  /** It outlasts a turning down, so the event need not be judged anew each time that it comes. */
  #first: { readonly tuple: Tuple; readonly judgement: Judgement } | undefined;

  constructor(room: HoldingRoom, taker: EventTaker) {
    this.#room = room;
    this.#taker = taker;
  }

  offer(arrival: Arrival): void {
    if (this.#state === 'flowing' && !this.#attempt(arrival).isOpen) return;
    const room = this.#room;
    this.#waiting.push(arrival);
    this.#count(arrival, 1);
    if (room.bytes > room.mostBytes && this.#bytes * room.holders >= room.bytes) this.turnDown();
  }

  /** Turns down those that wait, and then these. An event that is turned down takes all behind it along. */
  turnDown(...later: Arrival[]): void {
    for (const arrival of [...this.#takeAll(), ...later]) this.#path.admits(arrival, { canTake: false });
  }

  /** The connection has closed, so its device will send these again. */
  close(): void {
    this.#state = 'closed';
    this.#takeAll();
  }

  #attempt(arrival: Arrival): Judgement {
    const [{ tuple }, first] = [arrival, this.#first];
    const isKnown = first?.tuple.id === tuple.id && Buffer.compare(first.tuple.body, tuple.body) === 0;
    const judgement = first && isKnown ? first.judgement : new Judgement(this.#room.evaluator, tuple.body);
    const canTake = this.#taker.canTake(tuple.route.level);
    if (this.#path.admits(arrival, { canTake }) && !this.#taker.take(arrival, judgement)) this.#path.breakAt(arrival);
    if (isKnown) this.#first = undefined;
    if (!judgement.isOpen) return judgement;
    this.#first = { tuple, judgement };
    this.#state = 'holding';
    void judgement.settle().then(() => this.#release());
    return judgement;
  }

  #release(): void {
    try {
      this.#releaseSlice();
    } catch (error) {
      this.#taker.close(breachOf(error));
    }
  }

  #releaseSlice(): void {
    const { clock, evaluator } = this.#room;
    let spentNs = 0;
    for (let arrival = this.#waiting[0]; arrival !== undefined; arrival = this.#waiting[0]) {
      if (spentNs >= evaluator.sliceNs) return clock.soon(() => this.#release());
      const judgement = this.#attempt(arrival);
      if (judgement.isOpen || this.#state === 'closed') return;
      this.#waiting.shift();
      this.#count(arrival, -1);
      spentNs += EVENT_NS + judgement.spentNs;
    }
    if (this.#state === 'holding') this.#state = 'flowing';
  }

  #takeAll(): Arrival[] {
    const waiting = this.#waiting.splice(0);
    for (const arrival of waiting) this.#count(arrival, -1);
    return waiting;
  }

  #count({ tuple }: Arrival, sign: 1 | -1): void {
    const bytes = sign * (EVENT_BYTES + tuple.bytes.length);
    if (this.#bytes === 0 || this.#bytes + bytes === 0) this.#room.holders += sign;
    this.#bytes += bytes;
    this.#room.bytes += bytes;
  }
}
