import { BoundedMap, StreamMap } from '../../shared/base/collections.js';
import type { Deadlines } from '../../shared/base/clock.js';
import { MIB } from '../../shared/base/limits.js';
import { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import {
  AGE_UNKNOWN,
  mergeNotes,
  RESTORED,
  splitTupleId,
  streamKeyOfPredecessor,
  Tuple,
} from '../../shared/protocol/tuple.js';
import type { Basics } from '../contracts.js';
import type { WithJournal } from '../store/journal.js';
import type { TupleRow } from '../store/store.js';
import { Entry, type EntryOwner } from './entry.js';
import type { LaneRows } from './lane-rows.js';
import type { MemoryBudget } from './memory-budget.js';

/** A tuple that is not consumed within this, and some round trips, is stored. */
const PATIENCE_MS = 50;
/** The next mediator does the storing, unless it falls silent. */
const LINK_PATIENCE_MS = 500;
const PATIENT_ROUND_TRIPS = 4;
/** About 100,000 streams of senders with names of a usual length. */
const REMEMBERED_STREAMS_BYTES = 16 * MIB;

export type QueueContext = Basics & WithJournal;

export interface EntryCommons extends QueueContext {
  readonly memory: MemoryBudget;
  readonly storeTimes: Deadlines<Entry>;
}

/** The part of a lane that is in memory, and the account of what that costs. */
export class Entries {
  /** Of the entries that have no row yet. */
  unstoredCount = 0;
  unstoredBytes = 0;
  readonly #commons: EntryCommons;
  readonly #owner: EntryOwner;
  readonly #rows: LaneRows;
  readonly #byId = new StreamMap<Entry>();
  /** The highest seq of each ordered stream with a successor that has had to wait in the store. */
  readonly #storedBehind = new BoundedMap<number>(REMEMBERED_STREAMS_BYTES);

  constructor(commons: EntryCommons, owner: EntryOwner, rows: LaneRows) {
    this.#commons = commons;
    this.#owner = owner;
    this.#rows = rows;
  }

  get size(): number {
    return this.#byId.size;
  }

  of({ route, seq }: Tuple): Entry | undefined {
    return this.#byId.get(route.streamKey, seq);
  }

  withId(id: string): Entry | undefined {
    const { streamKey, seq } = splitTupleId(id);
    return this.#byId.get(streamKey, seq);
  }

  values(): Iterable<Entry> {
    return this.#byId.values();
  }

  add(tuple: Tuple, expiresAtMs: number, rank: number, note: Uint8Array): Entry {
    const isRestored = this.#commons.journal.time.isBeforeRestore(expiresAtMs - tuple.leaseMs);
    const entry = new Entry(this.#owner, tuple, expiresAtMs, rank, isRestored ? mergeNotes(note, RESTORED) : note);
    this.#byId.set(entry.route.streamKey, entry.seq, entry);
    this.#commons.memory.hold(tuple);
    this.unstoredCount++;
    this.unstoredBytes += entry.size;
    return entry;
  }

  /** Replaces an entry by a later revision of its tuple, which takes over its place and its debts. */
  revise(entry: Entry, tuple: Tuple, expiresAtMs: number): Entry {
    this.drop(entry);
    const { upstream, hasRow, copies, isStarted } = entry;
    return Object.assign(this.add(tuple, expiresAtMs, entry.rank, entry.note), { upstream, hasRow, copies, isStarted });
  }

  storeUnlessTaken(entry: Entry, rttMs: number, isLocal: boolean): void {
    const patienceMs = (isLocal ? PATIENCE_MS : LINK_PATIENCE_MS) + PATIENT_ROUND_TRIPS * rttMs;
    this.#commons.storeTimes.set(entry, this.#commons.clock.now() + patienceMs);
  }

  /** The entry for a row that was read back, which may be in memory already. */
  recover(row: TupleRow): Entry {
    const known = this.withId(row.id);
    if (known !== undefined) known.hasRow = true;
    if (known !== undefined && (known.revision >= row.revision || known.state !== 'waiting')) return known;
    // A stale copy must not take the place of the stored withdrawal or correction.
    known?.answer(Outcome.STORED);
    if (known !== undefined) this.drop(known);
    const { time } = this.#commons.journal;
    const [tuple, expiresAtMs] = [new Tuple(row.tuple), time.fromStoreTime(row.expiresAt)];
    const note = time.isAgeUnknown(expiresAtMs - tuple.leaseMs) ? mergeNotes(row.note, AGE_UNKNOWN) : row.note;
    const entry = this.add(tuple, expiresAtMs, row.rank, note);
    this.markStored(entry);
    return entry;
  }

  markStored(entry: Entry): void {
    if (!entry.isStored) this.#uncount(entry);
    entry.isStored = entry.hasRow = true;
    const { route, seq, tuple } = entry;
    if (!route.isOrdered) return;
    this.#noteStoredBehind(route.streamKey, seq - 1);
    for (const predecessor of tuple?.after ?? []) {
      if (predecessor.stream !== undefined)
        this.#noteStoredBehind(streamKeyOfPredecessor(route, predecessor), predecessor.seq);
    }
  }

  /** Whether a tuple that its sender wrote later has been stored. */
  isOvertaken({ route, seq }: Pick<Tuple, 'route' | 'seq'>): boolean {
    return seq <= (this.#storedBehind.get(route.streamKey) ?? 0);
  }

  releaseBytes(entry: Entry): void {
    if (entry.tuple !== undefined) this.#commons.memory.release(entry.tuple);
    entry.tuple = undefined;
  }

  /** Removes the entry from memory. Its row, if it has one, stays. */
  drop(entry: Entry): void {
    if (entry.state === 'gone') return;
    entry.state = 'gone';
    this.#byId.delete(entry.route.streamKey, entry.seq);
    this.#commons.storeTimes.delete(entry);
    this.#rows.cancelPut(entry);
    if (!entry.isStored) this.#uncount(entry);
    this.releaseBytes(entry);
  }

  #noteStoredBehind(streamKey: string, seq: number): void {
    if (seq <= (this.#storedBehind.get(streamKey) ?? 0)) return;
    this.#storedBehind.set(streamKey, seq);
  }

  #uncount({ size }: Entry): void {
    this.unstoredCount--;
    this.unstoredBytes -= size;
  }
}
