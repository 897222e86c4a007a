import { z } from 'zod';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { CREATE_RECORDS, openSqliteState } from '../../device/node/sqlite-state.js';
import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { APPLICATION_IDS, type FileFormat } from '../../shared/node/sqlite.js';
import { openStoreClock, RecordJournal, type RecordStore } from '../../shared/protocol/record-journal.js';
import { readParams, writeParams } from '../../shared/protocol/values/params.js';

// What the correlator stores. Each record is encoded as a tuple's parameters are, so values keep their types.

const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);
/** Times are whole milliseconds on the state's own timeline. `chain` lists the rules that led to an event. */
const event = { id: z.string(), time: z.number(), chain: z.array(z.string()) };
const kept = { rule: z.string(), join: z.string() };

const TABLES = {
  owner: z.object({ id: z.string() }),
  /** `since` is when the subscription began to bring all of the rule's events. */
  rules: z.object({ name: z.string(), fingerprint: z.string(), since: z.number() }),
  /** All events up to `caughtUp` have arrived, but for the `gaps`, and the rules have got as far as `judged`. */
  progress: z.object({ caughtUp: z.number(), judged: z.number(), gaps: z.array(z.tuple([z.number(), z.number()])) }),
  /** How far the state's timeline is ahead of the store's, which leaves out a stop that the wall clock cannot measure. */
  skipped: z.object({ ms: z.number() }),
  ids: z.object({ id: z.string() }),
  held: z.object({ ...event, attributes: bytes }),
  kept: z.discriminatedUnion('kind', [
    // An event of a partial match, with what each step would copy from it.
    z.object({ kind: z.literal('sighting'), ...kept, ...event, steps: z.number(), copies: z.array(bytes) }),
    // A match whose steps are complete, until its window ends. `id` is that of its summary.
    z.object({ kind: z.literal('wait'), ...kept, ...event, copies: z.array(bytes), isUnsure: z.boolean() }),
    // The latest event that was to be absent, for the sake of earlier ones that arrive after it.
    z.object({ kind: z.literal('veto'), ...kept, time: z.number() }),
  ]),
  summaries: z.object({
    ...event,
    rule: z.string(),
    attributes: bytes,
    leaseMs: z.number().optional(),
    isUnsure: z.boolean(),
  }),
};

type Table = keyof typeof TABLES;
export type Row<Name extends Table> = z.output<(typeof TABLES)[Name]>;
export type Stored<Name extends Table> = { readonly key: string; readonly row: Row<Name> };

export function encodeParams(params: Readonly<Record<string, unknown>>): Uint8Array {
  // A copy, so that a record which is kept for days does not keep the writer's whole buffer.
  return new Uint8Array(encodeBody((writer) => writeParams(writer, params)));
}

/** About how much memory an event takes, given the values that are kept of it. */
export function sizeOf({ chain }: Pick<Row<'held'>, 'chain'>, ...values: readonly Uint8Array[]): number {
  return [...chain, ...values].reduce((sum, { length }) => sum + length, 0);
}

/** The changes made in one turn of the event loop are committed together or not at all. */
export class State {
  readonly journal: RecordJournal;
  readonly #store: RecordStore;
  readonly #clock: Clock;
  #lastKey = 0;
  #skippedMs = 0;

  private constructor(store: RecordStore, clock: Clock, journal: RecordJournal) {
    this.#store = store;
    this.#clock = clock;
    this.journal = journal;
  }

  /** `onFailure` hears of each commit that fails. Its changes are kept, and tried again. */
  static async open(store: RecordStore, clock: Clock, onFailure: (error: EsperantoError) => void): Promise<State> {
    const attempt = { commit: store.commit.bind(store), failed: onFailure };
    const state = new State(store, clock, new RecordJournal(clock, await openStoreClock(store, clock), () => attempt));
    state.#skippedMs = (await state.read('skipped'))[0]?.row.ms ?? 0;
    return state;
  }

  /** Follows the monotonic clock, and the wall clock across a restart. */
  now(): number {
    return Math.round(this.journal.time.toStoreTime(this.#clock.now())) + this.#skippedMs;
  }

  /** Whether there has been a stop of unknown length since `time`, which so far counts as none. */
  hasSlippedSince(time: number): boolean {
    const storeClock = this.journal.time;
    return storeClock.isAgeUnknown(storeClock.fromStoreTime(time - this.#skippedMs));
  }

  /** Adds time that is known to have passed, though no clock here saw it. */
  skip(ms: number): void {
    this.#skippedMs += ms;
    this.put('skipped', 'skipped', { ms: this.#skippedMs });
  }

  /** A table's rows, oldest first. Read a table before adding to it. */
  async read<Name extends Table>(table: Name): Promise<Stored<Name>[]> {
    const schemas: { [Each in Table]: z.ZodType<Row<Each>> } = TABLES;
    return (await this.#store.records(table)).map(({ key, value }) => {
      const { data: row } = schemas[table].safeParse(readParams(value));
      if (row === undefined)
        throw new EsperantoError('data_loss', 'The state file is damaged. Restore it from a backup, or move it away.');
      if (/^\d{16}$/.test(key)) this.#lastKey = Math.max(this.#lastKey, Number(key));
      return { key, row };
    });
  }

  add<Name extends Table>(table: Name, row: Row<Name>): Stored<Name> {
    return this.put(table, String(++this.#lastKey).padStart(16, '0'), row);
  }

  put<Name extends Table>(table: Name, key: string, row: Row<Name>): Stored<Name> {
    this.journal.record(table, key, () => encodeParams(row));
    return { key, row };
  }

  delete(table: Table, key: string): void {
    this.journal.record(table, key, () => undefined);
  }

  /** Resolves once every change so far would survive a power cut. */
  committed(): Promise<void> {
    return new Promise((resolve) => this.journal.afterCommit(resolve));
  }

  async close(): Promise<void> {
    await this.journal.close();
    await this.#store.close();
  }
}

const FORMAT: FileFormat = {
  what: "a correlator's state file",
  applicationId: APPLICATION_IDS.correlator,
  whenInUse: 'Stop the other correlator, or give this one a --state file of its own.',
  migrations: [CREATE_RECORDS],
};

export function openStateFile(path: string): RecordStore {
  return openSqliteState(path, FORMAT);
}
