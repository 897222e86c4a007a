// What a `WireType` is, and how scalars and named fields, which every call's body is made of, are written and read.
import { platform } from '#platform';
import { ByteReader, ByteWriter, MalformedError } from '../../base/bytes.js';
import { EsperantoError, quote } from '../../base/errors.js';
import { nearMiss } from '../../base/spelling.js';
import { countCharacters } from '../../base/text.js';
import * as tags from './format.js';

const LAST_TAG = tags.FIXED;

const KINDS = [
  [tags.BOOLEAN, 'boolean'],
  [tags.OCTET, 'octet'],
  [tags.CHAR, 'char'],
  [tags.SHORT, 'short'],
  [tags.UNSIGNED_SHORT, 'unsigned short'],
  [tags.LONG, 'long'],
  [tags.UNSIGNED_LONG, 'unsigned long'],
  [tags.LONG_LONG, 'long long'],
  [tags.UNSIGNED_LONG_LONG, 'unsigned long long'],
  [tags.FLOAT, 'float'],
  [tags.DOUBLE, 'double'],
  [tags.STRING, 'string'],
  [tags.OCTETS, 'sequence<octet>'],
  [tags.STRUCT, 'struct'],
  [tags.SEQUENCE, 'sequence'],
  [tags.ENUM, 'enum'],
  [tags.NULL, 'null'],
  [tags.MAP, 'map'],
  [tags.FIXED, 'fixed'],
] as const;

/** The types that a body tells apart. */
export type KindName = (typeof KINDS)[number][1];
export const KIND_NAMES: readonly KindName[] = KINDS.map(([, name]) => name);

const NAME_BY_TAG = Array.from({ length: LAST_TAG + 1 }, (_, tag) => KINDS.find(([known]) => known === tag)?.[1]);

export function kindOf(tag: number): KindName | undefined {
  return NAME_BY_TAG[tag];
}

const NUMERIC = [
  tags.OCTET,
  tags.SHORT,
  tags.UNSIGNED_SHORT,
  tags.LONG,
  tags.UNSIGNED_LONG,
  tags.LONG_LONG,
  tags.UNSIGNED_LONG_LONG,
  tags.FLOAT,
  tags.DOUBLE,
];

/** The tag under which a `Sequence` packs numbers that have this tag in a `Value`. */
function packedTagOf(tag: number): number {
  return tags.tagOf(tag >> 3, tags.DELIMITED);
}

const NUMERIC_BY_TAG = Array.from({ length: LAST_TAG + 1 }, (_, tag) =>
  NUMERIC.find((numeric) => numeric === tag || packedTagOf(numeric) === tag),
);

/** The tag of one number, given the tag of that number or of a packed run of them. */
function numericTagOf(tag: number): number | undefined {
  return NUMERIC_BY_TAG[tag];
}

/** A varint of this many bytes holds 49 bits, which a `number` keeps exactly. */
const SHORT_VARINT_BYTES = 7;
/** Below this, a loop in JavaScript beats the call into the platform. */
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
      const numeric = numericTagOf(tag);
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
        return this.float();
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
      if (kindOf(tag) !== undefined) {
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
    const text = platform.toText(this.buffer, 'utf8', start, end);
    if (text.includes('\ufffd') && !platform.isUtf8(this.buffer.subarray(start, end))) {
      throw new MalformedError('a string is not UTF-8');
    }
    return text;
  }
}

function unzigzag(value: number): number {
  return (value >>> 1) ^ -(value & 1);
}

const IDENTIFIER = /^[\p{L}_$][\p{L}\p{N}_$]{0,79}$/u;
const LONGEST_PATH = 12;

/** A field, an index, or a piece of a path as it is printed. */
type Step = string | number | { readonly printed: string };

/** A value that does not fit its type. It gathers its path on the way out, so that good values pay for none. */
export class Misfit extends Error {
  readonly steps: Step[] = [];
}

