import { ByteReader } from '../../../shared/base/bytes.js';
import { Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Arrival } from '../../../shared/protocol/hop.js';
import type { Delivered, Meter, Role } from '../../contracts.js';
import type { Claims } from './claims.js';
import type { Tally } from './tally.js';
import type { UsageAccounts } from './usage-accounts.js';

const NOTE_TAG = { subscription: (1 << 3) | 2, ageUnknown: 2 << 3 } as const;

/**
 * Counts what passes over one connection. A tuple that was written after the connection began cannot have passed over
 * an earlier one, so it counts at once. Expiries only err early, so no older tuple can pass for such a one.
 */
export class ConnectionMeter implements Meter {
  readonly #producer: Dial;
  readonly #consumer: Dial;
  readonly #beganAtMs: number;

  constructor(books: UsageAccounts, claims: Claims, device: string, beganAtMs: number) {
    this.#producer = new Dial(books, claims, device, 'producer');
    this.#consumer = new Dial(books, claims, device, 'consumer');
    this.#beganAtMs = beganAtMs;
  }

  produced({ tuple, expiresAtMs, note }: Arrival, audience?: ReadonlyMap<string, Uint8Array>): void {
    if (tuple.isWithdrawn) return;
    let matches = 0;
    if (audience !== undefined)
      for (const theirs of audience.values()) matches += fields(theirs, NOTE_TAG.subscription);
    const isFresh = this.#isFresh(expiresAtMs - tuple.leaseMs, note);
    this.#producer.add(tuple.route.streamKey, tuple.seq, tuple.contentBytes, matches, expiresAtMs, isFresh);
  }

  consumed({ route, seq, withdrawal, contentBytes, leaseMs, expiresAtMs, note }: Delivered): void {
    if (withdrawal !== Withdrawal.UNSPECIFIED) return;
    const isFresh = this.#isFresh(expiresAtMs - leaseMs, note);
    this.#consumer.add(route.streamKey, seq, contentBytes, fields(note, NOTE_TAG.subscription), expiresAtMs, isFresh);
  }

  #isFresh(writtenAtMs: number, note: Uint8Array): boolean {
    return writtenAtMs > this.#beganAtMs && fields(note, NOTE_TAG.ageUnknown) === 0;
  }
}

/** One direction of a connection. */
class Dial {
  readonly #tallies = new Map<string, Tally>();
  #sweepAtSize = 1;

  constructor(
    private readonly books: UsageAccounts,
    private readonly claims: Claims,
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
    this.books.changed(tally);
  }

  #lookUp(streamKey: string): Tally {
    // A long connection must not collect dead tallies. Doubling keeps the cost constant for each stream.
    if (this.#tallies.size >= this.#sweepAtSize) {
      for (const [key, { isGone }] of this.#tallies) if (isGone) this.#tallies.delete(key);
      this.#sweepAtSize = 2 * this.#tallies.size + 1;
    }
    const tally = this.books.tallyOf(this.device, this.role, streamKey);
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
