import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Clock } from '../platform/clock.js';
import { ClockRecordSchema } from './gen/records_pb.js';

/** More than slewing would explain. */
const STEP_MS = 1_000;

export type Readings = Pick<Clock, 'now' | 'wall'>;

/**
 * The timeline of stored expiries. It runs with the monotonic clock, so setting the date expires nothing, and an
 * anchor to the wall clock carries it over a restart. A wall clock that went backwards counts as no time passed.
 */
export class StoreClock {
  readonly #clock: Readings;
  readonly #aheadMs: number;
  readonly #stoppedMs: number;
  readonly #slippedAt: number | undefined;
  #anchoredWallAheadMs = NaN;

  /** `anchor` is what `anchor()` last returned before the restart. */
  constructor(clock: Readings, anchor: Uint8Array | undefined) {
    const { storeTime, wallTime, slippedAt } = fromBinary(ClockRecordSchema, anchor ?? new Uint8Array(0));
    this.#clock = clock;
    this.#stoppedMs = Math.max(0, clock.wall() - wallTime);
    this.#aheadMs = storeTime + this.#stoppedMs - clock.now();
    this.#slippedAt = clock.wall() < wallTime ? storeTime : slippedAt;
  }

  /** Whether a tuple was written before a restart of unknown length. */
  isAgeUnknown(writtenAtMs: number): boolean {
    return this.#slippedAt !== undefined && this.toStoreTime(writtenAtMs) <= this.#slippedAt;
  }

  /** Whether the wall clock was set since the last anchor, which would then mislead a restart. */
  get hasStepped(): boolean {
    return !(Math.abs(this.#clock.wall() - this.#clock.now() - this.#anchoredWallAheadMs) < STEP_MS);
  }

  toStoreTime(localMs: number): number {
    return localMs + this.#aheadMs;
  }

  fromStoreTime(storeTime: number): number {
    return storeTime - this.#aheadMs;
  }

  /** For what is safer kept too long, such as a mark: the time spent stopped may be a wrong date, so it does not count. */
  fromStoreTimeAtLatest(storeTime: number): number {
    return this.fromStoreTime(storeTime) + this.#stoppedMs;
  }

  anchor(): Uint8Array {
    // The wall clock counts whole milliseconds. Understating it keeps a restart from ever gaining one.
    const [wallTime, nowMs] = [this.#clock.wall() - 1, this.#clock.now()];
    this.#anchoredWallAheadMs = wallTime - nowMs;
    return toBinary(
      ClockRecordSchema,
      create(ClockRecordSchema, { storeTime: this.toStoreTime(nowMs), wallTime, slippedAt: this.#slippedAt }),
    );
  }
}
