import { RangeSet } from '../../../shared/base/collections.js';
import type { Role } from '../../contracts.js';
import type { Account, Side } from './account.js';

/** Replies and events leave gaps in a stream's numbers, so what was counted is not always one run. */
const KEPT_RUNS = 1024;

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
