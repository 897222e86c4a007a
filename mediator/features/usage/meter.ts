import { fromBinary } from '@bufbuild/protobuf';
import { ByteReader } from '../../../shared/base/bytes.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { Kind, MemberReportSchema, Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import type { UsageRecord_Totals } from '../../../shared/protocol/gen/usage_pb.js';
import type { Arrival } from '../../../shared/protocol/hop.js';
import { LAST_WORD_SEQ } from '../../../shared/protocol/services.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { Delivered, Meter, Role } from '../../contracts.js';

const NOTE_TAG = { subscription: (1 << 3) | 2, ageUnknown: 2 << 3 } as const;
/** How the key of a dispatcher's stream begins. */
const OF_DISPATCHER = encodeURIComponent('service:');
export const ROLES = ['producer', 'consumer'] as const;
/** Replies and events leave gaps in a stream's numbers, so what was counted is not always one run. */
const KEPT_RUNS = 1024;

/** Keeps the tallies of all connections. */
interface Tallies {
  tallyOf(device: string, role: Role, streamKey: string): Tally;
  changed(tally: Tally): void;
}

/** Asks the other mediators about a tuple that they may have counted. */
interface Doubts {
  add(tally: Tally, seq: number): void;
}

/**
 * Counts what passes over one connection. A tuple that was written after the connection began cannot have passed over
 * an earlier one, so it counts at once. Expiries only err early, so no older tuple can pass for such a one.
 */
export class ConnectionMeter implements Meter {
  readonly #producer: DirectionMeter;
  readonly #consumer: DirectionMeter;
  readonly #beganAtMs: number;

  constructor(accounts: Tallies, claims: Doubts, device: string, beganAtMs: number) {
    this.#producer = new DirectionMeter(accounts, claims, device, 'producer');
    this.#consumer = new DirectionMeter(accounts, claims, device, 'consumer');
    this.#beganAtMs = beganAtMs;
  }

  produced({ tuple, expiresAtMs, note }: Arrival, audience?: ReadonlyMap<string, Uint8Array>): void {
    if (tuple.isWithdrawn || isBareReport(tuple)) return;
    let matches = 0;
    if (audience !== undefined)
      for (const theirs of audience.values()) matches += fields(theirs, NOTE_TAG.subscription);
    const isFresh = this.#isFresh(expiresAtMs - tuple.leaseMs, note);
    this.#producer.add(tuple.route.streamKey, tuple.seq, tuple.contentBytes, matches, expiresAtMs, isFresh);
  }

  consumed({ route, seq, withdrawal, contentBytes, leaseMs, expiresAtMs, note }: Delivered): void {
    if (withdrawal !== Withdrawal.UNSPECIFIED) return;
    // A dispatcher's question to a member is no call.
    if (seq >= LAST_WORD_SEQ && route.streamKey.startsWith(OF_DISPATCHER)) return;
    const isFresh = this.#isFresh(expiresAtMs - leaseMs, note);
    this.#consumer.add(route.streamKey, seq, contentBytes, fields(note, NOTE_TAG.subscription), expiresAtMs, isFresh);
  }

  #isFresh(writtenAtMs: number, note: Uint8Array): boolean {
    return writtenAtMs > this.#beganAtMs && fields(note, NOTE_TAG.ageUnknown) === 0;
  }
}

/** A member's report that carries no reply stands for a receipt, and receipts are not counted. */
function isBareReport({ route, metadata }: Tuple): boolean {
  if (route.kind !== Kind.REPLY || route.isProgress || !route.to.startsWith('service:')) return false;
  try {
    return !fromBinary(MemberReportSchema, metadata).answered;
  } catch {
    return false;
  }
}

/** One direction of a connection. */
class DirectionMeter {
  readonly #tallies = new Map<string, Tally>();
  #sweepAtSize = 1;

  constructor(
    private readonly accounts: Tallies,
    private readonly claims: Doubts,
    private readonly device: string,
    private readonly role: Role,
  ) {}

  add(streamKey: string, seq: number, bytes: number, matches: number, expiresAtMs: number, isFresh: boolean): void {
    let tally = this.#tallies.get(streamKey);
    if (tally === undefined || tally.isGone) tally = this.#lookUp(streamKey);
    if (expiresAtMs > tally.expiresAtMs) tally.expiresAtMs = expiresAtMs;
    if (!(isFresh && tally.countIfNext(seq, bytes, matches))) this.#addInFull(tally, seq, bytes, matches, isFresh);
  }

  #addInFull(tally: Tally, seq: number, bytes: number, matches: number, isFresh: boolean): void {
    if (!tally.isNew(seq)) return;
    if (isFresh) tally.count(seq, bytes, matches);
    else {
      (tally.doubts ??= new Map()).set(seq, { bytes, matches });
      this.claims.add(tally, seq);
    }
    this.accounts.changed(tally);
  }

  #lookUp(streamKey: string): Tally {
    // A long connection must not collect dead tallies. Doubling keeps the cost constant for each stream.
    if (this.#tallies.size >= this.#sweepAtSize) {
      for (const [key, { isGone }] of this.#tallies) if (isGone) this.#tallies.delete(key);
      this.#sweepAtSize = 2 * this.#tallies.size + 1;
    }
    const tally = this.accounts.tallyOf(this.device, this.role, streamKey);
    this.#tallies.set(streamKey, tally);
    return tally;
  }
}

