import { isUtf8 } from 'node:buffer';
import { ByteReader, MalformedError } from '../../base/bytes.js';
import * as tags from './format.js';

/** A varint of this many bytes holds 49 bits, which a `number` keeps exactly. */
const SHORT_VARINT_BYTES = 7;
/** Below this, a loop in JavaScript beats the call into Node. */
const SHORT_TEXT = 10;

/** Walks the messages of idl/value.proto, whatever the order of their fields. */
export class ValueReader extends ByteReader {
  /** Where the entry that `nextEntry` opened ends. Save it before reading the value, which may open others. */
  entryEnd = 0;
  #nameStart = 0;
  #nameEnd = 0;

  /** Opens the next entry of a `Params` that ends at `end`: returns its value's tag, and stands before that value. */
  nextEntry(end: number): number | undefined {
    while (this.position < end) {
      const tag = this.tag();
      if (tag === tags.ENTRY) return this.#open(end);
      this.skip(tag);
    }
    this.#expectAt(end);
    return undefined;
  }

  /** Stands before each element of a `Sequence` in turn, packed or not. `visit` must read it. */
  eachElement(visit: (tag: number) => void): void {
    const end = this.enter();
    while (this.position < end) {
      const tag = this.tag();
      const numeric = tags.numericTagOf(tag);
      if (tag === tags.ENTRY) {
        const valueTag = this.#open(end);
        const { entryEnd } = this;
        visit(valueTag);
        this.position = entryEnd;
      } else if (numeric === undefined) {
        this.skip(tag);
      } else if (numeric === tag) {
        visit(tag);
      } else {
        const runEnd = this.#enterWithin(end);
        while (this.position < runEnd) visit(numeric);
        this.#expectAt(runEnd);
      }
    }
    this.#expectAt(end);
  }

  /** The name of the open entry. */
  name(): string {
    return this.#decode(this.#nameStart, this.#nameEnd);
  }

  nameIs(utf8: Uint8Array): boolean {
    const start = this.#nameStart;
    if (this.#nameEnd - start !== utf8.length) return false;
    for (let index = 0; index < utf8.length; index++) if (this.buffer[start + index] !== utf8[index]) return false;
    return true;
  }

  /** The depth of what lies inside a struct or sequence that is being read at `depth`. */
  deeper(depth: number): number {
    if (depth < tags.MAX_DEPTH) return depth + 1;
    throw new MalformedError(`a value is nested more than ${tags.MAX_DEPTH} deep`);
  }

  tag(): number {
    const tag = this.varint();
    if (tag < 8 || tag > 0xffffffff) throw new MalformedError('a field has no valid number');
    return tag;
  }

  /** Like `string`, but refuses what is not UTF-8. */
  text(): string {
    const end = this.enter();
    const start = this.position;
    this.position = end;
    return this.#decode(start, end);
  }

  /** Reads any value that is a boolean, a number or text. Returns undefined, and reads nothing, for other tags. */
  scalar(tag: number): boolean | number | bigint | string | undefined {
    if (tag === tags.STRING || tag === tags.ENUM) return this.text();
    if (tag === tags.BOOLEAN) return this.varint() !== 0;
    if (tag === tags.FIXED) return this.#decimal();
    if (tag !== tags.CHAR) return this.numeric(tag);
    const text = this.text();
    if (text.length !== 1 || text.charCodeAt(0) > 0xff) throw new MalformedError('a char is out of range');
    return text;
  }

  /** Reads a number of any type. Returns undefined, and reads nothing, for other tags. */
  numeric(tag: number): number | bigint | undefined {
    switch (tag) {
      case tags.DOUBLE:
        return this.double();
      case tags.LONG:
        return unzigzag(this.#unsigned(0xffffffff));
      case tags.SHORT:
        return unzigzag(this.#unsigned(0xffff));
      case tags.OCTET:
        return this.#unsigned(0xff);
      case tags.UNSIGNED_SHORT:
        return this.#unsigned(0xffff);
      case tags.UNSIGNED_LONG:
        return this.#unsigned(0xffffffff);
      case tags.FLOAT:
        this.position += 4;
        if (this.position > this.buffer.length) throw new MalformedError('the message is cut short');
        return this.buffer.readFloatLE(this.position - 4);
      case tags.UNSIGNED_LONG_LONG:
        return this.#unsigned64();
      case tags.LONG_LONG: {
        const zigzag = this.#unsigned64();
        return (zigzag >> 1n) ^ -(zigzag & 1n);
      }
      default:
        return undefined;
    }
  }

  #decimal(): string {
    const text = this.text();
    if (!tags.DECIMAL.test(text)) throw new MalformedError('a fixed-point number is not a decimal');
    return text;
  }

  #open(limit: number): number {
    const end = this.#enterWithin(limit);
    let valueTag = tags.UNKNOWN;
    let valueStart = end;
    this.#nameStart = this.#nameEnd = 0;
    while (this.position < end) {
      const tag = this.tag();
      if (tag === tags.NAME) {
        this.#nameEnd = this.enter();
        this.#nameStart = this.position;
        this.position = this.#nameEnd;
        continue;
      }
      if (tags.kindOf(tag) !== undefined) {
        valueTag = tag;
        valueStart = this.position;
      }
      this.skip(tag);
    }
    this.#expectAt(end);
    this.entryEnd = end;
    this.position = valueStart;
    return valueTag;
  }

  #enterWithin(limit: number): number {
    const end = this.enter();
    if (end > limit) throw new MalformedError('a part runs past the end of the whole');
    return end;
  }

  #expectAt(end: number): void {
    if (this.position !== end) throw new MalformedError('a part runs past the end of the whole');
  }

  #unsigned(max: number): number {
    const value = this.varint();
    if (value > max) throw new MalformedError('a number is out of the range of its type');
    return value;
  }

  #unsigned64(): bigint {
    let low = 0;
    for (let count = 0, scale = 1; count < SHORT_VARINT_BYTES; count++, scale *= 128) {
      const byte = this.byte();
      low += (byte & 127) * scale;
      if (byte < 128) return BigInt(low);
    }
    return (BigInt(this.#unsigned(0x7fff)) << 49n) | BigInt(low);
  }

  #decode(start: number, end: number): string {
    if (end - start <= SHORT_TEXT) {
      let ascii = '';
      let position = start;
      for (; position < end; position++) {
        const code = this.buffer[position] ?? 128;
        if (code > 127) break;
        ascii += String.fromCharCode(code);
      }
      if (position === end) return ascii;
    }
    const text = this.buffer.toString('utf8', start, end);
    if (text.includes('\ufffd') && !isUtf8(this.buffer.subarray(start, end))) {
      throw new MalformedError('a string is not UTF-8');
    }
    return text;
  }
}

function unzigzag(value: number): number {
  return (value >>> 1) ^ -(value & 1);
}
