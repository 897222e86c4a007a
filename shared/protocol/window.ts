import { PIPE_CHANNELS } from '../base/pipe.js';
import type { Route } from './tuple.js';

/** How much of one queue may be on its way, or in the receiver's hands, without a receipt. */
export const WINDOW_TUPLES = 4096;
export const WINDOW_BYTES = 32 * 1024 * 1024;
/** A queue with less than this in flight is small talk: it shares channel 0 and never waits for a full pipe. */
const SMALL_BYTES = 64 * 1024;
const LARGE_TUPLE_BYTES = 8 * 1024;
const PIPE_BYTES = 4 * 1024 * 1024;

/** Events keep their order by sharing one channel. */
const EVENT_CHANNEL = 1;
const FIRST_BULK_CHANNEL = 2;

/** What one queue has in flight, and the channel on which it does least harm to the others. */
export class Window {
  tuples = 0;
  #bytes = 0;
  /** The channel of the latest tuple. */
  channel = 0;
  readonly #bulkChannel: number;

  constructor(queueName: string) {
    let hash = 0;
    for (let index = 0; index < queueName.length; index++) hash = (hash * 31 + queueName.charCodeAt(index)) >>> 0;
    this.#bulkChannel = FIRST_BULK_CHANNEL + (hash % (PIPE_CHANNELS - FIRST_BULK_CHANNEL));
  }

  get isFull(): boolean {
    return this.tuples >= WINDOW_TUPLES || this.#bytes >= WINDOW_BYTES;
  }

  /** Whether to hold back until the pipe, which has `queuedBytes` to send, has caught up. */
  shouldYield(queuedBytes: number): boolean {
    return this.#bytes > SMALL_BYTES && queuedBytes > PIPE_BYTES;
  }

  /** Counts a tuple in, and returns its channel. */
  enter(route: Route, bytes: number): number {
    // An ordered queue stays on its bulk channel until it is empty, or small tuples would overtake and have to wait.
    const staysBulk = route.isOrdered && (this.#bytes > SMALL_BYTES || (this.tuples > 0 && this.channel !== 0));
    this.channel = route.isEvent ? EVENT_CHANNEL : staysBulk || bytes > LARGE_TUPLE_BYTES ? this.#bulkChannel : 0;
    this.tuples++;
    this.#bytes += bytes;
    return this.channel;
  }

  leave(bytes: number): void {
    this.tuples--;
    this.#bytes -= bytes;
  }
}
