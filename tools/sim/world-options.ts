import { invalid, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import type { LinkQuality } from './link-quality.js';
import type { Drive } from './virtual/process.js';

/** Times are milliseconds, one way. Shares are from 0 to 1. */
export interface WorldLink {
  readonly delay?: number;
  /** Up to this much is added to each delay at random, which also reorders datagrams. */
  readonly jitter?: number;
  /** The share of datagrams lost. */
  readonly loss?: number;
  /** How many datagrams in a row a loss takes, on average. The share lost stays the same. */
  readonly burst?: number;
  /** The share of datagrams that arrive twice. */
  readonly duplicate?: number;
  /** The share of datagrams that are held back for up to 200 ms, so that later ones overtake them. */
  readonly reorder?: number;
  /** The share of datagrams that arrive with a bit changed. */
  readonly corrupt?: number;
  /** Datagrams of more bytes than this vanish. 1,472 unless given. */
  readonly mtu?: number;
  /** With false, streams pass and datagrams do not. */
  readonly udp?: boolean;
  /** Bytes a second, each way. */
  readonly bandwidth?: number;
  /** A datagram that would wait longer than this for the bandwidth is dropped. 100 unless given. */
  readonly buffer?: number;
}

export interface WorldDisk {
  /** Refuses every write that needs more room. */
  readonly full?: boolean;
  /** Refuses every write. */
  readonly failing?: boolean;
  /** Each write takes this many milliseconds longer. */
  readonly delay?: number;
}

type Check = (value: unknown, what: string) => number;

const LONGEST_TIME_MS = 2 ** 40;
/** The last moment that a `Date` can hold. */
const LATEST_DATE_MS = 8.64e15;

function between(least: number, most: number, wanted: string): Check {
  return (value, what) => {
    if (typeof value === 'number' && value >= least && value <= most) return value;
    throw invalid(`${what} is ${quote(value)}. Give ${wanted}.`);
  };
}

export const checkTime = between(0, LONGEST_TIME_MS, 'milliseconds, from 0 up');
const checkShare = between(0, 1, 'a share from 0 to 1');

export function checkFlag(value: unknown, what: string): boolean {
  if (typeof value === 'boolean') return value;
  throw invalid(`${what} is ${quote(value)}. Give true or false.`);
}

const LINK_NUMBERS = [
  ['delay', 'delayMs', checkTime],
  ['jitter', 'jitterMs', checkTime],
  ['loss', 'loss', checkShare],
  ['burst', 'burst', between(1, 1_000_000, 'a number of datagrams, from 1 to a million')],
  ['duplicate', 'duplicate', checkShare],
  ['reorder', 'reorder', checkShare],
  ['corrupt', 'corrupt', checkShare],
  ['mtu', 'mtuBytes', between(0, 65_535, 'bytes, from 0 to 65535')],
  ['bandwidth', 'bytesPerSecond', between(1, Infinity, 'bytes a second, from 1 up')],
  ['buffer', 'bufferMs', checkTime],
] as const;

/** Holds only what was given. */
export function checkLink(link: WorldLink | undefined, what: string): Partial<LinkQuality> {
  checkOptionNames(link, [...LINK_NUMBERS.map(([name]) => name), 'udp'], what);
  const quality: { -readonly [Key in keyof LinkQuality]?: LinkQuality[Key] } = {};
  for (const [name, key, check] of LINK_NUMBERS) {
    if (link?.[name] !== undefined) quality[key] = check(link[name], `${what}.${name}`);
  }
  if (link?.udp !== undefined) quality.udp = checkFlag(link.udp, `${what}.udp`);
  return quality;
}

export function checkDisk(disk: WorldDisk): Drive {
  checkOptionNames(disk, ['full', 'failing', 'delay'], 'disk');
  const { full = false, failing = false, delay = 0 } = disk;
  return {
    isFull: checkFlag(full, 'disk.full'),
    isFailing: checkFlag(failing, 'disk.failing'),
    delayMs: checkTime(delay, 'disk.delay'),
  };
}

/** How far to move a wall clock that reads `wallMs`. */
export function checkStep(step: unknown, wallMs: number): number {
  const stepMs = step instanceof Date ? step.getTime() - wallMs : step;
  if (typeof stepMs === 'number' && wallMs + stepMs >= 0 && wallMs + stepMs <= LATEST_DATE_MS) return stepMs;
  throw invalid(`The clock's step is ${quote(step)}. Give milliseconds or a Date, leading to a time in 1970 or later.`);
}