/** Adds the field or index in which `thrown` arose to its path. */
export function within(step: Step, thrown: unknown): unknown {
  if (thrown instanceof Misfit) thrown.steps.unshift(step);
  return thrown;
}

/** Turns a misfit into the error that users see. `subject` is what was at fault: "Bad arguments for a.B.c". */
export function refusal(subject: string, thrown: unknown): unknown {
  if (!(thrown instanceof Misfit)) return thrown;
  const stop = /[?…]$/.test(thrown.message) ? '' : '.';
  return new EsperantoError('invalid_argument', `${subject}: ${pathOf(thrown.steps)} ${thrown.message}${stop}`);
}

function pathOf(steps: readonly Step[]): string {
  if (steps.length === 0) return 'the value';
  const parts = steps.slice(0, LONGEST_PATH).map((step, index) => {
    if (typeof step === 'object') return step.printed;
    if (typeof step === 'number' || !IDENTIFIER.test(step)) return `[${quote(step)}]`;
    return index === 0 ? step : `.${step}`;
  });
  return parts.join('') + (steps.length > LONGEST_PATH ? '…' : '');
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // The last test admits objects from other realms, such as a test runner's sandbox.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

function describe(value: unknown): string {
  if (typeof value === 'symbol') return 'a symbol';
  if (typeof value !== 'object' || value === null || Array.isArray(value) || isPlainObject(value)) return quote(value);
  const name: unknown = value.constructor?.name;
  return typeof name === 'string' && IDENTIFIER.test(name) ? `an instance of ${name}` : 'an instance of a class';
}

export function mismatch(value: unknown, expected: string): Misfit {
  return new Misfit(`is ${describe(value)}, but must be ${expected}`);
}

/** The depth of what lies inside a struct or sequence that is being written at `depth`. */
export function deeper(depth: number): number {
  if (depth < tags.MAX_DEPTH) return depth + 1;
  throw new Misfit(`is nested more than ${tags.MAX_DEPTH} deep. Flatten it, or see whether it contains itself`);
}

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
  /** What a sequence or an array holds, or a map as its values. */
  readonly element?: WireType<unknown> | undefined;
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

function holdsNull(type: WireType<unknown>): boolean {
  return type.isNullable ?? (type.base !== undefined && holdsNull(type.base()));
}

const idleWriters: ByteWriter[] = [];

/** Builds one body. A user's getter, or a default, may build another meanwhile, which must not share the writer. */
export function encodeBody(write: (writer: ByteWriter) => void): Uint8Array {
  const writer = idleWriters.pop() ?? new ByteWriter();
  try {
    write(writer);
    return writer.finish();
  } finally {
    writer.discard();
    idleWriters.push(writer);
  }
}

/** A private copy of just what a receiver would see: a float rounded, a long long as a bigint. Throws a `Misfit`. */
export function copyOf<T>(type: WireType<T>, value: unknown): T {
  const reader = new ValueReader(encodeBody((writer) => type.write(writer, value, 0)));
  return type.read(reader, reader.tag(), 0);
}

export function sentAs(tag: number, expected: string): Misfit {
  return new Misfit(`was sent as ${kindOf(tag) ?? 'a type that this version does not know'}, but must be ${expected}`);
}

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
    packing: { tag: packedTagOf(tag), put, fit },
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
    encode: (writer, value) => void writer.float(value),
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

export type FieldTypes = Readonly<Record<string, WireType<unknown>>>;

interface Field {
  readonly name: string;
  readonly type: WireType<unknown>;
  readonly utf8: Uint8Array;
  /** The whole `name` field of a `Value` message. */
  readonly header: Uint8Array;
  /** Whether every object inherits something of this name, as with `constructor`. */
  readonly inherited: boolean;
}

/** Makes an own property even of `__proto__`, which an assignment would not. */
export function defineField(target: object, name: string, value: unknown): void {
  Object.defineProperty(target, name, { value, enumerable: true, writable: true, configurable: true });
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Programs send the same extra properties again and again, and comparing spellings costs more than a call. */
const REMEMBERED = { names: 256, characters: 128 };

const headerWriter = new ByteWriter();

/** Writes and reads a `Params` message of known names and types: a struct, or a method's arguments or results. */
export class Fields {
  readonly types: ReadonlyMap<string, WireType<unknown>>;
  readonly #inOrder: readonly Field[];
  readonly #byName: ReadonlyMap<string, Field>;
  /** For a name that is no field, the fields that it may be a misspelling of. */
  readonly #lookalikes = new Map<string, readonly string[]>();

  constructor(types: FieldTypes) {
    this.types = new Map(Object.entries(types));
    this.#inOrder = [...this.types].map(([name, type]) => ({
      name,
      type,
      utf8: new TextEncoder().encode(name),
      header: new Uint8Array(headerWriter.byte(tags.NAME).string(name).finish()),
      inherited: name in Object.prototype,
    }));
    this.#byName = new Map(this.#inOrder.map((field) => [field.name, field]));
  }

  write(writer: ByteWriter, record: unknown, depth: number): void {
    if (!isRecord(record)) throw mismatch(record, this.#shape());
    let absent: string[] | undefined;
    for (const { name, type, header, inherited } of this.#inOrder) {
      let value = inherited && !Object.hasOwn(record, name) ? undefined : record[name];
      if (value === undefined || (value === null && type.whenAbsent !== undefined && !holdsNull(type))) {
        if (type.whenAbsent === undefined) throw this.#missing(name, type, Object.keys(record));
        (absent ??= []).push(name);
        // A default is sent, so that filters see it and every version of the receiver gets the same.
        value = type.whenAbsent();
        if (value === undefined) continue;
      }
      const begun = writer.byte(tags.ENTRY).begin();
      try {
        type.write(writer.raw(header), value, depth);
      } catch (thrown) {
        throw within(name, thrown);
      }
      writer.end(begun);
    }
    if (absent !== undefined) this.checkSpelling(record, absent);
  }

  /**
   * Other properties are ignored, but not one that was probably meant for a field which is `absent`. That is for senders
   * only: to a receiver, such a name may be another version's field. Throws a `Misfit`.
   */
  checkSpelling(record: object, absent: readonly string[]): void {
    for (const written of Object.keys(record)) {
      if (this.#byName.has(written)) continue;
      const meant = this.#lookalikesOf(written).find((name) => absent.includes(name));
      if (meant === undefined || Reflect.get(record, written) === undefined) continue;
      throw within(written, new Misfit(`is unknown. Did you mean ${quote(meant)}?`));
    }
  }

  #lookalikesOf(written: string): readonly string[] {
    let names = this.#lookalikes.get(written);
    if (names !== undefined) return names;
    names = [...this.types.keys()].filter((name) => nearMiss(name, [written]) !== undefined);
    if (this.#lookalikes.size >= REMEMBERED.names) this.#lookalikes.clear();
    if (written.length <= REMEMBERED.characters) this.#lookalikes.set(written, names);
    return names;
  }

  read(reader: ValueReader, end: number, depth: number): Record<string, unknown> {
    const record: Record<string, unknown> = {};
    // While fields come in the declared order, no name is decoded and none needs checking afterwards.
    let expected = 0;
    let strangers: string[] | undefined;
    for (let tag = reader.nextEntry(end); tag !== undefined; tag = reader.nextEntry(end)) {
      const { entryEnd } = reader;
      let field = this.#inOrder[expected];
      if (field !== undefined && reader.nameIs(field.utf8)) {
        expected++;
      } else {
        const name = reader.name();
        field = this.#byName.get(name);
        if (field === undefined) (strangers ??= []).push(name);
      }
      if (field !== undefined) readField(record, field, reader, tag, depth);
      reader.position = entryEnd;
    }
    if (expected === this.#inOrder.length) return record;
    for (const { name, type } of this.#inOrder) {
      if (Object.hasOwn(record, name)) continue;
      if (type.whenAbsent === undefined) throw this.#missing(name, type, strangers ?? []);
      const value = type.whenAbsent();
      if (value !== undefined) defineField(record, name, value);
    }
    return record;
  }

  #shape(): string {
    return this.types.size === 0 ? 'an object' : `an object like { ${[...this.types.keys()].join(', ')} }`;
  }

  #missing(name: string, type: WireType<unknown>, present: readonly string[]): unknown {
    const strangers = present.filter((other) => !this.types.has(other));
    const near = nearMiss(name, strangers);
    const hint = near === undefined ? '' : `. There is ${quote(near)}: check the spelling`;
    return within(name, new Misfit(`is missing (${type.name})${hint}`));
  }
}

