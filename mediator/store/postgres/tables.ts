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
  type StoredRecord,
  type TupleKey,
  type TupleRow,
} from '../store.js';
import type { Session } from './session.js';

const BYTEA = 17;
const ARRAY_HEADER_BYTES = 20;

/** The fencing token. A commit is refused unless the domain's lease still says the same. */
export interface Token {
  readonly domain: number;
  readonly term: number;
  readonly holder: string;
}

const COMMIT = {
  name: 'commit',
  text: `SELECT lane_count AS count, lane_bytes AS bytes
         FROM esperanto.commit_batch(${Array.from({ length: 18 }, (_, index) => `$${index + 1}`).join()})`,
};
const PAGE = {
  name: 'page',
  text: `SELECT id, rank, revision, expires_at AS "expiresAt", note, tuple, is_last AS "isLast" FROM (
           SELECT *, sum(length(tuple)) OVER ranked - length(tuple) AS bytes_before,
                  lead(rank) OVER ranked IS NULL AS is_last
           FROM esperanto.tuples
           WHERE lane = (SELECT number FROM esperanto.lanes WHERE domain = $1 AND mailbox = $2 AND lane = $3)
             AND rank >= 0 AND (rank, id) > ($4, $5)
           WINDOW ranked AS (ORDER BY rank, id ROWS UNBOUNDED PRECEDING) ORDER BY rank, id LIMIT $6
         ) AS following WHERE bytes_before < $7`,
};
const DUE = {
  name: 'due',
  text: `SELECT mailbox, lanes.lane, id, expires_at AS "expiresAt", tuple FROM (
           SELECT lane, id, expires_at, tuple,
                  sum(length(tuple)) OVER (ORDER BY expires_at ROWS UNBOUNDED PRECEDING) - length(tuple) AS bytes_before
           FROM esperanto.tuples WHERE domain = $1 AND expires_at <= $2 ORDER BY expires_at LIMIT $3
         ) AS due JOIN esperanto.lanes ON lanes.number = due.lane WHERE bytes_before < $4 ORDER BY expires_at`,
};

type InBytes<Row, Names extends keyof Row> = Omit<Row, Names> & Record<Names, Buffer>;

interface PageRow {
  readonly id: Buffer;
  readonly rank: number;
  readonly revision: number;
  readonly expiresAt: number;
  readonly note: Buffer;
  readonly tuple: Buffer;
  readonly isLast: boolean;
}

const whole = (limit: number): number => Math.min(Math.ceil(limit), Number.MAX_SAFE_INTEGER);

/** One domain's operations in SQL. Each is one statement, and so one round trip. */
export class PostgresTables {
  readonly session: Session;
  readonly #token: Token;

  constructor(session: Session, token: Token) {
    this.session = session;
    this.#token = token;
  }

  /** Commits are numbered from 1. Sending the latest again changes nothing, and gives the same totals. */
  async commit(number: number, { lanes, values }: PackedBatch): Promise<LaneTotals[]> {
    const { domain, term, holder } = this.#token;
    const rows = await this.session.rows<Omit<LaneTotals, keyof LaneKey>>(COMMIT, [
      ...[domain, term, holder, number],
      ...values,
    ]);
    return lanes.map((lane, index) => ({ ...lane, count: 0, bytes: 0, ...rows[index] }));
  }

