// Work outside the world, such as reading a file, takes real time, and virtual time would run far ahead of it.
import { clearTimeout, setTimeout } from 'node:timers';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { DrivingPromise } from './self-driving.js';
import type { Timeline } from './virtual/timeline.js';
import { checkTime } from './world-options.js';

export type Work<T> = PromiseLike<T> | (() => T | PromiseLike<T>);

export interface HoldOptions {
  /** After how many real milliseconds the hold fails, and time moves on. 10 s unless given. */
  readonly limit?: number;
}

const DEFAULT_LIMIT_MS = 10_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const REMEDY = 'await world.hold(promise)';

export async function hold<T>(timeline: Timeline, work: Work<T>, options: HoldOptions): Promise<T> {
  const limitMs = Math.min(checkTime(options.limit ?? DEFAULT_LIMIT_MS, 'limit'), LONGEST_TIMER_MS);
  if (typeof work !== 'function' && typeof work?.then !== 'function')
    throw invalid(`hold was given ${quote(work)}. Give a promise, not its value, or a function that returns one.`);
  const started = typeof work === 'function' ? work() : work;
  if (started instanceof DrivingPromise)
    throw invalid("hold was given a promise of the world's own, which needs time to move. Await it without hold.");
  const outcome = new Promise<T>((resolve, reject) => {
    const timer = setTimeout(() => reject(neverEnded(limitMs)), limitMs);
    void Promise.resolve(started)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
  timeline.standStillFor(outcome);
  return outcome;
}

function neverEnded(limitMs: number): EsperantoError {
  return new EsperantoError(
    'failed_precondition',
    `The work given to world.hold has not ended after ${formatDuration(limitMs)} of real time. If it awaits a device ` +
      'or the world, it never will: hold only the parts outside the world. If it needs longer, raise its `limit`.',
  );
}

/** Adds the likely cause to a timeout that came while handlers of the caller's calls were running on these devices. */
export function explainTimeout(error: unknown, handling: () => readonly string[]): void {
  if (!(error instanceof EsperantoError) || error.code !== 'deadline_exceeded' || error.message.includes(REMEDY))
    return;
  // A call to one device is not explained by a handler on another.
  const named: readonly string[] = error.message.match(/(?<=\bto )[^\s@]+@[^\s/:]+(?=\/)/) ?? [];
  const device = handling().find((id) => named.length === 0 || named.includes(id));
  if (device === undefined) return;
  const { message, stack } = error;
  error.message +=
    ` A handler on ${device} was still running. Virtual time does not wait for a file, a timer or a database: ` +
    `if the handler does, have it ${REMEDY}.`;
  error.stack = stack?.replace(message, () => error.message);
}
