import { platform } from '#platform';
import type { ByteWriter } from '../../base/bytes.js';
import { EsperantoError, quote } from '../../base/errors.js';
import {
  boolean,
  char,
  checkText,
  copyOf,
  deeper,
  defineField,
  isPlainObject,
  KIND_NAMES,
  type KindName,
  kindOf,
  Misfit,
  mismatch,
  numbers,
  refusal,
  string,
  ValueReader,
  type WireType,
  within,
} from './codec.js';
import { anyEnum, anyFixed, map, octets, readPairs, sequence, writeNull } from './constructed.js';
import * as tags from './format.js';
import { MAX_DEPTH } from './format.js';

/** A type as IDL spells it. */
export type TypeName = Exclude<KindName, 'struct' | 'sequence' | 'map' | 'null'> | `sequence<${string}>`;
export type TypedValue = boolean | number | bigint | string | Uint8Array | readonly TypedValue[];

/** A value with the IDL type that it travels as. Made by `typed`. */
export class Typed {
  constructor(
    readonly type: TypeName,
    readonly value: TypedValue,
  ) {}
}

const SIMPLE_TYPES = new Map<string, WireType<TypedValue>>(
  [boolean, char, ...Object.values(numbers), string, octets, anyEnum, anyFixed].map((type) => [type.name, type]),
);

function lookUp(name: string, depth: number): WireType<TypedValue> | undefined {
  const simple = SIMPLE_TYPES.get(name);
  if (simple !== undefined || depth >= MAX_DEPTH || !name.startsWith('sequence<') || !name.endsWith('>')) return simple;
  const element = lookUp(name.slice('sequence<'.length, -1), depth + 1);
  return element && sequence(element);
}

export function typeNamed(name: unknown): WireType<TypedValue> {
  const type = typeof name === 'string' ? lookUp(name, 0) : undefined;
  if (type !== undefined) return type;
  const known = KIND_NAMES.filter((kind) => SIMPLE_TYPES.has(kind)).join(', ');
  throw new EsperantoError('invalid_argument', `${quote(name)} is not a type. Use ${known} or sequence<type>.`);
}

/** Says which IDL type a value has, where the default (`double` for a number, `long long` for a bigint) is wrong. */
export function typed(typeName: TypeName, value: TypedValue): Typed {
  const type = typeNamed(typeName);
  try {
    return new Typed(typeName, copyOf(type, value));
  } catch (thrown) {
    throw refusal(`Bad ${typeName}`, thrown);
  }
}

/** What a parameter of an untyped tuple, an attribute of an event, or an IDL `any` can be. */
export type Value =
  | null
  | boolean
  | number
  | bigint
  | string
  | Uint8Array
  | Typed
  | readonly Value[]
  | ReadonlyMap<Value, Value>
  | { readonly [name: string]: Value | undefined };
export type Params = Record<string, Value>;

const ANY_VALUE = 'a boolean, number, bigint, string, Uint8Array, array, plain object, Map, null or typed(…)';

/** Writes each value as the type that it appears to have, and reads it with a `Typed` wherever that would mislead. */
export const any: WireType<Value> = {
  name: 'any',
  isNullable: true,
  write: writeValue,
  read: (reader, tag, depth) => readValue(reader, tag, depth, true),
};
const mixedSequence = sequence(any);
const mixedMap = map(any, any);

function writeValue(writer: ByteWriter, value: unknown, depth: number): void {
  if (typeof value === 'string') string.write(writer, value, depth);
  else if (typeof value === 'number') numbers.double.write(writer, value, depth);
  else if (typeof value === 'boolean') boolean.write(writer, value, depth);
  else if (typeof value === 'bigint') numbers.longLong.write(writer, value, depth);
  else if (value instanceof Typed) typeNamed(value.type).write(writer, value.value, depth);
  else if (Array.isArray(value)) writeArray(writer, value, depth);
  else if (platform.types.isUint8Array(value)) octets.write(writer, value, depth);
  else if (isPlainObject(value)) {
    const begun = writer.byte(tags.STRUCT).begin();
    writeEntries(writer, value, Object.keys(value), deeper(depth));
    writer.end(begun);
  } else if (value === null) writeNull(writer);
  else if (platform.types.isMap(value)) mixedMap.write(writer, value, depth);
  else throw mismatch(value, ANY_VALUE);
}

