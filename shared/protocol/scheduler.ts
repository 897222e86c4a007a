import { type Clock, Deadlines, type Scheduled } from '../base/clock.js';
import { firstChannelOf } from '../base/pipe.js';
import type { Outcome } from './gen/pdu_pb.js';
import type { Route } from './tuple.js';

/** How much of one queue may be on its way, or in the receiver's hands, without a receipt. */
export const WINDOW_TUPLES = 4096;
export const WINDOW_BYTES = 32 * 1024 * 1024;
/** Files have a small window, which bounds both their receiver's memory and what a broken connection sends again. */
export const FILE_WINDOW_BYTES = 512 * 1024;
export const FILES_INTERFACE = 'esperanto.Files';
/** A queue with less than this in flight is small talk: it shares its level's first channel and never waits for a full pipe. */
const SMALL_BYTES = 64 * 1024;
const LARGE_TUPLE_BYTES = 8 * 1024;
const PIPE_BYTES = 4 * 1024 * 1024;
/** What is in the pipe can no longer be replaced, so a queue of such tuples hands it only enough to keep it busy. */
const REPLACEABLE_PIPE_BYTES = 4 * 1024;
/** A receipt usually ends the wait for a full pipe. This is for a queue that has none to come. */
const PIPE_WAIT_MS = 20;
const BACK_OFF_MS = { first: 50, longest: 2_000 } as const;

/** Counted from a level's first channel. Its events keep their order by sharing one. */
const EVENT_CHANNEL = 1;
const FIRST_BULK_CHANNEL = 2;

/** A queue's place with its scheduler. */
export type Turn =
  /** It is owed no turn. It sends whenever it is admitted. */
  | 'idle'
  /** It gets a turn once the input that has arrived is handled. */
  | 'ready'
  /** It gets a turn at its deadline, unless it asks for one sooner. */
  | 'later'
  /** The other end turned a tuple down. It sends nothing until its deadline, and then starts over. */
  | 'backingOff';

export interface SendQueue {
  readonly window: SendWindow;
  /** Sends for as long as the scheduler admits it. */
  takeTurn(): void;
  /** Its back-off is over. */
  startOver(): void;
}

/** What one queue has in flight, and the channel on which it does least harm to the others. */
export class SendWindow implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  /** Changed by the scheduler alone. */
  turn: Turn = 'idle';
  backOffMs: number = BACK_OFF_MS.first;
  tuples = 0;
  bytes = 0;
  /** Lower while the other end is behind. */
  mostTuples = WINDOW_TUPLES;
  /** The channel of the latest tuple. */
  channel: number;
  /** Whether the latest tuple can be replaced. */
  isReplaceable = false;
  readonly #smallChannel: number;
  readonly #bulkChannel: number;
  #isRestarting = true;
  #mostBytes = WINDOW_BYTES;

  constructor(
    readonly queue: SendQueue,
    name: string,
    readonly level: number,
  ) {
    let hash = 0;
    for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) >>> 0;
    this.channel = this.#smallChannel = firstChannelOf(level);
    const firstBulk = this.#smallChannel + FIRST_BULK_CHANNEL;
    this.#bulkChannel = firstBulk + (hash % (firstChannelOf(level + 1) - firstBulk));
  }

  get freeBytes(): number {
    return this.#mostBytes - this.bytes;
  }

  get isFull(): boolean {
    return this.tuples >= this.mostTuples || this.bytes >= this.#mostBytes;
  }

  /** Counts a tuple in, and chooses its channel. Returns whether it is the first since the queue went back to its start. */
  enter(route: Route, bytes: number): boolean {
    // An ordered queue stays on its bulk channel until it is empty, or small tuples would overtake and have to wait.
    const small = this.#smallChannel;
    const staysBulk = route.isOrdered && (this.bytes > SMALL_BYTES || (this.tuples > 0 && this.channel !== small));
    if (route.isEvent) this.channel = small + EVENT_CHANNEL;
    else this.channel = staysBulk || bytes > LARGE_TUPLE_BYTES ? this.#bulkChannel : small;
    this.#mostBytes = route.interface === FILES_INTERFACE ? FILE_WINDOW_BYTES : WINDOW_BYTES;
    this.isReplaceable = route.slot !== '';
    this.tuples++;
    this.bytes += bytes;
    const isRestart = this.#isRestarting;
    this.#isRestarting = false;
    return isRestart;
  }

  leave(bytes: number): void {
    this.tuples--;
    this.bytes -= bytes;
  }

  restart(): void {
    this.#isRestarting = true;
  }

  /** The other end has taken something, so the next back-off is short again. */
  progressed(): void {
    this.backOffMs = BACK_OFF_MS.first;
  }
}

