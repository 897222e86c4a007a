import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { MultiMap } from '../../../shared/base/collections.js';
import { SpaceAnswerSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { SpaceRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { compareVersions, type Version, versionOf } from '../../../shared/protocol/replacing.js';
import { type Entry, PostingList, TupleIndex } from '../../../shared/protocol/templates/indexes.js';
import { type Candidate, matches, type Pattern } from '../../../shared/protocol/templates/template.js';
import { publicId, Tuple } from '../../../shared/protocol/tuple.js';
import type { Death } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { Readings } from './readings.js';

type Context = Needs<'clock' | 'limits' | 'counts' | 'observer' | 'journal' | 'deadLetters'>;

const TABLE = 'space';
/** Keys are numbers of this many digits, so that the table reads back in the order written. */
const KEY_DIGITS = 16;
/** A page ends at either bound, so that a scan holds up nobody else. It always has room for one tuple. */
const PAGE_BYTES = 256 * 1024;
const MOST_LOOKED_AT = 10_000;
/** How long a taker's confirmation is waited for, once its process or the tuple's lease has ended. */
const CONFIRMATION_MS = 30_000;
const REMEMBERED_LAPSES = 64;
const CURSOR = /^(\d+)-(\d+)$/;

export interface Claim {
  /** Unique among all devices' claims. */
  readonly ticket: string;
  readonly device: string;
  readonly process: string;
  /** Infinity when it lasts as long as the process. */
  readonly untilMs: number;
  /** A take has the tuple, which is kept only in case the take was never handed over. It never goes to another by itself. */
  readonly taken: boolean;
  /** After how many deaths of its holders the tuple is set aside. 0 for a take. */
  readonly maxAttempts: number;
  /** Its holder runs nothing else. */
  readonly alone: boolean;
}

/** A tuple in the space. Its deadline is the end of its claim if it has one, and otherwise of its lease. */
export interface Item extends Scheduled {
  readonly key: string;
  /** Its place in the order written, which a claim does not change. */
  readonly place: Entry<Item>;
  readonly tuple: Tuple;
  readonly candidate: Candidate;
  readonly expiresAtMs: number;
  attempts: number;
  /** How many of its holders are known to have died. */
  deaths: number;
  /** The claims that ran out. Their holders may turn out to have died too. */
  lapsed: readonly Claim[];
  claim: Claim | undefined;
  /** Of the latest claim. A lapsed claim can still be finished, until someone else has had the tuple. */
  ticket: string | undefined;
}

const NO_CLAIMS: readonly Claim[] = [];

/** The tuples of a shared space and the claims on them: indexed in memory, and each change in the journal. */
export class SpaceContents {
  /** Of the tuples that are not taken, and of those that are. */
  readonly present = { count: 0, bytes: 0 };
  readonly taken = { count: 0, bytes: 0 };
  readonly #context: Context;
  readonly #readings: Readings;
  readonly #onOffer: (item: Item) => void;
  readonly #offered = new TupleIndex<Item>();
  readonly #written = new PostingList<Item>();
  readonly #byTicket = new Map<string, Item>();
  readonly #claimedBy = new MultiMap<string, Item>();
  /** The newest tuple of each slot. */
  readonly #bySlot = new Map<string, Item>();
  readonly #deadlines: Deadlines<Item>;
  #lastKey = 0;

  /** `onOffer` is told of each tuple that becomes available. */
  constructor(context: Context, readings: Readings, onOffer: (item: Item) => void) {
    this.#context = context;
    this.#readings = readings;
    this.#onOffer = onOffer;
    this.#deadlines = new Deadlines(context.clock, (item) => this.#lapse(item));
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    for (const { key, value } of await store.records(TABLE)) {
      const { tuple, expiresAt, attempts, deaths, claim } = fromBinary(SpaceRecordSchema, value);
      const item = this.#create(key, new Tuple(tuple), time.fromStoreTime(expiresAt));
      this.#lastKey = Number(key);
      item.attempts = Math.max(item.attempts, attempts);
      item.deaths = deaths;
      if (claim === undefined) this.#offer(item);
      else this.#hold(item, { ...claim, untilMs: time.fromStoreTime(claim.until ?? Infinity) });
    }
  }

  /** Whether a tuple of that slot is on offer, whose room a newer one would free. */
  offersSlot(slot: string): boolean {
    const item = this.#bySlot.get(slot);
    return item !== undefined && item.claim === undefined;
  }

  add(tuple: Tuple, expiresAtMs: number, isAgeUnknown: boolean): void {
    const known = this.#bySlot.get(tuple.route.slot);
    const order = known && this.#compare(versionOf(tuple, expiresAtMs, isAgeUnknown), known);
    if (order === 'older') return void this.#context.counts.replaced++;
    // One that is claimed has started, and is replaced only if it is put back.
    if (known !== undefined && order === 'newer' && known.claim === undefined) this.#replace(known);
    const item = this.#create(`${++this.#lastKey}`.padStart(KEY_DIGITS, '0'), tuple, expiresAtMs);
    this.#persist(item);
    this.#offer(item);
  }

  /** The oldest match that is neither claimed nor expired. */
  first(pattern: Pattern): Item | undefined {
    const nowMs = this.#context.clock.now();
    for (;;) {
      const item = this.#offered.first(pattern);
      if (item === undefined || item.expiresAtMs > nowMs) return item;
      this.release(item);
    }
  }

  /** The number of the latest tuple. */
  get lastNumber(): number {
    return this.#lastKey;
  }

  /** Every tuple after the one with that number, claimed or not, in the order written. What is taken is left out. */
  *after(number: number): Generator<Item> {
    const { entries } = this.#written;
    for (let position = this.#written.seek(number + 1); position < entries.length; position++) {
      const item = entries[position]?.content;
      if (item !== undefined && item.claim?.taken !== true) yield item;
    }
  }

  withTicket(ticket: string): Item | undefined {
    return this.#byTicket.get(ticket);
  }

  claimedBy(device: string): readonly Item[] {
    return [...this.#claimedBy.get(device)];
  }

  /** Hides the tuple until the claim ends. A claim with the same ticket extends the one before. */
  hold(item: Item, claim: Claim): void {
    this.#hold(item, claim);
    this.#persist(item);
  }

  /** Ends any claim, and offers the tuple again if its lease allows. */
  release(item: Item): void {
    if (item.expiresAtMs <= this.#context.clock.now()) {
      this.#expire(item);
      return this.remove(item);
    }
    if (this.#isReplaced(item)) return this.#replace(item);
    this.#unclaim(item);
    this.#persist(item);
    this.#offer(item);
  }

  /** Its taker's process has ended, but the next may have the confirmation in its state file. */
  awaitConfirmation(item: Item, claim: Claim): void {
    if (claim.untilMs === Infinity) this.hold(item, { ...claim, untilMs: this.#context.clock.now() + CONFIRMATION_MS });
  }

  /** Removes a tuple that somebody has had, in the commit that stores its dead letter. */
  setAside(item: Item, verdict: Pick<Death, 'cause' | 'reason' | 'attempts'>): void {
    const { tuple, expiresAtMs } = item;
    const { route, seq } = tuple;
    this.#context.deadLetters.keep({ ...verdict, route, seq, tuple, expiresAtMs, progress: 'started' });
    this.remove(item);
  }

  remove(item: Item): void {
    this.#unclaim(item);
    this.#forgetTicket(item);
    this.#offered.delete(item);
    this.#deadlines.delete(item);
    if (this.#bySlot.get(item.tuple.route.slot) === item) this.#bySlot.delete(item.tuple.route.slot);
    item.place.content = undefined;
    this.#written.noteRemoval();
    this.#tally(item, -1);
    this.#context.journal.record(TABLE, item.key, () => undefined);
  }

  close(): void {
    this.#deadlines.clear();
  }

  #create(key: string, written: Tuple, expiresAtMs: number): Item {
    const [candidate, tuple] = [this.#readings.candidateOf(written), written.detach()];
    const item: Item = {
      key,
      place: { order: Number(key), content: undefined, lists: [] },
      tuple,
      candidate,
      expiresAtMs,
      // After a restore, someone may have had it already.
      attempts: Number(this.#context.journal.time.isBeforeRestore(expiresAtMs - tuple.leaseMs)),
      deaths: 0,
      lapsed: NO_CLAIMS,
      claim: undefined,
      ticket: undefined,
      dueAtMs: 0,
      heapIndex: -1,
    };
    if (tuple.route.slot !== '') this.#bySlot.set(tuple.route.slot, item);
    item.place.content = item;
    this.#written.add(item.place);
    this.#tally(item, 1);
    return item;
  }

  #lapse(item: Item): void {
    const { claim } = item;
    if (claim?.taken === true) {
      const reason = `${claim.device} took it from ${item.tuple.route.to}, and never confirmed having it.`;
      return this.setAside(item, { cause: 'taker_died', reason });
    }
    if (claim !== undefined && claim.maxAttempts > 0) item.lapsed = [...item.lapsed, claim].slice(-REMEMBERED_LAPSES);
    this.release(item);
  }

  #versionOf({ tuple, expiresAtMs }: Item): Version {
    return versionOf(tuple, expiresAtMs, this.#context.journal.time.isAgeUnknown(expiresAtMs - tuple.leaseMs));
  }

  #compare(version: Version, known: Item): ReturnType<typeof compareVersions> {
    return compareVersions(version, this.#versionOf(known), this.#context.clock.now());
  }

  #isReplaced(item: Item): boolean {
    const newest = this.#bySlot.get(item.tuple.route.slot);
    return newest !== undefined && this.#compare(this.#versionOf(newest), item) === 'newer';
  }

  #expire(item: Item): void {
    const { tuple, expiresAtMs, attempts } = item;
    this.#context.counts.expired++;
    if (this.#isReplaced(item)) return;
    const { route, seq } = tuple;
    const [reason, progress] =
      attempts === 0
        ? ([`Its lease ran out, and nobody had taken it from ${route.to}.`, 'unknown'] as const)
        : ([`Its lease ran out in ${route.to}, and no claim on it had been finished.`, 'sent'] as const);
    this.#context.deadLetters.keep({ cause: 'expired_in_space', reason, route, seq, tuple, expiresAtMs, progress });
  }

  #replace(item: Item): void {
    this.#context.counts.replaced++;
    this.remove(item);
  }

  #offer(item: Item): void {
    this.#offered.add(item.candidate, item);
    this.#deadlines.set(item, item.expiresAtMs);
    this.#onOffer(item);
  }

  #hold(item: Item, claim: Claim): void {
    this.#unclaim(item);
    this.#forgetTicket(item);
    this.#offered.delete(item);
    this.#setClaim(item, claim);
    item.ticket = claim.ticket;
    this.#byTicket.set(claim.ticket, item);
    this.#claimedBy.add(claim.device, item);
    const lastMs = claim.taken
      ? Math.max(item.expiresAtMs, this.#context.clock.now() + CONFIRMATION_MS)
      : item.expiresAtMs;
    this.#deadlines.set(item, claim.untilMs === Infinity ? lastMs : claim.untilMs);
  }

  #unclaim(item: Item): void {
    if (item.claim !== undefined) this.#claimedBy.delete(item.claim.device, item);
    this.#setClaim(item, undefined);
  }

  #setClaim(item: Item, claim: Claim | undefined): void {
    const isMoving = (item.claim?.taken ?? false) !== (claim?.taken ?? false);
    if (isMoving) this.#tally(item, -1);
    item.claim = claim;
    if (isMoving) this.#tally(item, 1);
  }

  #tally({ tuple, claim }: Item, sign: 1 | -1): void {
    const [totals, bytes] = [claim?.taken === true ? this.taken : this.present, sign * tuple.bytes.length];
    totals.count += sign;
    totals.bytes += bytes;
    if (totals === this.present) this.#context.observer.stored(tuple.route.from, 'producer', sign, bytes);
  }

  #forgetTicket({ ticket }: Item): void {
    if (ticket !== undefined) this.#byTicket.delete(ticket);
  }

  #persist(item: Item): void {
    const { journal } = this.#context;
    journal.record(TABLE, item.key, () => {
      const { tuple, attempts, deaths, claim } = item;
      const until = claim?.untilMs === Infinity ? undefined : journal.time.toStoreTime(claim?.untilMs ?? 0);
      const record = create(SpaceRecordSchema, {
        tuple: tuple.bytes,
        expiresAt: journal.time.toStoreTime(item.expiresAtMs),
        attempts,
        deaths,
        claim: claim && {
          ticket: claim.ticket,
          device: claim.device,
          process: claim.process,
          until,
          taken: claim.taken,
          maxAttempts: claim.maxAttempts,
          alone: claim.alone,
        },
      });
      return toBinary(SpaceRecordSchema, record);
    });
  }
}

