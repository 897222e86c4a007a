import { type BinaryReader, type BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { Element, Entry, ScalarName } from '../../../compiler/proto/schema.js';
import { mismatch } from '../../../shared/protocol/values/codec.js';

interface ScalarCodec {
  readonly wireType: WireType;
  /** What a field holds that was not sent. */
  readonly zero: unknown;
  read(reader: BinaryReader): unknown;
  write(writer: BinaryWriter, value: unknown): void;
}

function codec<T>(
  wireType: WireType,
  zero: T,
  read: (reader: BinaryReader) => T,
  write: (writer: BinaryWriter, value: T) => void,
): ScalarCodec {
  const isOfType = (value: unknown): value is T => typeof value === typeof zero;
  return {
    wireType,
    zero,
    read,
    write(writer, value) {
      if (!isOfType(value)) throw mismatch(value, `of the type ${typeof zero}`);
      write(writer, value);
    },
  };
}

const { Varint, Bit32, Bit64, LengthDelimited } = WireType;

// Numbers of 32 bits are read whole. One from a program that was built with a wider type is then refused as too
// large, where protobuf's own rule would drop its high bits.
// prettier-ignore
export const SCALARS: Readonly<Record<ScalarName, ScalarCodec>> = {
  bool: codec(Varint, false, (from) => from.bool(), (to, value) => to.bool(value)),
  int32: codec(Varint, 0, (from) => Number(from.int64()), (to, value) => to.int32(value)),
  uint32: codec(Varint, 0, (from) => Number(from.uint64()), (to, value) => to.uint32(value)),
  int64: codec(Varint, 0n, (from) => BigInt(from.int64()), (to, value) => to.int64(value)),
  uint64: codec(Varint, 0n, (from) => BigInt(from.uint64()), (to, value) => to.uint64(value)),
  float: codec(Bit32, 0, (from) => from.float(), (to, value) => to.float(value)),
  double: codec(Bit64, 0, (from) => from.double(), (to, value) => to.double(value)),
  string: codec(LengthDelimited, '', (from) => from.string(true), (to, value) => to.string(value)),
  bytes: codec<Uint8Array>(LengthDelimited, new Uint8Array(), (from) => from.bytes(), (to, value) => to.bytes(value)),
};

export function wireTypeOf(element: Element | Entry): WireType {
  if (element.kind === 'scalar') return SCALARS[element.name].wireType;
  return element.kind === 'enum' ? Varint : LengthDelimited;
}
