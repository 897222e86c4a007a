import { ByteWriter } from '../../base/bytes.js';
import { kindOf } from './format.js';
import { Misfit } from './misfit.js';
import { ValueReader } from './value-reader.js';

/** An IDL type whose JavaScript values are `T`. Get one from `wire`; its members are for the broker's own use. */
export interface WireType<T> {
  /** As IDL spells it: `unsigned long`, `sequence<string>`, `warehouse.Position`. */
  readonly name: string;
  /** How a sequence packs this type, if it is numeric. */
  readonly packing?: Packing<T>;
  /** Whether it is a `fixed`: a string to a program, and a number to a filter. */
  readonly isDecimal?: boolean;
  /** An enum's members. */
  readonly members?: readonly string[];
  /** A struct's fields. */
  readonly fields?: { readonly types: ReadonlyMap<string, WireType<unknown>> };
  /** The simpler type that this one travels as, if it only wraps or narrows another. */
  readonly base?: () => WireType<unknown>;
  /** Whether `null` is one of its values. */
  readonly isNullable?: boolean;
  /** Set if a field of this type may be left out. Gives what the field then holds, anew each time. */
  readonly whenAbsent?: () => T;
  /** Checks `value` and appends it as the `kind` of a `Value` message. */
  write(writer: ByteWriter, value: unknown, depth: number): void;
  /** Reads the value before which the reader stands, and which was sent under `tag`. */
  read(reader: ValueReader, tag: number, depth: number): T;
}

export interface Packing<T> {
  readonly tag: number;
  /** Checks `value` and appends it with no tag. */
  put(writer: ByteWriter, value: unknown): void;
  /** Converts a number that was sent under `tag`, if it fits. */
  fit(sent: number | bigint, tag: number): T;
}

/** The type with all that wraps or narrows it seen through. */
export function baseOf(type: WireType<unknown>): WireType<unknown> {
  return type.base === undefined ? type : baseOf(type.base());
}

export function holdsNull(type: WireType<unknown>): boolean {
  return type.isNullable ?? (type.base !== undefined && holdsNull(type.base()));
}

const idleWriters: ByteWriter[] = [];

/** A private copy of just what a receiver would see: a float rounded, a long long as a bigint. Throws a `Misfit`. */
export function copyOf<T>(type: WireType<T>, value: unknown): T {
  // Writing one default may call for another, which must not share its writer.
  const writer = idleWriters.pop() ?? new ByteWriter();
  try {
    type.write(writer, value, 0);
    const reader = new ValueReader(writer.finish());
    return type.read(reader, reader.tag(), 0);
  } finally {
    writer.discard();
    idleWriters.push(writer);
  }
}

export function sentAs(tag: number, expected: string): Misfit {
  return new Misfit(`was sent as ${kindOf(tag) ?? 'a type that this version does not know'}, but must be ${expected}`);
}
