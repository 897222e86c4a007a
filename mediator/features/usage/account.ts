import type { UsageRecord_Totals } from '../../../shared/protocol/gen/usage_pb.js';

export const ROLES = ['producer', 'consumer'] as const;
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
