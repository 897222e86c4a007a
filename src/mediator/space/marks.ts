import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { RangeSet } from '../../platform/range-set.js';
import { type Mark, MarkSchema } from '../../tuple/gen/pdu_pb.js';
import type { Context } from '../context.js';
import type { StoredRecord } from '../store/store.js';

export const MARKS_TABLE = 'marks';
/** Forgetting older runs only means that a stale copy travels on to the receiver, which knows better. */
const KEPT_RUNS = 32;

interface StreamMark {
  readonly consumed: RangeSet;
  expiresAtMs: number;
  isDirty: boolean;
  isStored: boolean;
}

/**
 * What a mailbox's owner is known to have consumed. A stored tuple names predecessors that may since have been consumed
 * and deleted; without these marks, a restarted receiver would wait for them until its own lease ran out.
 */
export class Marks {
  readonly #context: Context;
  readonly #mailbox: string;
  readonly #streams = new Map<string, StreamMark>();
  readonly #dirty = new Set<string>();

  constructor(context: Context, mailbox: string) {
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
    const { stream, runs, expiresAt } = fromBinary(MarkSchema, value);
    const expiresAtMs = this.#context.journal.time.fromStoreTimeAtLatest(expiresAt);
    this.#streams.set(stream, { consumed: new RangeSet(runs), expiresAtMs, isDirty: false, isStored: true });
  }

  has(streamKey: string, seq: number): boolean {
    return this.#streams.get(streamKey)?.consumed.has(seq) === true;
  }

  highestOf(streamKey: string): number {
    return this.#streams.get(streamKey)?.consumed.highest ?? 0;
  }

  add(streamKey: string, first: number, last: number, expiresAtMs: number): void {
    let mark = this.#streams.get(streamKey);
    if (mark === undefined) {
      mark = { consumed: new RangeSet(), expiresAtMs, isDirty: false, isStored: false };
      this.#streams.set(streamKey, mark);
    }
    mark.consumed.add(first, last);
    mark.consumed.keepHighest(KEPT_RUNS);
    if (expiresAtMs > mark.expiresAtMs) mark.expiresAtMs = expiresAtMs;
    if (!mark.isDirty) this.#dirty.add(streamKey);
    mark.isDirty = true;
  }

  /** Returns the streams of which the marks told something new. */
  merge(marks: readonly Mark[]): string[] {
    const latestMs = this.#context.clock.now() + 2 * this.#context.limits.leaseMs;
    return marks.flatMap(({ stream, runs, expiresAt }) => {
      const highest = this.highestOf(stream);
      const consumed = new RangeSet(runs);
      for (const [first, last] of consumed) this.add(stream, first, last, Math.min(expiresAt || 0, latestMs));
      return consumed.highest > highest ? stream : [];
    });
  }

  /** `translate` puts the expiries on the reader's clock. */
  export(translate: (localMs: number) => number, streams: Iterable<string> = this.#streams.keys()): Mark[] {
    return [...streams].flatMap((stream) => {
      const mark = this.#streams.get(stream);
      if (mark === undefined) return [];
      return create(MarkSchema, { stream, runs: [...mark.consumed.bounds], expiresAt: translate(mark.expiresAtMs) });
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

  #record(streamKey: string): void {
    const { journal } = this.#context;
    journal.record(MARKS_TABLE, `${this.#mailbox} ${streamKey}`, () => {
      const [mark] = this.export((localMs) => journal.time.toStoreTime(localMs), [streamKey]);
      return mark && toBinary(MarkSchema, mark);
    });
  }
}
