import { MalformedError } from '../../shared/base/bytes.js';
import type { CircuitList } from '../../shared/protocol/gen/federation_pb.js';
import type { Trunk } from './trunk.js';

/** By a reading of this age, deadlines are translated 120 ms earlier than they need be. */
const READINGS_LAST_MS = 600_000;
/** Besides a round trip, by which two readings of one clock may differ. */
const CLOCK_TOLERANCE_MS = 100;

/** What is remembered of a link that failed, to tell whether its circuits can go on over the next. */
export class Break {
  /** Whether the ends of the circuits can no longer go by their last readings of each other's clocks. */
  spoilsClocks = false;
  readonly #atMs: number;
  readonly #peer: string;
  readonly #peerAheadMs: number;

  constructor(trunk: Trunk, nowMs: number) {
    this.#atMs = nowMs;
    this.#peer = peerOf(trunk);
    this.#peerAheadMs = trunk.pipe.toPeerTime(0);
  }

  /** Returns whether the new link is to the same process. */
  mend(trunk: Trunk, nowMs: number): boolean {
    // The monotonic clock of a machine that was asleep may have stood still, which would lengthen leases.
    const hasSlipped = Math.abs(trunk.pipe.toPeerTime(0) - this.#peerAheadMs) > CLOCK_TOLERANCE_MS + trunk.pipe.rttMs;
    this.spoilsClocks = hasSlipped || nowMs - this.#atMs > READINGS_LAST_MS;
    return peerOf(trunk) === this.#peer;
  }
}

/** With its certificate, for which this mediator has vouched to the far ends. */
function peerOf({ peer, pipe }: Trunk): string {
  return `${peer.incarnation} ${pipe.peer?.serial ?? ''}`;
}

/** Of rising numbers. */
export function stepsOf(numbers: readonly number[]): bigint[] {
  return numbers.map((number, place) => BigInt(number - (numbers[place - 1] ?? 0)));
}

export function numbersOf({ steps }: CircuitList): number[] {
  let number = 0;
  return steps.map((step) => {
    number += Number(step);
    if (step === 0n || !Number.isSafeInteger(number)) throw new MalformedError('the numbers of circuits do not rise');
    return number;
  });
}
