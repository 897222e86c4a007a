// The three functions of Protobuf-ES that a device calls, for the kinds of field that its messages have. With its
// descriptors that library would be a fifth of a page's build, so tools/scripts/lean-protobuf.js puts this in its place.
import { ByteReader, ByteWriter } from '../../shared/base/bytes.js';
import { isRecord } from '../../shared/protocol/values/codec.js';

type Message = Record<string, unknown>;

export class Schema {
  readonly #declare: () => readonly Field[];
  #fields: readonly Field[] | undefined;

  /** `declare` gives the fields in order of number. It is put off, since messages refer to those declared later. */
  constructor(
    readonly typeName: string,
    declare: () => readonly Field[],
  ) {
    this.#declare = declare;
  }

  get fields(): readonly Field[] {
    return (this.#fields ??= this.#declare());
  }

  get field(): Record<string, { number: number }> {
    return Object.fromEntries(this.fields.map(([number, name]) => [name, { number }]));
  }
}

/** Any other label is the name of the field's oneof. */
type Field = readonly [number: number, name: string, type: Scalar | Schema, label?: '*' | '?' | (string & {})];

interface Scalar {
  readonly wireType: number;
  readonly zero: unknown;
  read(reader: ByteReader): unknown;
  write(value: unknown): unknown;
}

const DELIMITED = 2;
/** Shared, since a message is written without yielding. */
const writer = new ByteWriter();
const varint = (value: unknown): unknown => writer.varint(Number(value));

export const double: Scalar = {
  wireType: 1,
  zero: 0,
  read: (from) => from.double(),
  write: (value) => writer.double(Number(value)),
};
export const float: Scalar = {
  wireType: 5,
  zero: 0,
  read: (from) => from.float(),
  write: (value) => writer.float(Number(value)),
};
/** Also for enums, which have no negative values here. */
export const uint32: Scalar = { wireType: 0, zero: 0, read: (from) => from.varint() >>> 0, write: varint };
/** Up to 2^53, like all of the wire's counts. */
export const uint64: Scalar = { wireType: 0, zero: 0n, read: (from) => BigInt(from.varint()), write: varint };
export const bool: Scalar = { wireType: 0, zero: false, read: (from) => from.varint() !== 0, write: varint };
export const string: Scalar = {
  wireType: DELIMITED,
  zero: '',
  read: (from) => from.string(),
  write: (value) => writer.string(String(value)),
};
export const bytes: Scalar = {
  wireType: DELIMITED,
  zero: new Uint8Array(),
  read: (from) => from.bytes(),
  write: (value) => value instanceof Uint8Array && writer.bytes(value),
};

const isOneof = (label: Field[3]): label is string => label !== undefined && label.length > 1;
const isPacked = (type: Field[2]): type is Scalar => 'wireType' in type && type.wireType !== DELIMITED;
const listIn = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function valueIn(message: Message, [, name, , label]: Field): unknown {
  if (!isOneof(label)) return message[name] ?? undefined;
  const choice = message[label];
  return isRecord(choice) && choice.case === name ? choice.value : undefined;
}

function put(message: Message, [, name, , label]: Field, value: unknown): void {
  if (isOneof(label)) message[label] = { case: name, value };
  else message[name] = value;
}

export function create(schema: Schema, init: Message = {}): Message {
  if (init.$typeName === schema.typeName) return init;
  const message: Message = { $typeName: schema.typeName };
  for (const field of schema.fields) {
    const [, name, type, label] = field;
    const given = valueIn(init, field);
    const complete = (value: unknown): unknown =>
      type instanceof Schema && isRecord(value) ? create(type, value) : value;
    if (label === '*') message[name] = listIn(given).map(complete);
    else if (given !== undefined) put(message, field, complete(given));
    else if (isOneof(label)) message[label] ??= { case: undefined };
    else if (label === undefined && 'zero' in type) message[name] = type.zero;
  }
  return message;
}

export function toBinary(schema: Schema, message: Message): Uint8Array {
  write(schema, message);
  return writer.finish().slice();
}

function write(schema: Schema, message: Message): void {
  for (const field of schema.fields) {
    const [number, , type, label] = field;
    const value = valueIn(message, field);
    const delimit = (writePart: () => void): void => {
      const begun = writer.varint(number * 8 + DELIMITED).begin();
      writePart();
      writer.end(begun);
    };
    const writeOne = (item: unknown): void => {
      if (type instanceof Schema) return delimit(() => isRecord(item) && write(type, item));
      writer.varint(number * 8 + type.wireType);
      type.write(item);
    };
    if (label !== '*') {
      const isZero = 'zero' in type && (value instanceof Uint8Array ? value.length === 0 : Object.is(value, type.zero));
      if (value !== undefined && !(isZero && label === undefined)) writeOne(value);
    } else if (!isPacked(type)) listIn(value).forEach(writeOne);
    else if (listIn(value).length > 0) delimit(() => listIn(value).forEach((item) => type.write(item)));
  }
}

/** Fields that it does not know are dropped. */
export function fromBinary(schema: Schema, encoded: Uint8Array): Message {
  return read(schema, encoded, create(schema));
}

function read(schema: Schema, encoded: Uint8Array, message: Message): Message {
  for (const reader = new ByteReader(encoded); !reader.done;) {
    const tag = reader.varint();
    const field = schema.fields.find(([number]) => number === Math.floor(tag / 8));
    if (field === undefined) {
      reader.skip(tag);
      continue;
    }
    const [, , type, label] = field;
    const earlier = valueIn(message, field);
    const readOne = (into?: unknown): unknown =>
      type instanceof Schema ? read(type, reader.bytes(), isRecord(into) ? into : create(type)) : type.read(reader);
    if (label !== '*') put(message, field, readOne(earlier));
    else if (!isPacked(type) || tag % 8 !== DELIMITED) listIn(earlier).push(readOne());
    else for (const packed = new ByteReader(reader.bytes()); !packed.done;) listIn(earlier).push(type.read(packed));
  }
  return message;
}
