import type { ByteWriter } from '../../base/bytes.js';
import * as tags from './format.js';
import { mismatch } from './misfit.js';
import { sentAs, type WireType } from './wire-type.js';

interface Numeric<T> {
  name: string;
  tag: number;
  /** Completes "must be …". */
  expected: string;
  /** What a caller may pass, as a `T`; undefined if it does not fit. */
  accept: (value: unknown) => T | undefined;
  /** The same for a number that arrived under `tag`. */
  convert: (value: number | bigint, tag: number) => T | undefined;
  encode: (writer: ByteWriter, value: T) => void;
}

function numeric<T>({ name, tag, expected, accept, convert, encode }: Numeric<T>): WireType<T> {
  function put(writer: ByteWriter, value: unknown): void {
    const accepted = accept(value);
    if (accepted === undefined) throw mismatch(value, expected);
    encode(writer, accepted);
  }
  function fit(sent: number | bigint, sentTag: number): T {
    const value = convert(sent, sentTag);
    if (value === undefined) throw mismatch(sent, expected);
    return value;
  }
  return {
    name,
    packing: { tag: tags.packedTagOf(tag), put, fit },
    write: (writer, value) => put(writer.byte(tag), value),
    read(reader, sentTag) {
      const sent = reader.numeric(sentTag);
      if (sent === undefined) throw sentAs(sentTag, name);
      return fit(sent, sentTag);
    },
  };
}

function integer(name: string, tag: number, min: number, max: number): WireType<number> {
  // Adding zero turns -0, which no integer type has, into 0.
  const accept = (value: unknown): number | undefined =>
    typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max ? value + 0 : undefined;
  return numeric({
    name,
    tag,
    expected: `a whole number from ${min} to ${max} (${name})`,
    accept,
    convert: (value) => accept(Number(value)),
    encode:
      min < 0
        ? (writer, value) => writer.varint(((value << 1) ^ (value >> 31)) >>> 0)
        : (writer, value) => writer.varint(value),
  });
}

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

function putUnsigned64(writer: ByteWriter, value: bigint): void {
  let rest = value;
  for (; rest > MAX_SAFE; rest >>= 7n) writer.byte(Number(rest & 127n) | 128);
  writer.varint(Number(rest));
}

function integer64(name: string, tag: number, min: bigint, max: bigint): WireType<bigint> {
  const inRange = (value: bigint): bigint | undefined => (value >= min && value <= max ? value : undefined);
  return numeric({
    name,
    tag,
    expected: `a bigint from ${min} to ${max} (${name})`,
    accept(value) {
      if (typeof value === 'bigint') return inRange(value);
      // A larger number may already have lost the digits that its writer meant.
      return typeof value === 'number' && Number.isSafeInteger(value) ? inRange(BigInt(value)) : undefined;
    },
    convert: (value) => (typeof value === 'bigint' || Number.isInteger(value) ? inRange(BigInt(value)) : undefined),
    encode: min < 0n ? (writer, value) => putUnsigned64(writer, (value << 1n) ^ (value >> 63n)) : putUnsigned64,
  });
}

function exactly(value: number | bigint, rounded: number): number | undefined {
  return BigInt(rounded) === BigInt(value) ? rounded : undefined;
}

function toFloat(value: unknown): number | undefined {
  if (typeof value !== 'number') return undefined;
  const rounded = Math.fround(value);
  return Number.isFinite(value) && !Number.isFinite(rounded) ? undefined : rounded;
}

const floatBytes = Buffer.alloc(4);

/** It travels as a short. */
export const int8 = integer('int8', tags.SHORT, -0x80, 0x7f);

/** A bit field of up to 32 bits. */
export function bits(width: number): WireType<number> {
  return integer(`bitfield<${width}>`, tags.UNSIGNED_LONG, 0, 2 ** width - 1);
}

/** A bit field of up to 64 bits. */
export function bigBits(width: number): WireType<bigint> {
  return integer64(`bitfield<${width}>`, tags.UNSIGNED_LONG_LONG, 0n, 2n ** BigInt(width) - 1n);
}

/** The types that have tags of their own. */
export const numbers = {
  octet: integer('octet', tags.OCTET, 0, 0xff),
  short: integer('short', tags.SHORT, -0x8000, 0x7fff),
  unsignedShort: integer('unsigned short', tags.UNSIGNED_SHORT, 0, 0xffff),
  long: integer('long', tags.LONG, -0x80000000, 0x7fffffff),
  unsignedLong: integer('unsigned long', tags.UNSIGNED_LONG, 0, 0xffffffff),
  longLong: integer64('long long', tags.LONG_LONG, -(2n ** 63n), 2n ** 63n - 1n),
  unsignedLongLong: integer64('unsigned long long', tags.UNSIGNED_LONG_LONG, 0n, 2n ** 64n - 1n),
  float: numeric<number>({
    name: 'float',
    tag: tags.FLOAT,
    expected: 'a number that a float can hold',
    accept: toFloat,
    convert: (value, tag) =>
      tag === tags.FLOAT || tag === tags.DOUBLE ? toFloat(value) : exactly(value, Math.fround(Number(value))),
    encode(writer, value) {
      floatBytes.writeFloatLE(value);
      writer.raw(floatBytes);
    },
  }),
  double: numeric<number>({
    name: 'double',
    tag: tags.DOUBLE,
    expected: 'a number (double)',
    accept: (value) => (typeof value === 'number' ? value : undefined),
    convert: (value) => (typeof value === 'number' ? value : exactly(value, Number(value))),
    encode: (writer, value) => writer.double(value),
  }),
};