  async page({ mailbox, lane }: LaneKey, after: Position | undefined, { count, bytes }: PageLimits): Promise<Page> {
    const found = await this.session.rows<PageRow>(PAGE, [
      ...[this.#token.domain, Buffer.from(mailbox), Buffer.from(lane)],
      ...[after?.rank ?? -1, Buffer.from(after?.id ?? ''), whole(Math.max(1, count)), whole(Math.max(1, bytes))],
    ]);
    const rows = found.slice(0, count).map(({ id, rank, revision, expiresAt, tuple, note }) => {
      return { mailbox, lane, id: id.toString(), rank, revision, expiresAt, tuple, note };
    });
    return { rows, last: rows.length === found.length && (found.at(-1)?.isLast ?? true) };
  }

  async tuple({ mailbox, lane, id }: TupleKey): Promise<Uint8Array | undefined> {
    const [row] = await this.session.rows<{ tuple: Buffer }>(
      `SELECT tuple FROM esperanto.tuples
       WHERE lane = (SELECT number FROM esperanto.lanes WHERE domain = $1 AND mailbox = $2 AND lane = $3) AND id = $4`,
      [this.#token.domain, Buffer.from(mailbox), Buffer.from(lane), Buffer.from(id)],
    );
    return row?.tuple;
  }

  async expired(now: number, limit: number): Promise<ExpiredRow[]> {
    const values = [this.#token.domain, now, whole(limit), EXPIRY_BYTES];
    const rows = await this.session.rows<InBytes<ExpiredRow, keyof TupleKey>>(DUE, values);
    return rows.map((row) => ({ ...row, mailbox: String(row.mailbox), lane: String(row.lane), id: String(row.id) }));
  }

  async survey(): Promise<{ lanes: LaneTotals[]; highestRank: number }> {
    const lanes = await this.session.rows<InBytes<LaneTotals, keyof LaneKey>>(
      'SELECT mailbox, lane, count, bytes FROM esperanto.lanes WHERE domain = $1 ORDER BY mailbox, lane',
      [this.#token.domain],
    );
    const [marks] = await this.session.rows<{ rank: number }>(
      'SELECT highest_rank AS rank FROM esperanto.domains WHERE number = $1',
      [this.#token.domain],
    );
    return {
      lanes: lanes.map((totals) => ({ ...totals, mailbox: String(totals.mailbox), lane: String(totals.lane) })),
      highestRank: marks?.rank ?? 0,
    };
  }

  /** Of tuples, and of all records but dead letters. The tables' files would not do: other domains share them, and they keep dead rows. */
  async bytes(): Promise<number> {
    const [held] = await this.session.rows<{ bytes: number }>(
      `SELECT (SELECT coalesce(sum(bytes), 0) FROM esperanto.lanes WHERE domain = $1) +
              (SELECT coalesce(sum(length(key) + length(value)), 0) FROM esperanto.records
               WHERE domain = $1 AND "table" <> ALL ($2)) AS bytes`,
      [this.#token.domain, byteaArray(LETTER_TABLES)],
    );
    return held?.bytes ?? 0;
  }

  async records(table: string): Promise<StoredRecord[]> {
    const rows = await this.session.rows<InBytes<StoredRecord, 'key'>>(
      'SELECT key, value FROM esperanto.records WHERE domain = $1 AND "table" = $2 ORDER BY key',
      [this.#token.domain, Buffer.from(table)],
    );
    return rows.map(({ key, value }) => ({ key: String(key), value }));
  }

  async record(table: string, key: string): Promise<Uint8Array | undefined> {
    const [record] = await this.session.rows<{ value: Buffer }>(
      'SELECT value FROM esperanto.records WHERE domain = $1 AND "table" = $2 AND key_hash = sha256($3)',
      [this.#token.domain, Buffer.from(table), Buffer.from(key)],
    );
    return record?.value;
  }
}

/** A batch as the arguments of `commit_batch`. It shares no memory with the rows, so it can be sent again. */
export interface PackedBatch {
  readonly lanes: readonly LaneKey[];
  readonly values: readonly unknown[];
  readonly bytes: number;
}

interface LaneChanges extends LaneKey {
  readonly deletes: TupleKey[];
  readonly puts: TupleRow[];
}

export function packBatch(batch: Batch): PackedBatch {
  const byLane = new Map<string, LaneChanges>();
  const changesOf = ({ mailbox, lane }: LaneKey): LaneChanges => {
    const key = `${mailbox.length} ${mailbox}${lane}`;
    const changes = byLane.get(key) ?? { mailbox, lane, deletes: [], puts: [] };
    byLane.set(key, changes);
    return changes;
  };
  for (const key of batch.deletes) changesOf(key).deletes.push(key);
  for (const row of batch.puts) changesOf(row).puts.push(row);

  const lanes = [...byLane.values()];
  const puts = lanes.flatMap((changes) => changes.puts);
  let [deleteEnd, putEnd] = [0, 0];
  const values = [
    byteaArray(lanes.map(({ mailbox }) => mailbox)),
    byteaArray(lanes.map(({ lane }) => lane)),
    numberArray(lanes.map((changes) => (deleteEnd += changes.deletes.length))),
    numberArray(lanes.map((changes) => (putEnd += changes.puts.length))),
    byteaArray(lanes.flatMap(({ deletes }) => deletes.map(({ id }) => id))),
    byteaArray(puts.map(({ id }) => id)),
    numberArray(puts.map(({ rank }) => rank)),
    numberArray(puts.map(({ revision }) => revision)),
    numberArray(puts.map(({ expiresAt }) => expiresAt)),
    byteaArray(puts.map(({ note }) => note)),
    byteaArray(puts.map(({ tuple }) => tuple)),
    byteaArray(batch.records.map(({ table }) => table)),
    byteaArray(batch.records.map(({ key }) => key)),
    byteaArray(batch.records.map(({ value }) => value)),
  ];
  return {
    lanes: lanes.map(({ mailbox, lane }) => ({ mailbox, lane })),
    values,
    bytes: values.reduce((sum, { length }) => sum + length, 0),
  };
}

function numberArray(numbers: readonly number[]): string {
  return `{${numbers.join()}}`;
}

/** In PostgreSQL's binary form. The client would send an array as one string of hexadecimal digits, twice the size. */
function byteaArray(items: readonly (string | Uint8Array | undefined)[]): Buffer {
  const size = items.reduce((sum, item) => sum + 4 + Buffer.byteLength(item ?? ''), ARRAY_HEADER_BYTES);
  const array = Buffer.allocUnsafe(size);
  const [dimensions, hasNull, firstIndex] = [1, Number(items.includes(undefined)), 1];
  let at = 0;
  for (const field of [dimensions, hasNull, BYTEA, items.length, firstIndex]) at = array.writeInt32BE(field, at);
  for (const item of items) {
    at = array.writeInt32BE(item === undefined ? -1 : Buffer.byteLength(item), at);
    if (typeof item === 'string') array.write(item, at);
    else if (item !== undefined) array.set(item, at);
    at += Buffer.byteLength(item ?? '');
  }
  return array;
}