function readField(into: Record<string, unknown>, field: Field, reader: ValueReader, tag: number, depth: number): void {
  try {
    const value = field.type.read(reader, tag, depth);
    if (field.inherited) defineField(into, field.name, value);
    else into[field.name] = value;
  } catch (thrown) {
    throw within(field.name, thrown);
  }
}

/** A type as IDL spells it, such as `sequence<long>` or `warehouse.Position`. */
export type TypeCode = string;

/** UTF-8 has no form for half a surrogate pair, which would arrive as another character. */
export function checkText(value: unknown): string {
  if (typeof value !== 'string') throw mismatch(value, 'a string');
  if (value.isWellFormed()) return value;
  throw new Misfit('holds half of a surrogate pair, which is not Unicode text. Use toWellFormed(), or send bytes');
}

export function readText(reader: ValueReader, tag: number, expected: string): string {
  if (tag === tags.STRING || tag === tags.ENUM) return reader.text();
  if (tag === tags.CHAR) return String(reader.scalar(tag));
  throw sentAs(tag, expected);
}

export const boolean: WireType<boolean> = {
  name: 'boolean',
  write(writer, value) {
    if (typeof value !== 'boolean') throw mismatch(value, 'true or false');
    writer.byte(tags.BOOLEAN).byte(value ? 1 : 0);
  },
  read(reader, tag) {
    if (tag !== tags.BOOLEAN) throw sentAs(tag, 'boolean');
    return reader.varint() !== 0;
  },
};

