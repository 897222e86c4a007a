// What devices and mediators share of watching the quality of service.
import { MalformedError } from '../base/bytes.js';
import { firstChannelOf, LEVELS, type Pipe } from '../base/pipe.js';
import type { ControlInit } from './hop.js';

/** Of one device at a time. */
export const MOST_QOS_WATCHES = 64;
/** The most that a watch may ask for, and so be probed with: 100 Mbit/s. */
export const MOST_BYTES_PER_SECOND = 12_500_000;

/** A bound, or a reading, of each measure. One that is missing is not asked for, or not known yet. */
export interface Quality {
  /** One way. */
  readonly latencyMs?: number | undefined;
  readonly loss?: number | undefined;
  readonly bytesPerSecond?: number | undefined;
}

/** One stretch of a path, between two devices or domains. */
export interface HopQuality extends Quality {
  readonly from: string;
  readonly to: string;
  readonly down: boolean;
}

/** A pipe, and the way to send a control message over it. */
export interface Measurable {
  readonly pipe: Pipe;
  control(pdu: ControlInit, channel?: number): void;
}

export function pad(hop: Measurable, bytes: number): void {
  hop.control({ case: 'padding', value: new Uint8Array(bytes) }, firstChannelOf(LEVELS.length - 1));
}

export function checkBounds({ latencyMs, loss, bytesPerSecond }: Quality): Quality {
  const isWithin = (bound: number | undefined, most: number): boolean =>
    bound === undefined || (bound >= 0 && bound <= most);
  if (isWithin(latencyMs, Infinity) && isWithin(loss, 1) && isWithin(bytesPerSecond, MOST_BYTES_PER_SECOND))
    return { latencyMs, loss, bytesPerSecond };
  throw new MalformedError('a bound on the quality of service is out of range');
}
