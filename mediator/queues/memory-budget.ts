import type { Tuple } from '../../shared/protocol/tuple.js';

/** What an entry costs besides its tuple, roughly. */
const ENTRY_BYTES = 600;

/** Counts the memory that mailboxes hold in tuples. An event is counted once, however many hold it. */
export class MemoryBudget {
  readonly #limitBytes: number;
  readonly #holders = new Map<Tuple, number>();
  #bytes = 0;

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  /** 1 at the limit. */
  get load(): number {
    return this.#bytes / this.#limitBytes;
  }

  hold(tuple: Tuple): void {
    const holders = tuple.route.isEvent ? (this.#holders.get(tuple) ?? 0) : 0;
    if (tuple.route.isEvent) this.#holders.set(tuple, holders + 1);
    this.#bytes += ENTRY_BYTES + (holders === 0 ? tuple.bytes.length : 0);
  }

  release(tuple: Tuple): void {
    const others = tuple.route.isEvent ? (this.#holders.get(tuple) ?? 1) - 1 : 0;
    if (others > 0) this.#holders.set(tuple, others);
    else if (tuple.route.isEvent) this.#holders.delete(tuple);
    this.#bytes -= ENTRY_BYTES + (others === 0 ? tuple.bytes.length : 0);
  }
}