function checkChar(value: unknown): string {
  if (typeof value === 'string' && value.length === 1 && value.charCodeAt(0) <= 0xff) return value;
  throw mismatch(value, 'one character from U+0000 to U+00FF (char)');
}

export const char: WireType<string> = {
  name: 'char',
  write: (writer, value) => void writer.byte(tags.CHAR).string(checkChar(value)),
  read: (reader, tag) => checkChar(readText(reader, tag, 'char')),
};

export const string: WireType<string> = {
  name: 'string',
  write: (writer, value) => void writer.byte(tags.STRING).string(checkText(value)),
  read: (reader, tag) => readText(reader, tag, 'string'),
};

/** Strings that pass `check`, both when sent and when received. */
export function textOf(name: string, check: (value: unknown) => string): WireType<string> {
  return {
    name,
    base: () => string,
    write: (writer, value, depth) => string.write(writer, check(value), depth),
    read: (reader, tag) => check(readText(reader, tag, name)),
  };
}

export const wchar = textOf('wchar', (value) => {
  if (typeof value === 'string' && value.length <= 2 && countCharacters(value) === 1) return value;
  throw mismatch(value, 'one Unicode character (wchar)');
});

export function boundedString(bound: number): WireType<string> {
  const name = `string<${bound}>`;
  return textOf(name, (value) => {
    if (typeof value !== 'string') throw mismatch(value, 'a string');
    if (value.length <= bound || countCharacters(value) <= bound) return value;
    throw new Misfit(`has ${countCharacters(value)} characters, but may have at most ${bound} (${name})`);
  });
}

export const typeCode: WireType<TypeCode> = textOf('TypeCode', (value) => {
  if (typeof value === 'string') return value;
  if (isRecord(value) && typeof value.write === 'function' && typeof value.name === 'string') return value.name;
  throw mismatch(value, 'the name of a type, like "sequence<long>" (TypeCode)');
});
