import { MalformedError } from '../base/bytes.js';
import { EsperantoError } from '../base/errors.js';
import { PIPE_CHANNELS } from '../base/pipe.js';
import { BULK_MESSAGE_BYTES, FLOW_WINDOW_BYTES } from './frames.js';

/** Twice the window, because a resend may be cut differently and overlap what is held. */
const EARLY_BYTES = 2 * FLOW_WINDOW_BYTES;
const EARLY_PIECES = 16_384;
/** Beside one bulk message: an ordinary one on each channel, and one that lay complete behind a gap. */
const UNFINISHED_SLACK_BYTES = PIPE_CHANNELS * BULK_MESSAGE_BYTES + FLOW_WINDOW_BYTES;
const LONGEST_PREFIX_SCALE = 128 ** 4;

interface Piece {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** A channel in the middle of something. Between messages a channel is only its offset. */
class Assembly {
  /** Pieces beyond a gap, in ascending order. */
  readonly early: Piece[] = [];
  length = 0;
  prefixScale = 1;
  message: Buffer | undefined;
  filled = 0;

  get idle(): boolean {
    return this.early.length === 0 && this.prefixScale === 1 && this.message === undefined;
  }
}

/** The receiving half of every channel: puts stream frames in order and cuts them into messages. */
export class ReceiveStreams {
  /** Stream bytes put in order so far, over all channels. */
  orderedBytes = 0;
  readonly #maxMessageBytes: number;
  readonly #complete: (bytes: Uint8Array, channel: number) => void;
  readonly #offsets: number[] = [];
  readonly #assemblies: (Assembly | undefined)[] = [];
  #earlyBytes = 0;
  #earlyPieces = 0;
  #unfinishedBytes = 0;

  constructor(maxMessageBytes: number, complete: (bytes: Uint8Array, channel: number) => void) {
    this.#maxMessageBytes = maxMessageBytes;
    this.#complete = complete;
  }

  /** Returns false if there is no room to hold the bytes, which must then go unacknowledged. */
  accept(channel: number, offset: number, bytes: Uint8Array): boolean {
    if (channel >= PIPE_CHANNELS) throw new MalformedError('a channel number is too high');
    const assembly = this.#assemblies[channel] ?? new Assembly();
    let accepted = true;
    if (offset > this.#offsetOf(channel)) accepted = this.#hold(assembly.early, offset, bytes);
    else {
      this.#append(channel, assembly, offset, bytes);
      if (assembly.early.length > 0) this.#release(channel, assembly);
    }
    this.#assemblies[channel] = assembly.idle ? undefined : assembly;
    return accepted;
  }

  clear(): void {
    this.#assemblies.length = 0;
  }

  #offsetOf(channel: number): number {
    return this.#offsets[channel] ?? 0;
  }

  #hold(early: Piece[], offset: number, bytes: Uint8Array): boolean {
    const before = early.findLastIndex((piece) => piece.offset <= offset);
    const previous = early[before];
    if (previous !== undefined && previous.offset + previous.bytes.length >= offset + bytes.length) return true;
    if (this.#earlyBytes + bytes.length > EARLY_BYTES || this.#earlyPieces >= EARLY_PIECES) return false;
    // A copy, or a small piece would keep its whole datagram in memory.
    early.splice(before + 1, 0, { offset, bytes: new Uint8Array(bytes) });
    this.#earlyBytes += bytes.length;
    this.#earlyPieces++;
    return true;
  }

  #release(channel: number, assembly: Assembly): void {
    let released = 0;
    for (const { offset, bytes } of assembly.early) {
      if (offset > this.#offsetOf(channel)) break;
      this.#append(channel, assembly, offset, bytes);
      this.#earlyBytes -= bytes.length;
      released++;
    }
    assembly.early.splice(0, released);
    this.#earlyPieces -= released;
  }

  #append(channel: number, assembly: Assembly, offset: number, bytes: Uint8Array): void {
    let at = this.#offsetOf(channel) - offset;
    if (at >= bytes.length) return;
    this.orderedBytes += bytes.length - at;
    this.#offsets[channel] = offset + bytes.length;
    while (at < bytes.length) {
      const { message } = assembly;
      if (message === undefined) {
        const length = this.#readPrefix(assembly, bytes[at++] ?? 0);
        if (length < 0) continue;
        if (at + length <= bytes.length) this.#complete(bytes.subarray(at, (at += length)), channel);
        else assembly.message = this.#allocate(length);
        continue;
      }
      const part = bytes.subarray(at, at + message.length - assembly.filled);
      message.set(part, assembly.filled);
      at += part.length;
      assembly.filled += part.length;
      if (assembly.filled < message.length) return;
      assembly.message = undefined;
      assembly.filled = 0;
      this.#unfinishedBytes -= message.length;
      this.#complete(message, channel);
    }
  }

  /** Takes one byte of a length prefix. Returns the length, or -1 if more bytes follow. */
  #readPrefix(assembly: Assembly, byte: number): number {
    const length = assembly.length + (byte & 127) * assembly.prefixScale;
    const more = byte >= 128;
    assembly.length = more ? length : 0;
    assembly.prefixScale = more ? assembly.prefixScale * 128 : 1;
    if (assembly.prefixScale > LONGEST_PREFIX_SCALE) throw new MalformedError('a message length is too long');
    if (more) return -1;
    if (length <= this.#maxMessageBytes) return length;
    throw new EsperantoError(
      'resource_exhausted',
      `A message of ${length} bytes is over the receiver's limit of ${this.#maxMessageBytes}. Send less at once, or raise the limit.`,
    );
  }

  #allocate(length: number): Buffer {
    this.#unfinishedBytes += length;
    if (this.#unfinishedBytes > this.#maxMessageBytes + UNFINISHED_SLACK_BYTES) {
      throw new MalformedError('too many large messages are under way');
    }
    return Buffer.allocUnsafe(length);
  }
}
