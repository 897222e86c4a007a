import type { EsperantoError } from '../../shared/base/errors.js';
import type { Draft, RowWriter, WithJournal } from '../store/journal.js';
import type { LaneKey, LaneTotals, Page, Position, TupleKey } from '../store/store.js';
import type { Entry } from './entry.js';

const PAGE_BYTES = 1024 * 1024;

export interface RowsOwner {
  /** Rows are about to be written or deleted. */
  committing(): void;
  stored(entries: readonly Entry[]): void;
  /** Returns the entries for which to try again. */
  notStored(entries: readonly Entry[], failure: EsperantoError): readonly Entry[];
}

/** The part of a lane that is in the store, or on its way in or out. */
export class LaneRows implements RowWriter {
  count = 0;
  bytes = 0;
  readonly #context: WithJournal;
  readonly #key: LaneKey;
  readonly #owner: RowsOwner;
  #puts = new Set<Entry>();
  #deletes = new Set<string>();
  /** The deletes of the commit in progress. */
  #deleting: ReadonlySet<string> | undefined;

  constructor(context: WithJournal, key: LaneKey, owner: RowsOwner) {
    this.#context = context;
    this.#key = key;
    this.#owner = owner;
  }

  get isEmpty(): boolean {
    return this.count === 0 && this.#puts.size === 0 && this.#deletes.size === 0 && this.#deleting === undefined;
  }

  setTotals({ count, bytes }: LaneTotals): void {
    this.count = count;
    this.bytes = bytes;
  }

  put(entry: Entry): void {
    this.#puts.add(entry);
    this.#context.journal.enlist(this, { urgent: true });
  }

  cancelPut(entry: Entry): void {
    if (this.#puts.size > 0) this.#puts.delete(entry);
  }

  /** Losing a delete in a crash only makes a duplicate, so it need not hurry. */
  delete(id: string): void {
    this.#deletes.add(id);
    this.#context.journal.enlist(this, { urgent: false });
  }

  /** A row that is about to be deleted must not be read back, or it would pass for a safe copy. */
  isDoomed({ id }: TupleKey): boolean {
    return this.#deletes.has(id) || this.#deleting?.has(id) === true;
  }

  page(after: Position | undefined, count: number): Promise<Page> {
    const position = after && { rank: after.rank, id: after.id };
    return this.#context.journal.store.page(this.#key, position, { count, bytes: PAGE_BYTES });
  }

  collect(draft: Draft): (failure: EsperantoError | undefined) => void {
    const { journal } = this.#context;
    const { mailbox, lane } = this.#key;
    const deletes = this.#deletes;
    this.#deletes = new Set();
    this.#deleting = deletes;
    for (const id of deletes) draft.deletes.push({ mailbox, lane, id });

    const written: Entry[] = [];
    if (draft.puts !== undefined) {
      for (const entry of this.#puts) {
        const { id, rank, revision, tuple, note } = entry;
        if (tuple === undefined) continue;
        const expiresAt = journal.time.toStoreTime(entry.expiresAtMs);
        draft.puts.push({ mailbox, lane, id, rank, revision, expiresAt, tuple: tuple.bytes, note });
        entry.hasRow = true;
        written.push(entry);
      }
      this.#puts = new Set();
    }
    this.#owner.committing();

    return (failure) => {
      this.#deleting = undefined;
      const current = written.filter(({ state }) => state !== 'gone');
      if (failure === undefined) this.#owner.stored(current);
      else {
        for (const id of deletes) this.delete(id);
        this.#puts = new Set(this.#owner.notStored([...current, ...this.#puts], failure));
      }
      if (this.#puts.size > 0) journal.enlist(this, { urgent: true });
    };
  }
}
