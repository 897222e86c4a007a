import type { ByteWriter } from '../../platform/bytes.js';
import { kindOf } from './format.js';
import { Misfit } from './misfit.js';
import type { ValueReader } from './value-reader.js';

/** An IDL type whose JavaScript values are `T`. Get one from `wire`; its members are for the broker's own use. */
export interface WireType<T> {
  /** As IDL spells it: `unsigned long`, `sequence<string>`, `warehouse.Position`. */
  readonly name: string;
  /** How a sequence packs this type, if it is numeric. */
  readonly packing?: Packing<T>;
  /** An enum's members. */
  readonly members?: readonly string[];
  /** A struct's fields. */
  readonly fields?: { readonly types: ReadonlyMap<string, WireType<unknown>> };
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

export function sentAs(tag: number, expected: string): Misfit {
  return new Misfit(`was sent as ${kindOf(tag) ?? 'a type that this version does not know'}, but must be ${expected}`);
}
