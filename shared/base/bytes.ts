import { platform } from '#platform';

/** Bytes from outside that do not parse. Ordinary weather: count it and drop it. */
export class MalformedError extends Error {
  override readonly name: string = 'MalformedError';
}

/** Below this, a loop in JavaScript beats the call into the platform. */
const SHORT_TEXT = 24;
/** The most that one character takes in UTF-8. */
const CHARACTER_BYTES = 4;
const SLAB_BYTES = 64 * 1024;

export function varintLength(value: number): number {
  let length = 1;
  for (let rest = value; rest >= 128; rest = Math.floor(rest / 128)) length++;
  return length;
}

/** A whole number of either sign as one that makes a short varint. */
export function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * Math.abs(value);
}

export function unzigzag(value: number): number {
  return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
}

export function joined(head: Uint8Array, tail: Uint8Array | undefined): Uint8Array {
  return tail === undefined ? head : platform.concat([head, tail]);
}

export function viewOf({ buffer, byteOffset, length }: Uint8Array): DataView {
  return new DataView(buffer, byteOffset, length);
}

/** A whole number of `length` bytes, lowest first, as are the other numbers here. The caller checks the bounds. */
export function readUint(bytes: Uint8Array, at: number, length: number): number {
  let value = 0;
  for (let index = at + length - 1; index >= at; index--) value = value * 256 + (bytes[index] ?? 0);
  return value;
}

export function writeUint(value: number, to: Uint8Array, at: number, length: number): void {
  for (let index = 0, rest = value; index < length; index++, rest = Math.floor(rest / 256)) to[at + index] = rest;
}

/** Floating-point numbers pass through this, since a view of their own bytes would have to be made for each. */
const scratch = new DataView(new ArrayBuffer(8));

export function readFloat(bytes: Uint8Array, at: number, length: 4 | 8): number {
  for (let word = 0, from = at; word < length; word += 4, from += 4) {
    const low = (bytes[from] ?? 0) | ((bytes[from + 1] ?? 0) << 8);
    scratch.setInt32(word, low | ((bytes[from + 2] ?? 0) << 16) | ((bytes[from + 3] ?? 0) << 24), true);
  }
  return length === 8 ? scratch.getFloat64(0, true) : scratch.getFloat32(0, true);
}

/** Returns the position after it. */
export function writeFloat(value: number, to: Uint8Array, at: number, length: 4 | 8): number {
  if (length === 8) scratch.setFloat64(0, value, true);
  else scratch.setFloat32(0, value, true);
  for (let word = 0; word < length; word += 4) {
    const bits = scratch.getInt32(word, true);
    to[at + word] = bits;
    to[at + word + 1] = bits >> 8;
    to[at + word + 2] = bits >> 16;
    to[at + word + 3] = bits >> 24;
  }
  return at + length;
}

/**
 * Writes the primitives of the Protocol Buffers encoding, one message after another into a shared slab.
 * The hot paths use this, and not the generated codecs, because those reflect on a schema for every field.
 */
export class ByteWriter {
  #buffer = platform.allocateUnpooled(0);
  /** The free end of the slab, set aside while a large message has memory of its own. */
  #spare: Uint8Array | undefined;
  #start = 0;
  #position = 0;

  /** Bytes written since the last `finish`. */
  get length(): number {
    return this.#position - this.#start;
  }

  byte(value: number): this {
    this.#reserve(1);
    this.#buffer[this.#position++] = value;
    return this;
  }

  /** A whole number from 0 to 2^53 - 1. */
  varint(value: number): this {
    this.#reserve(8);
    this.#position = this.#putVarint(value, this.#position);
    return this;
  }

  /** A tag, then a whole number. */
  field(tag: number, value: number): this {
    this.#reserve(16);
    this.#position = this.#putVarint(value, this.#putVarint(tag, this.#position));
    return this;
  }

  double(value: number): this {
    this.#reserve(8);
    this.#position = writeFloat(value, this.#buffer, this.#position, 8);
    return this;
  }

  float(value: number): this {
    this.#reserve(4);
    this.#position = writeFloat(value, this.#buffer, this.#position, 4);
    return this;
  }

  raw(bytes: Uint8Array): this {
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.#position);
    this.#position += bytes.length;
    return this;
  }

  /** A length, then the bytes. */
  bytes(bytes: Uint8Array): this {
    return this.varint(bytes.length).raw(bytes);
  }

  /** A length, then UTF-8. */
  string(text: string): this {
    if (this.#putAscii(text)) return this;
    const length = platform.utf8Length(text);
    this.varint(length).#reserve(length);
    this.#position += platform.writeUtf8(text, this.#buffer, this.#position, length);
    return this;
  }

  /** Starts a length-prefixed part whose size is not known yet. Hand the result to `end`, with the same `leastBytes`. */
  begin(leastBytes = 0): number {
    return this.varint(leastBytes).length;
  }

  /** `tailBytes` more of the part will follow this message. The part is moved if its length needs more room. */
  end(begun: number, tailBytes = 0, leastBytes = 0): this {
    const length = this.length - begun + tailBytes;
    const prefixBytes = varintLength(leastBytes);
    const extra = varintLength(length) - prefixBytes;
    if (extra > 0) {
      this.#reserve(extra);
      this.#buffer.copyWithin(this.#start + begun + extra, this.#start + begun, this.#position);
      this.#position += extra;
    }
    this.#putVarint(length, this.#start + begun - prefixBytes);
    return this;
  }

  /** The message so far, which is never written to again. It shares a slab: copy what you keep for long. */
  finish(): Uint8Array {
    const message = this.#buffer.subarray(this.#start, this.#position);
    this.#start = this.#position;
    if (this.#spare !== undefined) {
      this.#buffer = this.#spare;
      this.#spare = undefined;
      this.#start = this.#position = 0;
    }
    return message;
  }

  /** Throws away the message so far. */
  discard(): void {
    this.#position = this.#start;
  }

  #putVarint(value: number, at: number): number {
    let position = at;
    let rest = value;
    for (; rest >= 128; rest = rest > 0x7fffffff ? Math.floor(rest / 128) : rest >> 7) {
      this.#buffer[position++] = (rest & 127) | 128;
    }
    this.#buffer[position] = rest;
    return position + 1;
  }

