import type { Sink } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import type { Entry } from './lane.js';

export const DROPPED_TABLE = 'dropped';

/** The event copies for which one mailbox had no room, until the next hop is known to have heard of them. */
export class DroppedEvents {
  readonly #context: Needs<'clock' | 'journal'>;
  readonly #mailbox: string;
  #sink: Sink<Entry> | undefined;
  /** Running totals: of all that were dropped, those told to the present sink, and those that some sink has heard of. */
  #total = 0;
  #told = 0;
  #heard = 0;
  /** Those who keep a copy or a count until the total is safe up to theirs. */
  readonly #keepers: { readonly total: number; readonly whenSafe: () => void }[] = [];
  #isAwaitingCommit = false;

  constructor(context: Needs<'clock' | 'journal'>, mailbox: string) {
    this.#context = context;
    this.#mailbox = mailbox;
  }

  get count(): number {
    return this.#total - this.#heard;
  }

  restore(record: Uint8Array): void {
    this.#total = Number(Buffer.from(record).toString());
  }

  /** The count is all that is left of the copies, so `whenSafe` waits until the disk or the next hop has it. */
  add(count: number, whenSafe: () => void): void {
    this.#total += count;
    this.#keepers.push({ total: this.#total, whenSafe });
    this.#record();
    this.#awaitCommit();
    this.#context.clock.soon(() => this.#tell());
  }

  redirect(sink: Sink<Entry> | undefined): void {
    this.#sink = sink;
    this.#told = this.#heard;
    this.#tell();
  }

  heard(count: number, by: Sink<Entry>): void {
    if (by !== this.#sink || !(count > 0 && this.#heard + count <= this.#told)) return;
    this.#heard += count;
    this.#record();
    this.#safeUpTo(this.#heard);
  }

  #tell(): void {
    if (this.#sink === undefined || this.#total === this.#told) return;
    this.#sink.control({ case: 'dropped', value: { mailbox: this.#mailbox, count: this.#total - this.#told } });
    this.#told = this.#total;
  }

  #record(): void {
    this.#context.journal.record(DROPPED_TABLE, this.#mailbox, () =>
      this.count > 0 ? Buffer.from(`${this.count}`) : undefined,
    );
  }

  /** One at a time, so that nothing piles up behind a disk that fails for long. */
  #awaitCommit(): void {
    if (this.#isAwaitingCommit || this.#keepers.length === 0) return;
    const total = this.#total;
    this.#isAwaitingCommit = true;
    this.#context.journal.afterCommit(() => {
      this.#isAwaitingCommit = false;
      this.#safeUpTo(total);
      this.#awaitCommit();
    });
  }

  #safeUpTo(total: number): void {
    const safe = this.#keepers.findLastIndex((keeper) => keeper.total <= total) + 1;
    for (const { whenSafe } of this.#keepers.splice(0, safe)) whenSafe();
  }
}
