import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { DEFAULT_LEASE_MS } from '../../shared/base/limits.js';
import { RangeSet } from '../../shared/base/collections.js';
import { type Mark, MarkSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { Basics } from '../contracts.js';
import type { WithJournal } from '../store/journal.js';
import type { StoredRecord } from '../store/store.js';

export const MARKS_TABLE = 'marks';
/** Forgetting older runs only means that a stale copy travels on to the receiver, which knows better. */
const KEPT_RUNS = 32;

interface StreamMark {
  readonly consumed: RangeSet;
  /** The highest seq that the owner has said so of. */
  started: number;
  unhandled: number;
  expiresAtMs: number;
  isDirty: boolean;
  isStored: boolean;
}

/**
 * What a mailbox's owner is known to have consumed. A stored tuple names predecessors that may since have been consumed
 * and deleted; without these marks, a restarted receiver would wait for them until its own lease ran out. What it has
 * started is kept too, for a receiver whose state file is put back from an older copy.
 */
export class StreamMarks {
  readonly #context: Pick<Basics, 'clock' | 'limits'> & WithJournal;
  readonly #mailbox: string;
  readonly #streams = new Map<string, StreamMark>();
  readonly #dirty = new Set<string>();

  constructor(context: Pick<Basics, 'clock' | 'limits'> & WithJournal, mailbox: string) {
    this.#context = context;
    this.#mailbox = mailbox;
  }

  static mailboxOf({ key }: StoredRecord): string {
    return key.slice(0, key.indexOf(' '));
  }

  get isEmpty(): boolean {
    return this.#streams.size === 0;
  }

  get streamKeys(): Iterable<string> {
    return this.#streams.keys();
  }

  restore({ value }: StoredRecord): void {
    const { stream, runs, started, unhandled, expiresAt } = fromBinary(MarkSchema, value);
    const expiresAtMs = this.#context.journal.time.fromStoreTimeAtLatest(expiresAt);
    this.#streams.set(stream, {
      consumed: new RangeSet(runs),
      started,
      unhandled,
      expiresAtMs,
      isDirty: false,
      isStored: true,
    });
  }

  has(streamKey: string, seq: number): boolean {
    return this.#streams.get(streamKey)?.consumed.has(seq) === true;
  }

  /** Every tuple up to this one has had its turn. */
  highestOf(streamKey: string): number {
    const mark = this.#streams.get(streamKey);
    return mark === undefined ? 0 : Math.max(mark.consumed.highest, mark.unhandled);
  }

  add(streamKey: string, first: number, last: number, expiresAtMs: number): void {
    const { consumed } = this.#touch(streamKey, expiresAtMs);
    consumed.add(first, last);
    consumed.keepHighest(KEPT_RUNS);
  }

  /** Returns whether that is news. */
  raise(streamKey: string, what: 'started' | 'unhandled', seq: number, expiresAtMs: number): boolean {
    if (!Number.isSafeInteger(seq) || seq <= (this.#streams.get(streamKey)?.[what] ?? 0)) return false;
    this.#touch(streamKey, expiresAtMs)[what] = seq;
    return true;
  }

  /** Returns the streams of which the marks told something new. */
  merge(marks: readonly Mark[]): string[] {
    const { clock, limits } = this.#context;
    const latestMs = clock.now() + 2 * Math.max(limits.leaseMs, DEFAULT_LEASE_MS);
    return marks.flatMap(({ stream, runs, started, unhandled, expiresAt }) => {
      const [highest, expiresAtMs] = [this.highestOf(stream), Math.min(expiresAt || 0, latestMs)];
      for (const [first, last] of new RangeSet(runs)) this.add(stream, first, last, expiresAtMs);
      this.raise(stream, 'unhandled', unhandled, expiresAtMs);
      return this.raise(stream, 'started', started, expiresAtMs) || this.highestOf(stream) > highest ? stream : [];
    });
  }

  /** `translate` puts the expiries on the reader's clock. */
  export(translate: (localMs: number) => number, streams: Iterable<string> = this.#streams.keys()): Mark[] {
    return [...streams].flatMap((stream) => {
      const mark = this.#streams.get(stream);
      if (mark === undefined) return [];
      const { consumed, started, unhandled, expiresAtMs } = mark;
      const runs = [...consumed.bounds];
      return create(MarkSchema, { stream, runs, started, unhandled, expiresAt: translate(expiresAtMs) });
    });
  }

  /** Marks change with every call, so they are written only beside rows: a healthy call costs no disk write. */
  persist(): void {
    for (const streamKey of this.#dirty) {
      const mark = this.#streams.get(streamKey);
      if (mark === undefined) continue;
      [mark.isDirty, mark.isStored] = [false, true];
      this.#record(streamKey);
    }
    this.#dirty.clear();
  }

  expire(nowMs: number): void {
    for (const [streamKey, { expiresAtMs, isStored }] of this.#streams) {
      if (expiresAtMs > nowMs) continue;
      this.#streams.delete(streamKey);
      this.#dirty.delete(streamKey);
      if (isStored) this.#record(streamKey);
    }
  }

  #touch(streamKey: string, expiresAtMs: number): StreamMark {
    let mark = this.#streams.get(streamKey);
    if (mark === undefined) {
      mark = { consumed: new RangeSet(), started: 0, unhandled: 0, expiresAtMs, isDirty: false, isStored: false };
      this.#streams.set(streamKey, mark);
    }
    if (expiresAtMs > mark.expiresAtMs) mark.expiresAtMs = expiresAtMs;
    if (!mark.isDirty) this.#dirty.add(streamKey);
    mark.isDirty = true;
    return mark;
  }

  #record(streamKey: string): void {
    const { journal } = this.#context;
    journal.record(MARKS_TABLE, `${this.#mailbox} ${streamKey}`, () => {
      const [mark] = this.export((localMs) => journal.time.toStoreTime(localMs), [streamKey]);
      return mark && toBinary(MarkSchema, mark);
    });
  }
}