/** Parsing each copy's note in full would cost more than delivering it. */
function fields(note: Uint8Array, wanted: number): number {
  // Most notes are empty, and this much gets inlined.
  return note.length === 0 ? 0 : countFields(note, wanted);
}

function countFields(note: Uint8Array, wanted: number): number {
  let count = 0;
  for (const reader = new ByteReader(note); !reader.done;) {
    const tag = reader.varint();
    if (tag === wanted) count++;
    reader.skip(tag);
  }
  return count;
}

export type Totals = Omit<UsageRecord_Totals, '$typeName' | '$unknown'>;

/** One role of one device, since the open sheet was begun. */
export class Side implements Totals {
  tuples = 0;
  bytes = 0;
  matches = 0;
  storedTupleMs = 0;
  storedByteMs = 0;
  #heldTuples = 0;
  #heldBytes = 0;
  #accruedAtMs = 0;

  get isHolding(): boolean {
    return this.#heldTuples > 0;
  }

  get isBlank(): boolean {
    return this.tuples === 0 && this.storedTupleMs === 0;
  }

  add(bytes: number, matches: number): void {
    this.tuples++;
    this.bytes += bytes;
    this.matches += matches;
  }

  /** The store has so much more of it, or less, from now on. */
  hold(tuples: number, bytes: number, nowMs: number): void {
    this.accrue(nowMs);
    this.#heldTuples += tuples;
    this.#heldBytes += bytes;
  }

  accrue(nowMs: number): void {
    this.storedTupleMs += this.#heldTuples * (nowMs - this.#accruedAtMs);
    this.storedByteMs += this.#heldBytes * (nowMs - this.#accruedAtMs);
    this.#accruedAtMs = nowMs;
  }

  reset(): void {
    this.tuples = this.bytes = this.matches = this.storedTupleMs = this.storedByteMs = 0;
  }
}

export class Account {
  readonly producer = new Side();
  readonly consumer = new Side();
  /** Whether the open sheet has a row for it. */
  hasRow = false;
  /** How many tallies refer to it. */
  tallies = 0;

  constructor(readonly device: string) {}

  get isHolding(): boolean {
    return this.producer.isHolding || this.consumer.isHolding;
  }
}

export interface Doubt {
  readonly bytes: number;
  readonly matches: number;
}

export interface Owner {
  readonly account: Account;
  readonly role: Role;
  readonly side: Side;
}

/** Which tuples of one stream count for one device here. */
export class Tally {
  counted = new RangeSet();
  /** Everything up to here is taken to be counted. */
  forgottenSeq = 0;
  /** Those that another mediator may have counted, until all have been asked. */
  doubts: Map<number, Doubt> | undefined;
  /** Undefined while it is known only from other mediators' claims. */
  owner: Owner | undefined;
  /** The end of the longest lease. */
  expiresAtMs = 0;
  isDirty = false;
  isStored = false;
  isGone = false;
  /** Those left to other mediators. Not stored: after a restart every copy of one is a doubt, and is asked about. */
  #ceded: RangeSet | undefined;

  constructor(readonly key: string) {}

  isCounted(seq: number): boolean {
    return seq <= this.counted.highest && (seq <= this.forgottenSeq || this.counted.has(seq));
  }

  isNew(seq: number): boolean {
    return !this.isCounted(seq) && this.doubts?.has(seq) !== true && this.#ceded?.has(seq) !== true;
  }

  /** The common case, in few enough steps to be inlined: the stream's next tuple, with a save already due. */
  countIfNext(seq: number, bytes: number, matches: number): boolean {
    const { owner } = this;
    const isPlain = this.isDirty && this.doubts === undefined && this.#ceded === undefined;
    if (!isPlain || owner === undefined || !this.counted.extend(seq)) return false;
    owner.side.add(bytes, matches);
    return true;
  }

  count(seq: number, bytes: number, matches: number): void {
    const { counted, owner } = this;
    if (owner === undefined) return;
    counted.add(seq);
    // Halving at once keeps the cost of forgetting constant for each tuple.
    if (counted.runs >= 2 * KEPT_RUNS) this.forgottenSeq = Math.max(this.forgottenSeq, counted.keepHighest(KEPT_RUNS));
    owner.side.add(bytes, matches);
  }

  cede(seq: number): void {
    const ceded = (this.#ceded ??= new RangeSet());
    ceded.add(seq);
    if (ceded.runs >= 2 * KEPT_RUNS) ceded.keepHighest(KEPT_RUNS);
  }

  /** Returns the doubt, if there still was one. */
  resolve(seq: number): Doubt | undefined {
    const doubt = this.doubts?.get(seq);
    this.doubts?.delete(seq);
    if (this.doubts?.size === 0) this.doubts = undefined;
    return doubt;
  }
}