  /** Writes nothing, and returns false, if the text is not all ASCII. Counting its bytes first would cost more. */
  #putAscii(text: string): boolean {
    const { length } = text;
    this.#reserve(length + 2 * CHARACTER_BYTES + 1);
    const buffer = this.#buffer;
    const at = this.#putVarint(length, this.#position);
    // With room for one character more, any other text takes more bytes than it has characters.
    if (length > SHORT_TEXT) {
      if (platform.writeUtf8(text, buffer, at, length + CHARACTER_BYTES) !== length) return false;
    } else {
      for (let index = 0; index < length; index++) {
        const code = text.charCodeAt(index);
        if (code > 127) return false;
        buffer[at + index] = code;
      }
    }
    this.#position = at + length;
    return true;
  }

  #reserve(bytes: number): void {
    if (this.#position + bytes > this.#buffer.length) this.#grow(bytes);
  }

  #grow(bytes: number): void {
    const { length } = this;
    const wantedBytes = 2 * length + bytes + 64;
    if (wantedBytes > SLAB_BYTES) this.#spare ??= this.#buffer.subarray(this.#start);
    const slab = platform.allocateUnpooled(Math.max(SLAB_BYTES, wantedBytes));
    slab.set(this.#buffer.subarray(this.#start, this.#position));
    this.#buffer = slab;
    this.#start = 0;
    this.#position = length;
  }
}

/** Reads what `ByteWriter` writes. Every read is checked, and fails with a `MalformedError`. */
export class ByteReader {
  readonly buffer: Uint8Array;
  #view: DataView | undefined;

  constructor(
    bytes: Uint8Array,
    public position = 0,
  ) {
    this.buffer = platform.native(bytes);
  }

  get done(): boolean {
    return this.position >= this.buffer.length;
  }

  byte(): number {
    const value = this.buffer[this.position++];
    if (value === undefined) throw new MalformedError('the message is cut short');
    return value;
  }

  varint(): number {
    const { buffer } = this;
    let at = this.position;
    let value = 0;
    // Most numbers fit in 28 bits, and so need no arithmetic in floating point.
    for (let shift = 0; shift < 28 && at < buffer.length; shift += 7) {
      const byte = buffer[at++] ?? 0;
      value |= (byte & 127) << shift;
      if (byte >= 128) continue;
      this.position = at;
      return value;
    }
    return this.#restOfVarint(value, at);
  }

  double(): number {
    return readFloat(this.buffer, this.#advance(8), 8);
  }

  float(): number {
    return readFloat(this.buffer, this.#advance(4), 4);
  }

  /** A view of the next bytes, not a copy. */
  raw(length: number): Uint8Array {
    return this.buffer.subarray(this.#advance(length), this.position);
  }

  bytes(): Uint8Array {
    return this.raw(this.varint());
  }

  string(): string {
    return platform.toText(this.buffer, 'utf8', this.#advance(this.varint()), this.position);
  }

  /** Whether the bytes from here to `end` are those of `part`, which has at least four. It compares four at a time. */
  isAt(part: DataView, end: number): boolean {
    const { position } = this;
    const last = end - position - 4;
    if (last + 4 !== part.byteLength) return false;
    const view = (this.#view ??= viewOf(this.buffer));
    for (let at = 0; at < last; at += 4)
      if (part.getInt32(at, true) !== view.getInt32(position + at, true)) return false;
    return part.getInt32(last, true) === view.getInt32(end - 4, true);
  }

  /** Reads the length of a nested part and returns the position at which the part ends. */
  enter(): number {
    const end = this.varint() + this.position;
    if (end > this.buffer.length) throw new MalformedError('the message is cut short');
    return end;
  }

  /** Passes over the value of a Protocol Buffers field that this version does not know. */
  skip(tag: number): void {
    const wireType = tag & 7;
    if (wireType === 0) while (this.byte() >= 128);
    else if (wireType === 1) this.#advance(8);
    else if (wireType === 2) this.#advance(this.varint());
    else if (wireType === 5) this.#advance(4);
    else throw new MalformedError('a field has an unknown wire type');
  }

  #restOfVarint(lowBits: number, at: number): number {
    let value = lowBits;
    this.position = at;
    for (let scale = 2 ** 28, byte = 128; byte >= 128; scale *= 128) {
      if (scale > Number.MAX_SAFE_INTEGER) throw new MalformedError('a number is too long');
      byte = this.byte();
      value += (byte & 127) * scale;
    }
    if (value > Number.MAX_SAFE_INTEGER) throw new MalformedError('a number is too large');
    return value;
  }

  #advance(length: number): number {
    const start = this.position;
    if (start + length > this.buffer.length) throw new MalformedError('the message is cut short');
    this.position = start + length;
    return start;
  }
}
