import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Clock, Deadlines, type Scheduled } from '../base/clock.js';
import { RangeSet } from '../base/collections.js';
import { MarkSchema } from './gen/pdu_pb.js';
import { MARK_GRACE_MS } from './intake.js';
import type { RecordJournal, StoredRecord } from './record-journal.js';
import type { Tuple } from './tuple.js';

/** Only an event whose receipt has not got back to its holders can come again, and those are recent. */
const KEPT_RUNS = 512;

type Journal = Pick<RecordJournal, 'record' | 'time'>;

interface Publisher extends Scheduled {
  readonly stream: string;
  readonly consumed: RangeSet;
}

/** The events that a durable receiver has finished with, so that a restart does not run them again. */
export class ConsumedEvents {
  readonly #journal: Journal;
  readonly #table: string;
  readonly #publishers = new Map<string, Publisher>();
  readonly #expiries: Deadlines<Publisher>;

  constructor(clock: Clock, journal: Journal, table: string, stored: readonly StoredRecord[]) {
    this.#journal = journal;
    this.#table = table;
    this.#expiries = new Deadlines(clock, ({ stream }) => {
      this.#publishers.delete(stream);
      journal.record(table, stream, () => undefined);
    });
    for (const { key, value } of stored) {
      const { runs, expiresAt } = fromBinary(MarkSchema, value);
      this.#keep(this.#create(key, runs), journal.time.fromStoreTimeAtLatest(expiresAt));
    }
  }

  get size(): number {
    return this.#publishers.size;
  }

  /** Whether a later event of its publisher is among them. */
  isOvertaken({ route, seq }: Tuple): boolean {
    return seq < (this.#publishers.get(route.streamKey)?.consumed.highest ?? 0);
  }

  has({ route, seq }: Tuple): boolean {
    return this.#publishers.get(route.streamKey)?.consumed.has(seq) === true;
  }

  add({ route, seq }: Tuple, expiresAtMs: number): void {
    const publisher = this.#publishers.get(route.streamKey) ?? this.#create(route.streamKey, []);
    publisher.consumed.add(seq);
    publisher.consumed.keepHighest(KEPT_RUNS);
    this.#keep(publisher, expiresAtMs + MARK_GRACE_MS);
  }

  close(): void {
    this.#expiries.clear();
  }

  #create(stream: string, runs: readonly number[]): Publisher {
    const publisher = { stream, consumed: new RangeSet(runs), dueAtMs: -Infinity, heapIndex: -1 };
    this.#publishers.set(stream, publisher);
    return publisher;
  }

  #keep(publisher: Publisher, untilMs: number): void {
    this.#expiries.set(publisher, Math.max(publisher.dueAtMs, untilMs));
    this.#journal.record(this.#table, publisher.stream, () => {
      const mark = {
        runs: [...publisher.consumed.bounds],
        expiresAt: this.#journal.time.toStoreTime(publisher.dueAtMs),
      };
      return toBinary(MarkSchema, create(MarkSchema, mark));
    });
  }
}