/** A pipe, as its scheduler knows it. */
export interface Backlogged {
  /** What has been handed to it at that level and has yet to leave. */
  unsentBytes(level: number): number;
  /** How much of that keeps it busy, if more would hold up other queues. */
  busyBytes?(level: number): number;
}

/**
 * Chooses which of the queues on one pipe may send. Queues take turns by level, and then in the order in which they
 * became ready. Each level has room of its own in the pipe, which decides what goes on the wire first.
 */
export class Scheduler {
  readonly #clock: Clock;
  readonly #pipe: Backlogged;
  readonly #waits: Deadlines<SendWindow>;
  #ready: SendWindow[] = [];

  constructor(clock: Clock, pipe: Backlogged) {
    this.#clock = clock;
    this.#pipe = pipe;
    this.#waits = new Deadlines(clock, (window) => {
      const wasBackingOff = window.turn === 'backingOff';
      this.#setTurn(window, 'idle');
      if (wasBackingOff) window.queue.startOver();
      else window.queue.takeTurn();
    });
  }

  /** Asked before each tuple. A queue that is refused is woken by a receipt, or else gets a turn later. */
  admits(window: SendWindow): boolean {
    if (window.turn === 'backingOff' || window.isFull) return false;
    const { isReplaceable, bytes, level } = window;
    if (bytes <= (isReplaceable ? 0 : SMALL_BYTES)) return true;
    const roomBytes = isReplaceable
      ? REPLACEABLE_PIPE_BYTES
      : Math.min(PIPE_BYTES, this.#pipe.busyBytes?.(level) ?? Infinity);
    if (this.#pipe.unsentBytes(level) <= roomBytes) return true;
    this.wakeLater(window, PIPE_WAIT_MS);
    return false;
  }

  wake(window: SendWindow): void {
    if (window.turn === 'ready' || window.turn === 'backingOff') return;
    this.#setTurn(window, 'ready');
    if (this.#ready.push(window) === 1) this.#clock.soon(this.#giveTurns);
  }

  wakeLater(window: SendWindow, delayMs: number): void {
    if (window.turn === 'idle') this.#setTurn(window, 'later', delayMs);
  }

  /** Returns false if the queue was backing off already. */
  backOff(window: SendWindow): boolean {
    if (window.turn === 'backingOff') return false;
    this.#setTurn(window, 'backingOff', window.backOffMs);
    window.backOffMs = Math.min(2 * window.backOffMs, BACK_OFF_MS.longest);
    return true;
  }

  /** The queue leaves this pipe, or starts over of its own accord. */
  release(window: SendWindow): void {
    this.#setTurn(window, 'idle');
    // The last to leave takes the timer along, so that a closed device or mediator leaves none behind.
    if (this.#waits.size === 0) this.#waits.clear();
  }

  readonly #giveTurns = (): void => {
    const ready = this.#ready.sort((a, b) => a.level - b.level);
    this.#ready = [];
    for (const window of ready) {
      if (window.turn !== 'ready') continue;
      window.turn = 'idle';
      window.queue.takeTurn();
    }
  };

  #setTurn(window: SendWindow, turn: Turn, delayMs?: number): void {
    window.turn = turn;
    this.#waits.delete(window);
    if (delayMs !== undefined) this.#waits.set(window, this.#clock.now() + delayMs);
  }
}

/** A queue, or what counts queues, that can check its own invariants. */
export interface Auditable {
  /** About what a check costs, in tuples. */
  readonly size: number;
  /** Which invariant is broken, if one is. Asked between steps only. */
  violation(): string | undefined;
}

type TuplePlace = Readonly<Record<'mailbox' | 'lane' | 'id', string>>;

/** Checks the invariants of delivery. Only the simulator has one. */
export interface Auditor {
  touched(queue: Auditable): void;
  /** A sender has heard that this revision is stored. */
  acknowledged(tuple: TuplePlace, revision: number): void;
  /** A mediator is done with its copy, and deletes any row. */
  released(tuple: TuplePlace, outcome: Outcome): void;
}
