// The calls that carry a file. Every call describes the whole file, so they may arrive in any order, any number of times.
import { platform } from '#platform';
import type { RangeSet } from '../../../shared/base/collections.js';
import { defineInterface } from '../../../shared/protocol/interface.js';
import { FILES_INTERFACE } from '../../../shared/protocol/scheduler.js';
import { wire } from '../../../shared/protocol/values/wire.js';
import type { Call } from '../../core/handlers.js';

export const PIECE_BYTES = 32 * 1024;
/** How much is read from a disk at once. */
export const BLOCK_BYTES = 8 * PIECE_BYTES;
export const LONGEST_NAME = 1024;

export interface Offer {
  readonly name: string;
  readonly size: number;
  readonly sha256: Uint8Array;
  /** Empty if it has none. */
  readonly key: string;
  /** Tells two sendings of one file apart. With a state file it outlives the sender's process. */
  readonly sending: string;
  /** What was left of the lease when the call was made. */
  readonly leaseMs: number;
}

export interface Answer {
  readonly state: 'unfinished' | 'delivered' | 'failed';
  /** The first and last of each run of pieces that the receiver has. */
  readonly runs: number[];
  /** Why it failed. */
  readonly code: string;
  readonly message: string;
}

export interface FileHandlers {
  $piece(args: { file: Offer; index: number; bytes: Uint8Array }, call: Call): Promise<void>;
  /** If the file is whole, the answer waits for its handler. */
  $ask(args: { file: Offer }, call: Call): Promise<Answer>;
  $cancel(args: { file: Offer }, call: Call): Promise<void>;
}

const file = wire.struct<Offer>('esperanto.File', {
  name: wire.boundedString(LONGEST_NAME),
  size: wire.double,
  sha256: wire.octetArray(32),
  key: wire.boundedString(1024),
  sending: wire.boundedString(32),
  leaseMs: wire.double,
});

export const ANSWER = wire.struct<Answer>('esperanto.FileAnswer', {
  state: wire.enumeration('esperanto.FileState', ['unfinished', 'delivered', 'failed']),
  runs: wire.sequence(wire.unsignedLong),
  code: wire.string,
  message: wire.string,
});

/** Methods that start with "$" are the broker's own, and raise no `expired` event: the file raises one for them all. */
export const Files = defineInterface<unknown, FileHandlers>(FILES_INTERFACE, {
  $piece: { kind: 'oneway', in: { file, index: wire.unsignedLong, bytes: wire.octets } },
  $ask: { kind: 'reqres', in: { file }, returns: ANSWER },
  $cancel: { kind: 'oneway', in: { file } },
});

/** An empty file has one piece too, or nothing would announce it. */
export function piecesIn(size: number): number {
  return Math.max(1, Math.ceil(size / PIECE_BYTES));
}

export function countOf(pieces: RangeSet): number {
  return [...pieces].reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

export function bytesIn(pieces: RangeSet, size: number): number {
  const count = piecesIn(size);
  return countOf(pieces) * PIECE_BYTES - (pieces.has(count - 1) ? count * PIECE_BYTES - size : 0);
}

/** A short name for some values, fit for a file's name on any system. */
export function digestOf(...values: (string | number)[]): string {
  return platform.toText(platform.crypto.sha256([JSON.stringify(values)]), 'hex', 0, 12);
}
