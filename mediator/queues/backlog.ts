import type { EsperantoError } from '../../shared/base/errors.js';
import { compareText } from '../../shared/base/text.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import type { Draft, RowWriter, WithJournal } from '../store/journal.js';
import type { LaneKey, LaneTotals, Page, Position, TupleKey } from '../store/store.js';

const PAGE_BYTES = 1024 * 1024;

export type RowState =
  | 'none'
  /** It goes with the next commit. */
  | 'planned'
  /** The store may have a row, of this revision or of another. */
  | 'uncertain'
  /** This revision is fsynced. */
  | 'committed';

/** A tuple in memory, as far as it takes to write its row. */
export interface Storable extends Position {
  row: RowState;
  readonly revision: number;
  readonly expiresAtMs: number;
  readonly note: Uint8Array;
  /** Undefined once there is nothing to write. */
  readonly tuple: Tuple | undefined;
  readonly isGone: boolean;
}

export interface BacklogOwner<Item> {
  /** Rows are about to be written or deleted. */
  committing(): void;
  stored(items: readonly Item[]): void;
  /** Returns the items for which to try again. */
  notStored(items: readonly Item[], failure: EsperantoError): readonly Item[];
}

export type BacklogState =
  /** Every row has been sent to the present sink, or is in memory. */
  | 'caughtUp'
  /** The store may have rows past the cursor that are not in memory. */
  | 'behind'
  /** Behind, and the next page has been asked for. */
  | 'reading';

export function comparePositions(a: Position, b: Position): number {
  return a.rank - b.rank || compareText(a.id, b.id);
}

/** The part of a lane that is in the store, or on its way in or out, and how far it has been read back. */
export class Backlog<Item extends Storable> implements RowWriter {
  count = 0;
  bytes = 0;
  /** Changed by this class alone. */
  state: BacklogState = 'caughtUp';
  /** Some rows behind the cursor were turned down, and wait for a rewind. */
  hasDeferredRows = false;
  readonly #context: WithJournal;
  readonly #key: LaneKey;
  readonly #owner: BacklogOwner<Item>;
  /** Every row up to here has been sent to the present sink. */
  #cursor: Position | undefined;
  /** Only the latest read's page counts. */
  #reads = 0;
  #puts = new Set<Item>();
  #deletes = new Set<string>();
  /** Rows that are deleted once they have been read. */
  readonly #leaving = new Set<string>();
  /** The deletes of the commit in progress. */
  #deleting: ReadonlySet<string> | undefined;

  constructor(context: WithJournal, key: LaneKey, owner: BacklogOwner<Item>) {
    this.#context = context;
    this.#key = key;
    this.#owner = owner;
  }

  get isEmpty(): boolean {
    const changes = this.#puts.size + this.#deletes.size + this.#leaving.size;
    return this.count === 0 && changes === 0 && this.#deleting === undefined;
  }

  setTotals({ count, bytes }: LaneTotals): void {
    this.count = count;
    this.bytes = bytes;
  }

  /** Goes back to the first row. A page that is being read is void. */
  rewind(): void {
    this.#cursor = undefined;
    this.hasDeferredRows = false;
    this.state = this.count > 0 ? 'behind' : 'caughtUp';
  }

  /** A waiting tuple has left memory, and has to be read back in its turn. */
  fallBehind(position: Position): void {
    const isPassed = this.#cursor !== undefined && comparePositions(position, this.#cursor) <= 0;
    if (isPassed) this.#cursor = { rank: position.rank, id: '' };
    if (isPassed || this.state === 'caughtUp') this.state = 'behind';
  }

  /** Calls back with the rows after the cursor, or with nothing if the store fails, unless the read has become void. */
  read(count: number, bytes: number, callback: (page: Page | undefined) => void): void {
    const read = ++this.#reads;
    const isCurrent = (): boolean => this.state === 'reading' && read === this.#reads;
    const end = (page: Page | undefined): void => {
      if (!isCurrent()) return;
      this.state = 'behind';
      callback(page);
    };
    this.state = 'reading';
    this.page(this.#cursor, count, Math.min(bytes, PAGE_BYTES)).then(end, (error: unknown) => {
      if (isCurrent()) this.#context.journal.complain(error, 'A mailbox cannot be read. Its tuples wait.');
      end(undefined);
    });
  }

  pass({ rank, id }: Position): void {
    this.#cursor = { rank, id };
  }

  catchUp(): void {
    this.state = 'caughtUp';
  }

  put(item: Item): void {
    if (item.row === 'none') item.row = 'planned';
    this.#puts.add(item);
    this.#context.journal.enlist(this, { urgent: true });
  }

  cancelPut(item: Item): void {
    this.#puts.delete(item);
  }

  /** Losing a delete in a crash only makes a duplicate, so it need not hurry. */
  delete(id: string): void {
    if (this.#leaving.has(id)) return;
    this.#deletes.add(id);
    this.#context.journal.enlist(this, { urgent: false });
  }

  /** Calls back with the row's tuple, if there is a row, and deletes it in that turn. One that cannot be read stays. */
  takeOut(id: string, callback: (tuple: Uint8Array | undefined) => void): void {
    const { journal } = this.#context;
    this.#leaving.add(id);
    journal.store.tuple({ ...this.#key, id }).then(
      (tuple) => {
        callback(tuple);
        if (this.#leaving.delete(id)) this.delete(id);
      },
      (error: unknown) => {
        journal.complain(error, "A dead letter's values cannot be read.");
        this.#leaving.delete(id);
        callback(undefined);
      },
    );
  }

  /** A row that is about to be deleted must not be read back, or it would pass for a safe copy. */
  isDoomed({ id }: TupleKey): boolean {
    return this.#deletes.has(id) || this.#leaving.has(id) || this.#deleting?.has(id) === true;
  }

  page(after: Position | undefined, count: number, bytes = PAGE_BYTES): Promise<Page> {
    const position = after && { rank: after.rank, id: after.id };
    return this.#context.journal.store.page(this.#key, position, { count, bytes });
  }

  collect(draft: Draft): (failure: EsperantoError | undefined) => void {
    const { journal } = this.#context;
    const { mailbox, lane } = this.#key;
    const deletes = this.#deletes;
    this.#deletes = new Set();
    this.#deleting = deletes;
    for (const id of deletes) draft.deletes.push({ mailbox, lane, id });

    const written: Item[] = [];
    if (draft.puts !== undefined) {
      for (const item of this.#puts) {
        const { id, rank, revision, tuple, note } = item;
        if (tuple === undefined) continue;
        const expiresAt = journal.time.toStoreTime(item.expiresAtMs);
        draft.puts.push({ mailbox, lane, id, rank, revision, expiresAt, tuple: tuple.bytes, note });
        if (item.row !== 'committed') item.row = 'uncertain';
        // A further copy has come meanwhile, and its sender is about to hear that this row holds it.
        this.#leaving.delete(id);
        written.push(item);
      }
      this.#puts = new Set();
    }
    this.#owner.committing();

    return (failure) => {
      this.#deleting = undefined;
      const current = written.filter(({ isGone }) => !isGone);
      if (failure === undefined) this.#owner.stored(current);
      else {
        for (const id of deletes) this.delete(id);
        this.#puts = new Set(this.#owner.notStored([...current, ...this.#puts], failure));
      }
      if (this.#puts.size > 0) journal.enlist(this, { urgent: true });
    };
  }
}
