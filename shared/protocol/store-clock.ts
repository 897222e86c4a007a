import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Clock } from '../base/clock.js';
import { DAY_MS } from '../base/duration.js';
import { type ClockRecord, ClockRecordSchema } from './gen/records_pb.js';

/** More than slewing would explain. */
export const STEP_MS = 1_000;
/** This software did not exist yet, so a clock that says less has not been set. */
const EARLIEST_DATE_MS = Date.UTC(2026, 0, 1);
/** When a clock has run behind an earlier reading for this long, it is that reading which was wrong. */
const LONGEST_DOUBT_MS = 30 * DAY_MS;

export type Readings = Pick<Clock, 'now' | 'wall'>;

/** Whether a reading of the wall clock is of a clock that has been set. */
export function isDate(wallMs: number): boolean {
  return wallMs >= EARLIEST_DATE_MS;
}

/** Whether the difference between an anchor and a later reading of its clock is time that has passed. */
function isMeasurable({ wallTime, behindSince }: ClockRecord, wallMs: number): boolean {
  return wallTime >= EARLIEST_DATE_MS && behindSince === undefined && wallMs >= wallTime;
}

/** The anchor for a store that moves from one wall clock to another. The two are read at the same moment. */
export function movedAnchor(anchor: Uint8Array, { fromMs, toMs }: { fromMs: number; toMs: number }): Uint8Array {
  const record = fromBinary(ClockRecordSchema, anchor);
  const isKnown = isMeasurable(record, fromMs);
  const wallTime = toMs - (isKnown ? fromMs - record.wallTime : 0);
  const slippedAt = isKnown ? record.slippedAt : record.storeTime;
  const moved = { ...record, wallTime, highestWallTime: wallTime, behindSince: undefined, slippedAt };
  return toBinary(ClockRecordSchema, moved);
}

/** The anchor for a store that is being put back from a backup. The moment is filled in when the store is opened. */
export function restoredAnchor(anchor: Uint8Array): Uint8Array {
  return toBinary(ClockRecordSchema, { ...fromBinary(ClockRecordSchema, anchor), restoredAt: Infinity });
}

/**
 * The timeline of stored expiries. It runs with the monotonic clock, so setting the date expires nothing, and an
 * anchor to the wall clock carries it over a restart. The time between counts only if the readings at both ends can be
 * believed: neither is from before this software, or from before an earlier reading.
 */
export class StoreClock {
  readonly #clock: Readings;
  readonly #aheadMs: number;
  readonly #stoppedMs: number;
  readonly #slippedAt: number | undefined;
  /** When the store was put back from a backup, if it ever was. */
  readonly restoredAt: number | undefined;
  #highestWallTime: number;
  #behindSince: number | undefined;
  #anchoredWallAheadMs = NaN;

  /** `anchor` is what `anchor()` last returned before the restart. */
  constructor(clock: Readings, anchor: Uint8Array | undefined) {
    const record = fromBinary(ClockRecordSchema, anchor ?? new Uint8Array(0));
    const { storeTime, wallTime, highestWallTime, behindSince, slippedAt, restoredAt } = record;
    // A new store begins at the date, so that it counts on from above one that was wiped.
    const isKnown = anchor === undefined || isMeasurable(record, clock.wall());
    this.#clock = clock;
    this.#stoppedMs = isKnown ? Math.max(0, clock.wall() - wallTime) : 0;
    this.#aheadMs = storeTime + this.#stoppedMs - clock.now();
    this.#slippedAt = isKnown ? slippedAt : storeTime;
    this.restoredAt = restoredAt === Infinity ? storeTime + this.#stoppedMs : restoredAt;
    this.#highestWallTime = Math.max(highestWallTime, wallTime);
    this.#behindSince = behindSince;
  }

  /** Whether a tuple was written before a restart of unknown length. */
  isAgeUnknown(writtenAtMs: number): boolean {
    return this.#slippedAt !== undefined && this.toStoreTime(writtenAtMs) <= this.#slippedAt;
  }

  /** Whether a tuple was written before the store came back from a backup, which may not know what became of it. */
  isBeforeRestore(writtenAtMs: number): boolean {
    return this.toStoreTime(writtenAtMs) <= (this.restoredAt ?? -Infinity);
  }

  /** Whether a reading of the wall clock is no date, or is behind an earlier one. */
  doubts(wallMs: number): boolean {
    return !isDate(wallMs) || wallMs < this.#highestWallTime - STEP_MS;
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
    const storeTime = this.toStoreTime(nowMs);
    const isBehind =
      wallTime < this.#highestWallTime - STEP_MS && storeTime - (this.#behindSince ?? storeTime) < LONGEST_DOUBT_MS;
    this.#behindSince = isBehind ? (this.#behindSince ?? storeTime) : undefined;
    // A date that is no date must not make the last real one be forgotten, however long it lasts.
    if (!isBehind && isDate(wallTime)) this.#highestWallTime = wallTime;
    const record = {
      storeTime,
      wallTime,
      highestWallTime: this.#highestWallTime,
      behindSince: this.#behindSince,
      slippedAt: this.#slippedAt,
      restoredAt: this.restoredAt,
    };
    return toBinary(ClockRecordSchema, create(ClockRecordSchema, record));
  }
}