function numericTypeOf(value: unknown): WireType<unknown> | undefined {
  if (typeof value === 'number') return numbers.double;
  if (typeof value === 'bigint') return numbers.longLong;
  const type = value instanceof Typed ? typeNamed(value.type) : undefined;
  return type?.packing && type;
}

function writeArray(writer: ByteWriter, values: unknown[], depth: number): void {
  const type = numericTypeOf(values[0]);
  // Unlike `every`, `findIndex` stops at a hole.
  if (type !== undefined && values.findIndex((value) => numericTypeOf(value) !== type) < 0) {
    const bare = values.map((value) => (value instanceof Typed ? value.value : value));
    sequence(type).write(writer, bare, depth);
  } else {
    mixedSequence.write(writer, values, depth);
  }
}

function writeEntries(writer: ByteWriter, record: Record<string, unknown>, names: string[], depth: number): void {
  for (const name of names) {
    const value = record[name];
    if (value === undefined) continue;
    const begun = writer.byte(tags.ENTRY).begin();
    try {
      writeValue(writer.byte(tags.NAME).string(checkText(name)), value, depth);
    } catch (thrown) {
      throw within(name, thrown);
    }
    writer.end(begun);
  }
}

/** Appends the fields of a `Params` message. After a throw the caller discards what was written. */
export function writeParams(writer: ByteWriter, params: unknown): void {
  try {
    if (!isPlainObject(params)) throw mismatch(params, 'a plain object of named values');
    const names = Object.keys(params);
    if (names.length > tags.MAX_PARAMETERS) {
      throw new Misfit(`has more than ${tags.MAX_PARAMETERS} properties. Put them inside one parameter`);
    }
    writeEntries(writer, params, names, 0);
  } catch (thrown) {
    throw refusal('Bad parameters', thrown);
  }
}

function readValue(reader: ValueReader, tag: number, depth: number, keepTypes: boolean): Value {
  const kind = kindOf(tag);
  if (kind === 'struct') return readEntries(reader, reader.enter(), reader.deeper(depth), keepTypes);
  if (kind === 'sequence') return readElements(reader, reader.deeper(depth), keepTypes);
  if (kind === 'sequence<octet>') return octets.read(reader, tag, depth);
  if (kind === 'map') return readMap(reader, reader.deeper(depth), keepTypes);
  if (kind === 'null') return null;
  const value = reader.scalar(tag);
  if (kind === undefined || value === undefined) throw new Misfit('has a type that this version does not know');
  const isDefault = kind === 'string' || kind === 'double' || kind === 'boolean' || kind === 'long long';
  return keepTypes && !isDefault ? new Typed(kind, value) : value;
}

function readElements(reader: ValueReader, depth: number, keepTypes: boolean): Value[] {
  const values: Value[] = [];
  try {
    reader.eachElement((tag) => values.push(readValue(reader, tag, depth, keepTypes)));
  } catch (thrown) {
    throw within(values.length, thrown);
  }
  return values;
}

function readMap(reader: ValueReader, depth: number, keepTypes: boolean): Map<Value, Value> {
  const read = (tag: number): Value => readValue(reader, tag, depth, keepTypes);
  return new Map(readPairs(reader, read, read));
}

function readEntries(reader: ValueReader, end: number, depth: number, keepTypes: boolean): Params {
  const params: Params = {};
  for (let tag = reader.nextEntry(end); tag !== undefined; tag = reader.nextEntry(end)) {
    // A field of a later version's type is as unknown as a field of a later version's name.
    if (tag === tags.UNKNOWN) continue;
    const { entryEnd } = reader;
    const name = reader.name();
    try {
      const value = readValue(reader, tag, depth, keepTypes);
      if (name in Object.prototype) defineField(params, name, value);
      else params[name] = value;
    } catch (thrown) {
      throw within(name, thrown);
    }
    reader.position = entryEnd;
  }
  return params;
}

function readBody(body: Uint8Array, keepTypes: boolean): Params {
  try {
    return readEntries(new ValueReader(body), body.length, 0, keepTypes);
  } catch (thrown) {
    throw refusal('Unreadable parameters', thrown);
  }
}

/** Any body, as plain JavaScript values. */
export function readParams(body: Uint8Array): Params {
  return readBody(body, false);
}

/** Like `readParams`, with a `Typed` wherever `writeParams` would give the plain value another type. */
export function readTypedParams(body: Uint8Array): Params {
  return readBody(body, true);
}
