import type { ByteReader } from '../base/bytes.js';
import { EsperantoError } from '../base/errors.js';
import { LARGEST_DATAGRAM_BYTES } from './datagram.js';
import { SilenceError } from './silence.js';

/** The first byte of a frame. */
export const PADDING = 0;
export const PING = 1;
export const ACK = 2;
export const STREAM = 3;
export const CLOCK = 4;
export const CHALLENGE = 5;
export const RESPONSE = 6;
export const CLOSE = 7;

/** The most stream bytes that may be sent beyond those the receiver has put in order. */
export const FLOW_WINDOW_BYTES = 4 * 1024 * 1024;
/** A connection carries one message larger than this at a time, which bounds the receiver's memory. */
export const BULK_MESSAGE_BYTES = 1024 * 1024;
/** The longest that an acknowledgement waits for a packet to ride in. */
export const ACK_DELAY_MS = 5;

/** The second byte of a close. Any but the first is followed by a code and a message. */
const CLOSED_CLEANLY = 0;
const CLOSED_FOR_CAUSE = 1;
const CLOSED_FOR_SILENCE = 2;

const CLOSE_CODE_BYTES = 64;
const CLOSE_MESSAGE_BYTES = 700;

/** Gathers one packet's frames. Unlike `ByteWriter` it reuses its memory, because sealing copies the frames out. */
export class FrameWriter {
  readonly #buffer = Buffer.allocUnsafeSlow(LARGEST_DATAGRAM_BYTES);
  length = 0;

  byte(value: number): this {
    this.#buffer[this.length++] = value;
    return this;
  }

  varint(value: number): this {
    let rest = value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.byte((rest & 127) | 128);
    return this.byte(rest);
  }

  double(value: number): this {
    this.length = this.#buffer.writeDoubleLE(value, this.length);
    return this;
  }

  raw(bytes: Uint8Array): this {
    this.#buffer.set(bytes, this.length);
    this.length += bytes.length;
    return this;
  }

  /** Writes a string as `ByteReader` reads it, cut to at most `limitBytes`. */
  string(text: string, limitBytes: number): this {
    const bytes = Buffer.allocUnsafe(limitBytes);
    const length = bytes.write(text);
    return this.varint(length).raw(bytes.subarray(0, length));
  }

  padTo(length: number): this {
    this.#buffer.fill(PADDING, this.length, length);
    this.length = length;
    return this;
  }

  /** The frames so far, valid until the next write. */
  finish(): Buffer {
    const frames = this.#buffer.subarray(0, this.length);
    this.length = 0;
    return frames;
  }
}

/** The message is cut so that the frame fits in `roomBytes`. */
export function writeClose(writer: FrameWriter, cause: EsperantoError | undefined, roomBytes = Infinity): void {
  writer.byte(CLOSE);
  if (cause === undefined) return void writer.byte(CLOSED_CLEANLY);
  writer.byte(cause instanceof SilenceError ? CLOSED_FOR_SILENCE : CLOSED_FOR_CAUSE);
  writer.string(cause.code, CLOSE_CODE_BYTES);
  const lengthBytes = 2;
  writer.string(cause.message, Math.max(0, Math.min(CLOSE_MESSAGE_BYTES, roomBytes - writer.length - lengthBytes)));
}

export function readClose(reader: ByteReader): EsperantoError | undefined {
  const manner = reader.byte();
  if (manner === CLOSED_CLEANLY) return undefined;
  const [code, message] = [reader.string(), reader.string()];
  return manner === CLOSED_FOR_SILENCE ? new SilenceError(message) : new EsperantoError(code, message);
}
