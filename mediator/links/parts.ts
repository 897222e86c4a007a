import { MalformedError } from '../../shared/base/bytes.js';
import { PIPE_MESSAGE_BYTES } from '../../shared/base/pipe.js';
import { PIECE_BYTES } from './pieces.js';
import { sharedRanges } from './shared-ranges.js';

const MOST_SHARED_A_MESSAGE = 4_096;
const MOST_PARTS_A_MESSAGE = 4 * MOST_SHARED_A_MESSAGE + PIPE_MESSAGE_BYTES / PIECE_BYTES;

/** A stretch of a message, which a relay passes on without waiting for the rest. */
export interface Part {
  readonly bytes: Uint8Array;
  /** Of an event or an announcement, so that the same bytes may be on their way to other domains. */
  readonly isShared: boolean;
  /** The message's channel, on its last part. */
  readonly ends: number | undefined;
}

/** What a part counts for in a window. Not nothing, even if it is empty. */
export function weightOf({ bytes }: Part): number {
  return bytes.length + 1;
}

/** Cuts a message so that what is shared makes the same parts in whichever message it is. */
export function partsOf(message: Uint8Array, channel: number): Part[] {
  const parts: Part[] = [];
  let position = 0;
  const cutUpTo = (end: number, isShared: boolean): void => {
    while (position < end) {
      const bytes = message.subarray(position, (position = Math.min(end, position + PIECE_BYTES)));
      parts.push({ bytes, isShared, ends: position === message.length ? channel : undefined });
    }
  };
  for (const [start, end] of sharedRanges(message).slice(0, MOST_SHARED_A_MESSAGE)) {
    cutUpTo(start, false);
    cutUpTo(end, true);
  }
  cutUpTo(message.length, false);
  return parts.length > 0 ? parts : [{ bytes: message, isShared: false, ends: channel }];
}

export class PartJoiner {
  #held: Uint8Array[] = [];
  #heldBytes = 0;

  add({ bytes, ends }: Part, deliver: (message: Uint8Array, channel: number) => void): void {
    if (ends !== undefined && this.#held.length === 0) return deliver(bytes, ends);
    this.#heldBytes += bytes.length;
    if (this.#held.push(bytes) > MOST_PARTS_A_MESSAGE || this.#heldBytes > PIPE_MESSAGE_BYTES) {
      throw new MalformedError('a message is too long');
    }
    if (ends === undefined) return;
    const message = Buffer.concat(this.#held, this.#heldBytes);
    this.#held = [];
    this.#heldBytes = 0;
    deliver(message, ends);
  }
}
