import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Alarm } from '../../shared/base/clock.js';
import { BoundedMap, RangeSet, StreamMap } from '../../shared/base/collections.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import { MIB } from '../../shared/base/limits.js';
import { type LetterRecord, LetterRecordSchema } from '../../shared/protocol/gen/letters_pb.js';
import type { Remark } from '../../shared/protocol/hop.js';
import { FILES_INTERFACE } from '../../shared/protocol/scheduler.js';
import { decodeRoute, type Route, Tuple, tupleId } from '../../shared/protocol/tuple.js';
import { DEAD_CAUSES, type DeadCause, PROGRESSES } from '../api-views.js';
import type { DeadLetterBox, Death, Progress } from '../contracts.js';
import type { Draft, Needs, RowWriter } from '../store/journal.js';
import { isDiskFull, LETTER_TUPLES_TABLE, LETTERS_TABLE } from '../store/store.js';
import { DeathReports } from './death-reports.js';

type Context = Needs<'clock' | 'log' | 'limits' | 'counts' | 'journal'>;

/** What a letter costs besides its tuple and its texts, roughly. */
const BARE_LETTER_BYTES = 200;
const LONGEST_REASON = 1_024;
const REASONS_BYTES = MIB;
const OVER = { bytes: 8 * MIB, streamBytes: 512, runs: 256 } as const;
const TIDYING_MS = { usual: 60_000, whileProvisional: 1_000 } as const;
/** Of a large group, so that a flood does not have to look for the largest with each new letter. */
const TRIMMED_SHARE = 1 / 1_000;
/** After a full disk has turned letters down, commits go without them for this long. */
const PAUSE_MS = 10_000;
/** On a full disk letters give way in steps, down to what would not make room for anything. */
const GIVING_WAY = { share: 1 / 8, leastStepBytes: MIB, keptBytes: 64 * 1024, restMs: 1_000 } as const;
/** The causes that say only that one copy did not run. Another still may. */
const CAUSES_OF_A_COPY: readonly string[] = ['expired', 'expired_at_sender', 'refused'] satisfies DeadCause[];

export interface Letter {
  readonly route: Route;
  readonly seq: number;
  /** Changed through `DeadLetters.update` alone. */
  readonly record: LetterRecord;
}

/** What a sender's credentials say, as far as the policy and revocations need it. */
export type Standing = Pick<LetterRecord, 'roles' | 'serial'>;

/** What other parts of the mediator know of a call. They are made later, and so are reached through functions. */
export interface Witnesses {
  standingOf(sender: string): Standing | undefined;
  /** Adds what is remembered of copies that were sent on, and then left to the store. */
  progressOf(known: Progress, mailbox: string, streamKey: string, seq: number): Progress;
  mayHaveConnectedSince(mailbox: string, atMs: number): boolean;
}

export interface LetterListener {
  /** It is new or says more than before, and is on disk unless that is full. */
  kept(letter: Letter): void;
}

/** The letters of one method, or the plain tuples for peers of one name or for shared spaces. Oldest first. */
interface Group {
  readonly letters: Set<Letter>;
  bytes: number;
}

/** Whether a tuple of this route is a call or write of an application. The parts of a file and of a take are not. */
export function canDie({ isOrdered, interface: name, method, from }: Route): boolean {
  return isOrdered && name !== FILES_INTERFACE && !method.startsWith('$') && !from.startsWith('service:');
}

/** Whether all that the letter says is that one copy of its call did not run. */
export function isOfOneCopy({ record }: Letter): boolean {
  return CAUSES_OF_A_COPY.includes(record.cause);
}

/**
 * The dead letters that this mediator holds. Their records are in memory, and their tuples only in the store. Each is
 * written with the next commit, and so with the removal of the tuple that it was.
 */
export class DeadLetters implements DeadLetterBox, RowWriter {
  /** Also counts the provisional ones. */
  size = 0;
  bytes = 0;
  readonly reports: DeathReports;
  listener: LetterListener | undefined;
  readonly #context: Context;
  readonly #witnesses: Witnesses;
  readonly #startedAtMs: number;
  readonly #byId = new StreamMap<Letter>();
  /** Oldest first, with the bytes that each is counted for. */
  readonly #all = new Map<Letter, number>();
  readonly #groups = new Map<string, Group>();
  /** Those whose call is still with its receiver, each with the question whether it is. */
  readonly #provisional = new Map<Letter, () => boolean>();
  readonly #retried = new Set<Letter>();
  /** By stream: calls that were cancelled, replaced or purged, of which a stale copy must not make a letter. */
  readonly #over = new BoundedMap<RangeSet>(OVER.bytes);
  /** A backlog dies of one cause, whose words are then held once. */
  readonly #reasons = new BoundedMap<string>(REASONS_BYTES);
  readonly #unsavedTuples = new Map<Letter, Uint8Array>();
  readonly #tidying: Alarm;
  #unsaved = new Set<Letter>();
  #unsavedBytes = 0;
  /** By id, with the tables to delete from. */
  #removed = new Map<string, readonly string[]>();
  #waiting: ((isSaved: boolean) => void)[] = [];
  #pausedUntilMs = -Infinity;
  /** Every refused tuple asks for room, and finding that there is none to give takes a look at all letters. */
  #exhaustedUntilMs = -Infinity;
  #isGivingWay = false;
  #isClosed = false;

