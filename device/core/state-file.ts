import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Clock, Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { ConsumedEvents } from '../../shared/protocol/consumed-events.js';
import {
  OutgoingRecordSchema,
  type OwnerRecord,
  OwnerRecordSchema,
  SeqRecordSchema,
} from '../../shared/protocol/gen/records_pb.js';
import { MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import {
  openStoreClock,
  RecordJournal,
  type RecordStore,
  type StoredRecord,
} from '../../shared/protocol/record-journal.js';
import { encodeTuple, Tuple, type TupleFields } from '../../shared/protocol/tuple.js';

const TABLES = [
  'owner',
  'outbox',
  'stored',
  'streams',
  'started',
  'events',
  'calls',
  'files',
  'revocations',
  'mediators',
  'programs',
  'credentials',
  'letters',
  'retained',
  'broadcasts',
] as const;
/** Outbox keys are numbers of this many digits, so that the table reads back in the order written. */
const KEY_DIGITS = 16;
/** How long past its deadline a call's failure waits to be on record. A slow disk must not hold it longer. */
const COMMIT_GRACE_MS = 25;

export type Table = (typeof TABLES)[number];

/** A tuple in the outbox, as the file knows it. */
export interface Savable extends TupleFields {
  readonly expiresAtMs: number;
  readonly isEvicted: boolean;
  savedAs: string | undefined;
}

export interface Sent {
  readonly tuple: Tuple;
  readonly expiresAtMs: number;
}

export interface SavedTuple extends Sent {
  readonly savedAs: string;
  readonly isEvicted: boolean;
}

/** What a device keeps across restarts: its outbox, how far it got in each stream, and the calls that have keys. */
export class StateFile {
  readonly journal: RecordJournal;
  /** The seq up to which each of the device's own streams is stored by a mediator. */
  readonly stored: SeqTable;
  /** The last seq in each incoming stream whose handler may have started. */
  readonly started: SeqTable;
  readonly events: ConsumedEvents;
  readonly #clock: Clock;
  readonly #store: RecordStore;
  readonly #loaded: Map<Table, readonly StoredRecord[]>;
  readonly #owner: OwnerRecord;
  #lastKey = 0;

  /** Closes the store if it cannot be used. */
  static async open(store: RecordStore, clock: Clock, device: string): Promise<StateFile> {
    try {
      const loaded = new Map<Table, readonly StoredRecord[]>();
      for (const table of TABLES) loaded.set(table, await store.records(table));
      const [stored] = loaded.get('owner') ?? [];
      const owner =
        stored === undefined ? create(OwnerRecordSchema, { device }) : fromBinary(OwnerRecordSchema, stored.value);
      if (owner.device !== device) {
        throw new EsperantoError(
          'failed_precondition',
          `The state file belongs to ${owner.device}, not ${device}. Give each device a file of its own.`,
        );
      }
      const journal = new RecordJournal(clock, await openStoreClock(store, clock), () => ({
        commit: (records) => store.commit(records),
      }));
      return new StateFile(store, clock, journal, loaded, owner);
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  private constructor(
    store: RecordStore,
    clock: Clock,
    journal: RecordJournal,
    loaded: Map<Table, readonly StoredRecord[]>,
    owner: OwnerRecord,
  ) {
    this.journal = journal;
    this.#clock = clock;
    this.#store = store;
    this.#loaded = loaded;
    this.#owner = owner;
    this.stored = new SeqTable('stored', clock, journal, this.load('stored'));
    this.started = new SeqTable('started', clock, journal, this.load('started'));
    this.events = new ConsumedEvents(clock, journal, 'events', this.load('events'));
    this.#saveOwner();
  }

  get lost(): RecordStore['lost'] {
    return this.#store.lost;
  }

  /** What tells this file from the device's others. It is named after the first process to ask. */
  nameFor(process: string): string {
    if (this.#owner.name === '') {
      this.#owner.name = process;
      this.#saveOwner();
    }
    return this.#owner.name;
  }

  /** Calls back after the next commit, or else, a moment after `deadlineMs`, with false. */
  afterCommitOrBy(deadlineMs: number, callback: (isCommitted: boolean) => void): void {
    let isTold = false;
    const tell = (isCommitted: boolean): void => {
      timer.cancel();
      if (!isTold) callback(isCommitted);
      isTold = true;
    };
    const timer = this.#clock.after(Math.max(0, deadlineMs - this.#clock.now()) + COMMIT_GRACE_MS, () => tell(false));
    this.journal.afterAttempt(() => tell(this.journal.failure === undefined));
  }

  /** A table as it was at opening. Each can be had once, so that it does not stay in memory. */
  load(table: Table): readonly StoredRecord[] {
    const records = this.#loaded.get(table) ?? [];
    this.#loaded.delete(table);
    return records;
  }

  loadOutbox(): SavedTuple[] {
    this.#lastKey = Math.max(0, this.#owner.unsentFrom - 1);
    return this.load('outbox').map(({ key, value }) => {
      const { tuple, expiresAt, evicted } = fromBinary(OutgoingRecordSchema, value);
      this.#lastKey = Math.max(this.#lastKey, Number(key));
      return {
        savedAs: key,
        tuple: new Tuple(tuple),
        expiresAtMs: this.journal.time.fromStoreTime(expiresAt),
        isEvicted: evicted,
      };
    });
  }

  /** Writes the tuple as it is at the next commit. */
  save(tuple: Savable): void {
    const { time } = this.journal;
    tuple.savedAs ??= `${++this.#lastKey}`.padStart(KEY_DIGITS, '0');
    this.journal.record('outbox', tuple.savedAs, () => {
      const record = {
        tuple: encodeTuple(tuple),
        expiresAt: time.toStoreTime(tuple.expiresAtMs),
        evicted: tuple.isEvicted,
      };
      return toBinary(OutgoingRecordSchema, create(OutgoingRecordSchema, record));
    });
  }

  /** Whether the tuple is known never to have been sent. */
  isUnsent(savedAs: string): boolean {
    return this.#owner.unsentFrom > 0 && Number(savedAs) >= this.#owner.unsentFrom;
  }

  /** Notes that no tuple saved from now on is sent, or that any may be. Returns whether that is a change. */
  noteOffline(isOffline: boolean): boolean {
    if (isOffline === this.#owner.unsentFrom > 0) return false;
    this.#owner.unsentFrom = isOffline ? this.#lastKey + 1 : 0;
    this.#saveOwner();
    return true;
  }

  forget({ savedAs }: Savable): void {
    if (savedAs !== undefined) this.journal.record('outbox', savedAs, () => undefined);
  }

  /**
   * Given until when the mediator says that an earlier process may have started tuples, returns until when one may have
   * done so without this file's knowing. For the rest, `started` is exact.
   */
  welcomed(process: string, earlierProcess: string, untilMs: number): number {
    const [owner, { time }] = [this.#owner, this.journal];
    const isUnbroken = owner.process !== '' && (earlierProcess === '' || earlierProcess === owner.process);
    const recordedMs = time.fromStoreTime(owner.unrecordedUntil ?? -Infinity);
    const unrecordedMs = isUnbroken ? recordedMs : Math.max(recordedMs, untilMs);
    owner.process = process;
    owner.unrecordedUntil = unrecordedMs === -Infinity ? undefined : time.toStoreTime(unrecordedMs);
    this.#saveOwner();
    return unrecordedMs;
  }

  async close(): Promise<void> {
    for (const table of [this.stored, this.started, this.events]) table.close();
    await this.journal.close();
    await this.#store.close();
  }

  #saveOwner(): void {
    this.journal.record('owner', 'self', () => toBinary(OwnerRecordSchema, this.#owner));
  }
}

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
