import {
  type Batch,
  type ExpiredRow,
  EXPIRY_BYTES,
  type LaneKey,
  type LaneTotals,
  LETTER_TABLES,
  type Page,
  type PageLimits,
  type Position,
  type RecordChange,
  type StoredRecord,
  type TupleKey,
  type TupleRow,
} from '../../../mediator/store/store.js';
import { SortedList } from './sorted-list.js';

interface Entry extends TupleRow {
  /** Tells apart rows that expire together. */
  readonly serial: number;
}

interface Lane {
  readonly key: LaneKey;
  readonly byId: Map<string, Entry>;
  readonly inOrder: SortedList<Position, Entry>;
  bytes: number;
}

const nameOf = ({ mailbox, lane }: LaneKey): string => `${mailbox.length}:${mailbox}${lane}`;
const byPosition = (a: Position, b: Position): number => a.rank - b.rank || (a.id < b.id ? -1 : a.id > b.id ? 1 : 0);
const byUtf8 = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));
// Bytes are copied in and out, as by a real disk, so that nobody can change what is stored by accident.
const copy = (bytes: Uint8Array): Uint8Array => new Uint8Array(bytes);

function copyRow({ mailbox, lane, id, rank, revision, expiresAt, tuple, note }: TupleRow): TupleRow {
  return { mailbox, lane, id, rank, revision, expiresAt, tuple: copy(tuple), note: copy(note) };
}

export interface DiskWatcher {
  stored(row: TupleRow): void;
  expired(key: TupleKey): void;
}

/** What one store or state file has made durable. The methods are those of `Store`, without the waiting. */
export class Disk {
  watcher: DiskWatcher | undefined;
  readonly #lanes = new Map<string, Lane>();
  readonly #byExpiry = new SortedList<Entry, Entry>((a, b) => a.expiresAt - b.expiresAt || a.serial - b.serial);
  readonly #tables = new Map<string, Map<string, Uint8Array>>();
  readonly #foundExpired = new WeakSet<Entry>();
  #highestRank = 0;
  #written = 0;
  #tupleCount = 0;
  #bytes = 0;

  get tupleCount(): number {
    return this.#tupleCount;
  }

  /** Of tuples, and of the values of all records but dead letters. */
  get bytes(): number {
    return this.#bytes;
  }

  has(key: TupleKey): boolean {
    return this.#lanes.get(nameOf(key))?.byId.has(key.id) === true;
  }

