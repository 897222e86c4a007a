import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Clock, Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { SeqRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { RecordJournal, StoredRecord } from '../../../shared/protocol/record-journal.js';
import { MARK_GRACE_MS } from '../../../shared/protocol/intake.js';

interface Row extends Scheduled {
  readonly stream: string;
  seqAtOpening: number;
  seq: number;
}

/** The highest seq of each stream to have reached some point, kept for as long as any of its tuples may live. */
export class SeqTable {
  readonly #table: string;
  readonly #journal: RecordJournal;
  readonly #rows = new Map<string, Row>();
  readonly #expiries: Deadlines<Row>;

  constructor(table: string, clock: Clock, journal: RecordJournal, stored: readonly StoredRecord[]) {
    this.#table = table;
    this.#journal = journal;
    this.#expiries = new Deadlines(clock, ({ stream }) => {
      this.#rows.delete(stream);
      journal.record(table, stream, () => undefined);
    });
    for (const { key, value } of stored) {
      const { seq, expiresAt } = fromBinary(SeqRecordSchema, value);
      this.#create(key, seq);
      this.raise(key, seq, journal.time.fromStoreTimeAtLatest(expiresAt) - MARK_GRACE_MS);
    }
  }

  /** Where earlier processes left the stream, or 0. */
  atOpening(stream: string): number {
    return this.#rows.get(stream)?.seqAtOpening ?? 0;
  }

  /** Learns that some process got this far. Unless that was this one, it was an earlier one that the file missed. */
  inherit(stream: string, seq: number, expiresAtMs: number): void {
    const row = this.#rows.get(stream);
    if (!(seq > (row?.seq ?? 0))) return;
    (row ?? this.#create(stream, 0)).seqAtOpening = seq;
    this.raise(stream, seq, expiresAtMs);
  }

  raise(stream: string, seq: number, expiresAtMs: number): void {
    const row = this.#rows.get(stream) ?? this.#create(stream, 0);
    row.seq = Math.max(row.seq, seq);
    this.#expiries.set(row, Math.max(row.dueAtMs, expiresAtMs + MARK_GRACE_MS));
    this.#journal.record(this.#table, stream, () =>
      toBinary(
        SeqRecordSchema,
        create(SeqRecordSchema, { seq: row.seq, expiresAt: this.#journal.time.toStoreTime(row.dueAtMs) }),
      ),
    );
  }

  close(): void {
    this.#expiries.clear();
  }

  #create(stream: string, seq: number): Row {
    const row = { stream, seq, seqAtOpening: seq, dueAtMs: -Infinity, heapIndex: -1 };
    this.#rows.set(stream, row);
    return row;
  }
}
