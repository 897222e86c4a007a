import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Clock, Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { MarkSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { RecordJournal, StoredRecord } from '../../../shared/protocol/record-journal.js';
import { MARK_GRACE_MS } from '../../../shared/protocol/intake.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';

const TABLE = 'events';
/** Only an event whose receipt has not got back to its holders can come again, and those are recent. */
const KEPT_RUNS = 512;

interface Publisher extends Scheduled {
  readonly stream: string;
  readonly consumed: RangeSet;
}

/** The events that this and earlier processes have finished with, so that a restart does not run them again. */
export class ConsumedEvents {
  readonly #journal: RecordJournal;
  readonly #publishers = new Map<string, Publisher>();
  readonly #expiries: Deadlines<Publisher>;

  constructor(clock: Clock, journal: RecordJournal, stored: readonly StoredRecord[]) {
    this.#journal = journal;
    this.#expiries = new Deadlines(clock, ({ stream }) => {
      this.#publishers.delete(stream);
      journal.record(TABLE, stream, () => undefined);
    });
    for (const { key, value } of stored) {
      const { runs, expiresAt } = fromBinary(MarkSchema, value);
      this.#keep(this.#create(key, runs), journal.time.fromStoreTimeAtLatest(expiresAt));
    }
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
    this.#journal.record(TABLE, publisher.stream, () => {
      const mark = {
        runs: [...publisher.consumed.bounds],
        expiresAt: this.#journal.time.toStoreTime(publisher.dueAtMs),
      };
      return toBinary(MarkSchema, create(MarkSchema, mark));
    });
  }
}