  constructor(context: Context, witnesses: Witnesses) {
    this.#context = context;
    this.#witnesses = witnesses;
    this.#startedAtMs = context.clock.now();
    this.#tidying = new Alarm(context.clock, () => this.#tidy());
    this.reports = new DeathReports(context);
  }

  async restore(): Promise<void> {
    const stored = await this.#context.journal.store.records(LETTERS_TABLE);
    const records = stored.map(({ value }) => fromBinary(LetterRecordSchema, value));
    for (const record of records.sort((a, b) => a.keptAt - b.keptAt || a.seq - b.seq))
      this.#add(decodeRoute(record.route), record);
    this.#trim();
    this.#tidy();
  }

  /** Of those that no operator need look at: the retried and the provisional. */
  get settledCount(): number {
    return this.#retried.size + this.#provisional.size;
  }

  /** Oldest first. */
  *all(): Generator<Letter> {
    for (const letter of this.#all.keys()) if (!this.#provisional.has(letter)) yield letter;
  }

  find(streamKey: string, seq: number): Letter | undefined {
    const letter = this.#byId.get(streamKey, seq);
    return letter === undefined || this.#provisional.has(letter) ? undefined : letter;
  }

  has(letter: Letter): boolean {
    return this.#all.has(letter);
  }

  isOver(streamKey: string, seq: number): boolean {
    return this.#over.get(streamKey)?.has(seq) === true;
  }

  /** Undefined if its values were not at hand when it died, or are kept no longer. */
  async tupleOf(letter: Letter): Promise<Tuple | undefined> {
    if (letter.record.tupleBytes === 0) return undefined;
    const { store } = this.#context.journal;
    const bytes = this.#unsavedTuples.get(letter) ?? (await store.record(LETTER_TUPLES_TABLE, tupleId(letter)));
    return bytes && new Tuple(bytes);
  }

  keep(death: Death, whenSafe?: () => void): void {
    const isNew = this.find(death.route.streamKey, death.seq) === undefined;
    const letter = this.#take(death);
    if (letter === undefined) return whenSafe?.();
    this.#provisional.delete(letter);
    if (isNew) this.reports.died(letter);
    this.#trim();
    this.whenSaved(() => {
      if (this.has(letter)) this.listener?.kept(letter);
      whenSafe?.();
    });
  }

  keepProvisionally(death: Death, isStillOut: () => boolean): void {
    const isNew = this.#byId.get(death.route.streamKey, death.seq) === undefined;
    const letter = this.#take(death);
    if (letter === undefined || !isNew) return;
    this.#provisional.set(letter, isStillOut);
    this.#tidying.ringBy(this.#context.clock.now() + TIDYING_MS.whileProvisional);
  }

  consumed(streamKey: string, seq: number): void {
    const letter = this.#byId.get(streamKey, seq);
    if (letter === undefined || !isOfOneCopy(letter) || letter.record.retry !== undefined) return;
    if (!this.#provisional.has(letter)) this.#context.counts.deadLettersCleared++;
    this.remove(letter);
  }

  withdrawn(streamKey: string, seq: number): void {
    this.#noteOver(streamKey, seq);
    this.consumed(streamKey, seq);
  }

  refusalOf({ route, seq, isWithdrawn }: Tuple): Remark | undefined {
    const { cause, retry } = this.#byId.get(route.streamKey, seq)?.record ?? {};
    if (cause !== 'refused' || retry === undefined || isWithdrawn) return undefined;
    const message = `It had been refused, and an operator has since sent it again as ${retry.id}.`;
    return { code: 'aborted', message };
  }

  /** Takes over a letter that another mediator held. */
  adopt(record: LetterRecord, tuple: Uint8Array | undefined): void {
    const route = decodeRoute(record.route);
    if (this.isOver(route.streamKey, record.seq)) return;
    const letter = this.#merge(route, { ...record, keptAt: this.#storeTime }, tuple);
    this.update(letter, { moves: Math.max(letter.record.moves, record.moves) + 1 });
    this.#provisional.delete(letter);
    this.#trim();
    this.whenSaved(() => this.has(letter) && this.listener?.kept(letter));
  }

  update(letter: Letter, changes: Partial<LetterRecord>): void {
    if (!this.has(letter)) return;
    if (changes.tupleBytes === 0) {
      this.#forgetUnsavedTuple(letter);
      this.#removed.set(tupleId(letter), [LETTER_TUPLES_TABLE]);
    }
    Object.assign(letter.record, changes);
    this.#count(letter);
    this.#unsaved.add(letter);
    this.#context.journal.enlist(this, { urgent: false });
  }

  purge(letter: Letter): void {
    this.#noteOver(letter.route.streamKey, letter.seq);
    this.remove(letter);
  }

  remove(letter: Letter): void {
    const bytes = this.#all.get(letter);
    if (bytes === undefined) return;
    const group = this.#groupOf(letter);
    group.bytes -= bytes;
    group.letters.delete(letter);
    if (group.letters.size === 0) this.#groups.delete(groupKeyOf(letter));
    this.size--;
    this.bytes -= bytes;
    this.#all.delete(letter);
    this.#byId.delete(letter.route.streamKey, letter.seq);
    this.#provisional.delete(letter);
    this.#retried.delete(letter);
    this.#unsaved.delete(letter);
    this.#forgetUnsavedTuple(letter);
    this.#removed.set(tupleId(letter), [LETTERS_TABLE, LETTER_TUPLES_TABLE]);
    this.#context.journal.enlist(this, { urgent: false });
  }

  /** Calls back once every change so far is on disk, or with false if a full disk keeps some in memory. */
  whenSaved(callback: (isSaved: boolean) => void): void {
    this.#waiting.push(callback);
    this.#context.journal.enlist(this, { urgent: true });
  }

  giveWay(): boolean {
    const { clock, journal } = this.#context;
    if (!isDiskFull(journal.lackOfRoom) || clock.now() < this.#exhaustedUntilMs) return false;
    if (this.#isGivingWay) return true;
    const saved = [...this.#all].filter(([letter]) => !this.#unsavedTuples.has(letter) && !isBeingRetried(letter));
    const savedBytes = saved.reduce((sum, [, bytes]) => sum + bytes, 0);
    const step = Math.max(GIVING_WAY.leastStepBytes, savedBytes * GIVING_WAY.share);
    let wanted = Math.min(step, savedBytes - GIVING_WAY.keptBytes);
    if (wanted <= 0) {
      this.#exhaustedUntilMs = clock.now() + GIVING_WAY.restMs;
      return false;
    }
    for (const [letter, bytes] of saved) {
      if (wanted <= 0) break;
      wanted -= bytes;
      this.#drop(letter, 'a full disk');
    }
    this.#isGivingWay = true;
    this.#pausedUntilMs = clock.now() + PAUSE_MS;
    this.whenSaved(() => (this.#isGivingWay = false));
    return true;
  }

  collect(draft: Draft): (failure: EsperantoError | undefined) => void {
    const { clock, journal } = this.#context;
    // What room a full disk has left is for the commits that empty it.
    const isPaused = isDiskFull(journal.lackOfRoom) || clock.now() < this.#pausedUntilMs;
    const [removed, waiting, written] = [this.#removed, this.#waiting, isPaused ? [] : [...this.#unsaved]];
    this.#removed = new Map();
    this.#waiting = [];
    if (!isPaused) this.#unsaved = new Set();
    const isWhole = this.#unsaved.size === 0;
    for (const [key, tables] of removed)
      for (const table of tables) draft.records.push({ table, key, value: undefined });
    const withTuples = written.filter((letter) => this.#unsavedTuples.has(letter));
    for (const letter of written)
      draft.records.push({ table: LETTERS_TABLE, key: tupleId(letter), value: encode(letter) });
    for (const letter of withTuples)
      draft.records.push({ table: LETTER_TUPLES_TABLE, key: tupleId(letter), value: this.#unsavedTuples.get(letter) });

    return (failure) => {
      if (failure === undefined) {
        for (const letter of withTuples) this.#forgetUnsavedTuple(letter);
        if (!isWhole) this.#planTidying(PAUSE_MS);
        for (const callback of waiting) callback(isWhole);
        return;
      }
      if (isDiskFull(failure) && written.length > 0) this.#pausedUntilMs = clock.now() + PAUSE_MS;
      for (const letter of written) if (this.has(letter)) this.#unsaved.add(letter);
      this.#removed = new Map([...removed, ...this.#removed]);
      this.#waiting = [...waiting, ...this.#waiting];
      journal.enlist(this, { urgent: true });
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#tidying.cancel();
    this.reports.close();
    this.#pausedUntilMs = -Infinity;
    if (this.#unsaved.size > 0) this.#context.journal.enlist(this, { urgent: true });
  }

  get #storeTime(): number {
    return this.#context.journal.time.toStoreTime(this.#context.clock.now());
  }

  #take(death: Death): Letter | undefined {
    const { clock } = this.#context;
    const { route, seq, tuple, cause, attempts, expiresAtMs, leaseMs = tuple?.leaseMs } = death;
    if (!canDie(route) || tuple?.isWithdrawn === true || this.isOver(route.streamKey, seq)) return undefined;
    const wallAt = (atMs: number): number => Math.max(0, Math.round(clock.wall() - Math.max(0, clock.now() - atMs)));
    const writtenAtMs = expiresAtMs - (leaseMs ?? Infinity);
    const isOfCopy = CAUSES_OF_A_COPY.includes(cause) || cause === 'purged';
    const record = create(LetterRecordSchema, {
      ...{ seq, cause, attempts, retryOf: tuple?.retryOf, ...this.#witnesses.standingOf(route.from) },
      progress: isOfCopy
        ? this.#witnesses.progressOf(death.progress, route.mailbox, route.streamKey, seq)
        : death.progress,
      reason: clip(death.reason),
      sentMs: wallAt(writtenAtMs),
      // A lease that ended while the mediator was stopped is noticed only now.
      diedMs: wallAt(cause.startsWith('expired') ? expiresAtMs : Infinity),
      keptAt: this.#storeTime,
      mayHaveArrived:
        cause !== 'expired_at_sender' &&
        (cause === 'purged' || writtenAtMs < this.#startedAtMs) &&
        this.#witnesses.mayHaveConnectedSince(route.mailbox, writtenAtMs),
    });
    // A copy, since a tuple is a view of the whole batch that it came in.
    return this.#merge(route, record, tuple && new Uint8Array(tuple.bytes));
  }

  /** One call has one letter, which says the most that any report of it has said. */
  #merge(route: Route, record: LetterRecord, tuple: Uint8Array | undefined): Letter {
    const { journal, limits } = this.#context;
    const known = this.#byId.get(route.streamKey, record.seq);
    const letter = known ?? this.#add(route, { ...record, tupleBytes: 0 });
    const changes: Partial<LetterRecord> = {};
    if (known !== undefined) {
      const { cause, reason, attempts, diedMs, progress, retry } = record;
      const saysMore = isOfOneCopy(known) && (!CAUSES_OF_A_COPY.includes(cause) || this.#provisional.has(known));
      if (saysMore) Object.assign(changes, { cause, reason, attempts, diedMs, confirmed: false });
      if (saysMore && record.mayHaveArrived) changes.mayHaveArrived = true;
      if (rankOf(progress) > rankOf(known.record.progress)) changes.progress = progress;
      changes.retry = known.record.retry ?? retry;
      changes.retryOf = known.record.retryOf || record.retryOf;
    }
    const isWanted = letter.record.tupleBytes === 0 && (changes.retry ?? record.retry)?.accepted !== true;
    const hasRoom = !isDiskFull(journal.lackOfRoom) || this.#unsavedBytes < limits.memoryBytes;
    // One that would push out all the others is kept without its values.
    if (tuple !== undefined && isWanted && hasRoom && tuple.length + bytesOf(letter) <= limits.deadLetterBytes) {
      this.#unsavedTuples.set(letter, tuple);
      this.#unsavedBytes += changes.tupleBytes = tuple.length;
    }
    this.update(letter, changes);
    return letter;
  }

  #add(route: Route, record: LetterRecord): Letter {
    const reason = this.#reasons.get(record.reason) ?? record.reason;
    this.#reasons.set(reason, reason);
    const letter = { route, seq: record.seq, record: Object.assign(record, { route: route.bytes, reason }) };
    this.size++;
    this.#byId.set(route.streamKey, letter.seq, letter);
    this.#groupOf(letter).letters.add(letter);
    this.#count(letter);
    this.#planTidying(Math.min(TIDYING_MS.usual, this.#context.limits.deadLetterMs));
    return letter;
  }

  #count(letter: Letter): void {
    const growth = bytesOf(letter) - (this.#all.get(letter) ?? 0);
    this.#all.set(letter, bytesOf(letter));
    this.#groupOf(letter).bytes += growth;
    this.bytes += growth;
    if (letter.record.retry?.accepted === true) this.#retried.add(letter);
  }

  #groupOf(letter: Letter): Group {
    const group = this.#groups.get(groupKeyOf(letter)) ?? { letters: new Set(), bytes: 0 };
    this.#groups.set(groupKeyOf(letter), group);
    return group;
  }

  #forgetUnsavedTuple(letter: Letter): void {
    this.#unsavedBytes -= this.#unsavedTuples.get(letter)?.length ?? 0;
    this.#unsavedTuples.delete(letter);
  }

  #noteOver(streamKey: string, seq: number): void {
    const seqs = this.#over.get(streamKey) ?? new RangeSet();
    seqs.add(seq);
    seqs.keepHighest(OVER.runs);
    this.#over.set(streamKey, seqs, OVER.streamBytes);
  }

  /** Retried letters go first. Then the group that has most gives up its oldest, so a flood costs no lone call its letter. */
  #trim(): void {
    const { deadLetters, deadLetterBytes } = this.#context.limits;
    while (this.size > deadLetters || this.bytes > deadLetterBytes) {
      const isOverCount = this.size > deadLetters;
      const weightOf = ({ letters, bytes }: Group): number => (isOverCount ? letters.size : bytes);
      const letters =
        this.#retried.size > 0
          ? this.#retried
          : [...this.#groups.values()].reduce((most, group) => (weightOf(group) > weightOf(most) ? group : most))
              .letters;
      let count = 1 + Math.floor(letters.size * TRIMMED_SHARE);
      for (const letter of letters) {
        if (count-- === 0) break;
        this.#drop(letter, isOverCount ? 'limits.deadLetters' : 'limits.deadLetterBytes');
      }
    }
  }

  #drop(letter: Letter, because: string): void {
    if (letter.record.retry === undefined) this.reports.dropped(because);
    this.remove(letter);
  }

  #planTidying(delayMs: number): void {
    if (!this.#isClosed) this.#tidying.ringBy(this.#context.clock.now() + delayMs);
  }

  #tidy(): void {
    const { journal, limits } = this.#context;
    for (const [letter, isStillOut] of this.#provisional) {
      if (isStillOut()) continue;
      this.#provisional.delete(letter);
      this.reports.died(letter);
      this.listener?.kept(letter);
    }
    this.#trim();
    for (const letter of this.#all.keys()) {
      const leftMs = letter.record.keptAt + limits.deadLetterMs - this.#storeTime;
      if (leftMs > 0) {
        this.#planTidying(Math.min(TIDYING_MS.usual, Math.max(leftMs, TIDYING_MS.whileProvisional)));
        break;
      }
      this.#drop(letter, 'limits.deadLetterMs');
    }
    if (this.#unsaved.size > 0) journal.enlist(this, { urgent: false });
    if (this.#provisional.size > 0) this.#planTidying(TIDYING_MS.whileProvisional);
  }
}

export function isBeingRetried({ record }: Letter): boolean {
  return record.retry?.accepted === false;
}

/** The reason as another mediator may have it. A device's error can quote the call's values, which stay at home. */
export function sharedReasonOf({ record: { cause, reason } }: Letter, holder: string): string {
  if (cause !== 'handler_threw' && cause !== 'undecodable') return reason;
  const what = cause === 'handler_threw' ? 'Its handler threw' : 'Its receiver could not decode it';
  return `${what}. Only the mediator of ${holder} shows the error, which may quote its values.`;
}

/** A cause that only a later release knows is shown as a refusal, with its own reason. */
export function causeOf({ cause }: Pick<LetterRecord, 'cause'>): DeadCause {
  return DEAD_CAUSES.find((known) => known === cause) ?? 'refused';
}

function encode({ record }: Letter): Uint8Array {
  return toBinary(LetterRecordSchema, record);
}

function bytesOf({ route, record }: Letter): number {
  return BARE_LETTER_BYTES + route.bytes.length + record.reason.length + record.tupleBytes;
}

function groupKeyOf({ route }: Letter): string {
  return route.method === '' ? `${route.to.startsWith('space:')} ${route.lane}` : `${route.interface}.${route.method}`;
}

function rankOf(progress: string): number {
  return PROGRESSES.findIndex((known) => known === progress);
}

/** A copy, since a part of a string keeps the whole of it in memory. */
function clip(text: string): string {
  return text.length > LONGEST_REASON ? structuredClone(`${text.slice(0, LONGEST_REASON).toWellFormed()}…`) : text;
}