  copy(): Disk {
    const puts = [...this.#byExpiry.after(undefined)];
    const records = [...this.#tables.keys()].flatMap((table) => this.records(table).map((one) => ({ table, ...one })));
    const disk = new Disk();
    disk.commit({ deletes: [], puts, records });
    disk.#highestRank = this.#highestRank;
    return disk;
  }

  commit({ deletes, puts, records }: Batch): LaneTotals[] {
    for (const key of deletes) this.#delete(key);
    for (const row of puts) this.#put(row);
    for (const { table, key, value } of records) {
      const values = this.#tables.get(table) ?? new Map<string, Uint8Array>();
      this.#tables.set(table, values);
      if (!LETTER_TABLES.includes(table)) this.#bytes += (value?.length ?? 0) - (values.get(key)?.length ?? 0);
      if (value === undefined) values.delete(key);
      else values.set(key, copy(value));
    }
    return this.#totals([...deletes, ...puts]);
  }

  /** Whether a batch needs more room than it frees. */
  wouldGrow({ puts, records }: Batch): boolean {
    const growth = ({ table, key, value }: RecordChange): number => {
      const present = this.#tables.get(table)?.get(key);
      return (
        (value === undefined ? 0 : key.length + value.length) -
        (present === undefined ? 0 : key.length + present.length)
      );
    };
    return puts.length > 0 || records.reduce((sum, record) => sum + growth(record), 0) > 0;
  }

  page(lane: LaneKey, after: Position | undefined, limits: PageLimits): Page {
    const rows: TupleRow[] = [];
    let bytes = 0;
    for (const entry of this.#lanes.get(nameOf(lane))?.inOrder.after(after) ?? []) {
      if (rows.length >= limits.count || (rows.length > 0 && bytes >= limits.bytes)) return { rows, last: false };
      rows.push(copyRow(entry));
      bytes += entry.tuple.length;
    }
    return { rows, last: true };
  }

  tuple(key: TupleKey): Uint8Array | undefined {
    const entry = this.#lanes.get(nameOf(key))?.byId.get(key.id);
    return entry && copy(entry.tuple);
  }

  expired(now: number, limit: number): ExpiredRow[] {
    const rows: ExpiredRow[] = [];
    let bytes = 0;
    for (const entry of this.#byExpiry.after(undefined)) {
      const { mailbox, lane, id, expiresAt, tuple } = entry;
      if (expiresAt > now || rows.length >= limit || bytes >= EXPIRY_BYTES) break;
      rows.push({ mailbox, lane, id, expiresAt, tuple: copy(tuple) });
      bytes += tuple.length;
      if (!this.#foundExpired.has(entry)) this.watcher?.expired(entry);
      this.#foundExpired.add(entry);
    }
    return rows;
  }

  survey(): { lanes: LaneTotals[]; highestRank: number } {
    const keys = [...this.#lanes.values()].map(({ key }) => key);
    keys.sort((a, b) => byUtf8(a.mailbox, b.mailbox) || byUtf8(a.lane, b.lane));
    return { lanes: this.#totals(keys), highestRank: this.#highestRank };
  }

  records(table: string): StoredRecord[] {
    return [...(this.#tables.get(table) ?? [])]
      .sort(([a], [b]) => byUtf8(a, b))
      .map(([key, value]) => ({ key, value: copy(value) }));
  }

  record(table: string, key: string): Uint8Array | undefined {
    const value = this.#tables.get(table)?.get(key);
    return value && copy(value);
  }

  #put(row: TupleRow): void {
    const name = nameOf(row);
    const present = this.#lanes.get(name)?.byId.get(row.id);
    if (present !== undefined && present.revision >= row.revision) return;
    if (present !== undefined) this.#delete(present);
    const lane = this.#lanes.get(name) ?? {
      key: { mailbox: row.mailbox, lane: row.lane },
      byId: new Map<string, Entry>(),
      inOrder: new SortedList<Position, Entry>(byPosition),
      bytes: 0,
    };
    this.#lanes.set(name, lane);
    const entry = { ...copyRow(row), serial: this.#written++ };
    lane.byId.set(entry.id, entry);
    lane.inOrder.add(entry);
    lane.bytes += entry.tuple.length;
    this.#byExpiry.add(entry);
    this.#highestRank = Math.max(this.#highestRank, entry.rank);
    this.#tupleCount++;
    this.#bytes += entry.tuple.length;
    this.watcher?.stored(row);
  }

  #delete(key: TupleKey): void {
    const name = nameOf(key);
    const lane = this.#lanes.get(name);
    const entry = lane?.byId.get(key.id);
    if (lane === undefined || entry === undefined) return;
    lane.byId.delete(entry.id);
    lane.inOrder.delete(entry);
    lane.bytes -= entry.tuple.length;
    this.#byExpiry.delete(entry);
    this.#tupleCount--;
    this.#bytes -= entry.tuple.length;
    if (lane.byId.size === 0) this.#lanes.delete(name);
  }

  #totals(keys: readonly LaneKey[]): LaneTotals[] {
    return [...new Map(keys.map((key) => [nameOf(key), key]))].map(([name, { mailbox, lane }]) => {
      const held = this.#lanes.get(name);
      return { mailbox, lane, count: held?.byId.size ?? 0, bytes: held?.bytes ?? 0 };
    });
  }
}