/**
 * Answers one step of a scan. The cursor holds all of its state: the last tuple looked at, and the last that was there
 * at the start, without which a busy space would never be done.
 */
export function scanPage(
  { clock, limits }: Context,
  contents: SpaceContents,
  pattern: Pattern,
  cursor: string,
): Uint8Array {
  const [, after = 0, last = contents.lastNumber] = CURSOR.exec(cursor)?.map(Number) ?? [];
  const nowMs = clock.now();
  const page: MessageInitShape<typeof SpaceAnswerSchema>[] = [];
  let room = Math.min(PAGE_BYTES, limits.tupleBytes);
  let lookedAt = 0;
  let next = '';
  for (const { place, tuple, candidate, expiresAtMs } of contents.after(after)) {
    if (place.order > last) break;
    const isMatch = expiresAtMs > nowMs && matches(pattern, candidate);
    if (isMatch) room -= tuple.bytes.length;
    if (++lookedAt > MOST_LOOKED_AT || (room < 0 && page.length > 0)) {
      next = `${place.order - 1}-${last}`;
      break;
    }
    if (!isMatch) continue;
    const { route, body, metadata } = tuple;
    page.push({ id: publicId(tuple), from: route.from, body, metadata, leaseMs: expiresAtMs - nowMs });
  }
  return toBinary(SpaceAnswerSchema, create(SpaceAnswerSchema, { page, cursor: next }));
}
