// Reads a program's messages as the values that stubs take and handlers return. Those check ranges and bounds.
//
// It reads the bytes itself, because a general decoder loses what the errors need: the path of a fault, and that a field
// arrived as another type than the one declared.
import { platform } from '#platform';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { isRepeated } from '../../../compiler/proto/schema.js';
import type { Element, Entry, Enum, Field, Message, Numbered } from '../../../compiler/proto/schema.js';
import { messageOf, quote } from '../../../shared/base/errors.js';
import { defineField, encodeBody, Misfit, ValueReader, within } from '../../../shared/protocol/values/codec.js';
import { listed } from '../../../shared/protocol/values/constructed.js';
import { ENTRY, MAX_DEPTH, UNKNOWN } from '../../../shared/protocol/values/format.js';
import { any } from '../../../shared/protocol/values/params.js';
import { indexBy } from './indexes.js';
import { SCALARS, wireTypeOf } from './scalars.js';

/** Only keeps the stack safe. One level of a value may be a wrapper around an entry around a wrapper. */
const MAX_MESSAGES_DEEP = 4 * MAX_DEPTH;
const SAME_VERSION = 'Build the program from the IDL that the agent was started with';

const fieldNumbered = indexBy<Field>('number');
const valueNumbered = indexBy<Numbered>('number');

/** Each time that a field occurs: a scalar, an enum's number, or the bytes of a message. */
type Occurrences = Map<Field, unknown[]>;

/** Throws a `Misfit`. */
export function decodeRecord(message: Message, bytes: Uint8Array, depth = 0): Record<string, unknown> {
  const found = split(message.fields, bytes);
  const record: Record<string, unknown> = {};
  for (const field of message.fields) {
    const value = namedField(field, found, depth);
    if (value === undefined) continue;
    if (field.key in Object.prototype) defineField(record, field.key, value);
    else record[field.key] = value;
  }
  return record;
}

function split(fields: readonly Field[], bytes: Uint8Array): Occurrences {
  const found: Occurrences = new Map();
  const reader = new BinaryReader(bytes);
  let chosen: Field | undefined;
  while (reader.pos < reader.len) {
    let field: Field | undefined;
    try {
      const [number, wireType] = reader.tag();
      field = fieldNumbered(fields, number);
      if (!field) {
        reader.skip(wireType, number);
        continue;
      }
      if (field.form === 'case') {
        if (chosen && chosen !== field) found.delete(chosen);
        chosen = field;
      }
      const values = found.get(field) ?? [];
      found.set(field, values);
      readInto(values, field, wireType, reader);
    } catch (thrown) {
      const misfit = thrown instanceof Misfit ? thrown : malformed(thrown);
      throw field ? within(field.key, misfit) : misfit;
    }
  }
  return found;
}

function malformed(thrown: unknown): Misfit {
  return new Misfit(`is not valid protobuf: ${messageOf(thrown)}`);
}

function readInto(values: unknown[], field: Field, wireType: WireType, reader: BinaryReader): void {
  const { element } = field;
  const scalar = SCALARS[element.kind === 'scalar' ? element.name : element.kind === 'enum' ? 'int32' : 'bytes'];
  if (wireType === wireTypeOf(element)) {
    values.push(scalar.read(reader));
  } else if (wireType === WireType.LengthDelimited && isRepeated(field)) {
    const packed = new BinaryReader(reader.bytes());
    while (packed.pos < packed.len) values.push(scalar.read(packed));
  } else {
    throw new Misfit(`was sent as another type than ${'name' in element ? element.name : 'a map'}. ${SAME_VERSION}`);
  }
}

function namedField(field: Field, found: Occurrences, depth: number): unknown {
  try {
    return fieldValue(field, found.get(field) ?? [], depth);
  } catch (thrown) {
    throw within(field.key, thrown);
  }
}

function fieldValue(field: Field, occurrences: unknown[], depth: number): unknown {
  if (field.form === 'map' || field.form === 'pairs') return mapOf(field.element, occurrences, depth);
  const { form, element } = field;
  if (form === 'list' || form === 'flags') {
    const values = occurrences.map((each, index) => {
      try {
        return elementValue(element, each, depth);
      } catch (thrown) {
        throw within(index, thrown);
      }
    });
    return form === 'list' ? values : new Set(values);
  }
  if (occurrences.length > 0) return elementValue(element, merged(element, occurrences), depth);
  if (form !== 'single') return form === 'nullable' ? null : undefined;
  if (element.kind === 'scalar') return elementValue(element, SCALARS[element.name].zero, depth);
  if (element.kind === 'enum') return memberOf(element, 0);
  throw element.name === 'Unsendable' ? unsendable() : new Misfit(`is not set, but is required (${element.name})`);
}

/** Of a scalar that occurs twice the last counts, and the parts of a message are joined. */
function merged({ kind }: Element, occurrences: unknown[]): unknown {
  if (occurrences.length === 1 || kind === 'scalar' || kind === 'enum') return occurrences.at(-1);
  return platform.concat(occurrences.map(bytesOf));
}

function bytesOf(occurrence: unknown): Uint8Array {
  if (occurrence instanceof Uint8Array) return occurrence;
  throw new Error('A message was read as a scalar.');
}

function mapOf({ fields }: Message | Entry, entries: unknown[], depth: number): Map<unknown, unknown> {
  const [keyField, valueField] = fields;
  const map = new Map<unknown, unknown>();
  if (!keyField || !valueField) return map;
  for (const [index, entry] of entries.entries()) {
    let key: unknown;
    try {
      const found = split(fields, bytesOf(entry));
      key = fieldValue(keyField, found.get(keyField) ?? [], depth);
      map.set(key, fieldValue(valueField, found.get(valueField) ?? [], depth));
    } catch (thrown) {
      throw within({ printed: key === undefined ? `.keys()[${index}]` : `.get(${quote(key)})` }, thrown);
    }
  }
  return map;
}

function elementValue(element: Element, occurrence: unknown, depth: number): unknown {
  if (element.kind === 'scalar') return element.isReference && occurrence === '' ? null : occurrence;
  if (element.kind === 'enum') return memberOf(element, occurrence);
  if (element.kind === 'built-in') {
    if (element.name === 'Value') return anyOf(bytesOf(occurrence));
    throw unsendable();
  }
  if (depth >= MAX_MESSAGES_DEEP) throw new Misfit(`is nested more than ${MAX_DEPTH} deep. Flatten it`);
  const bytes = bytesOf(occurrence);
  if (element.role === 'union') return unionOf(element, bytes, depth + 1);
  if (element.role !== 'wrapper') return decodeRecord(element, bytes, depth + 1);
  const found = split(element.fields, bytes);
  return element.fields.map((only) => fieldValue(only, found.get(only) ?? [], depth + 1))[0];
}

function unsendable(): Misfit {
  return new Misfit('has a type that cannot travel between devices. Pass plain data or a reference');
}

function memberOf({ name, values }: Enum, number: unknown): string {
  const value = valueNumbered(values, number);
  if (value?.member) return value.key;
  const choices = listed(values.flatMap((each) => (each.member ? each.name : [])));
  if (value) throw new Misfit(`is ${value.name}, but must be one of ${choices}`);
  throw new Misfit(`is ${quote(number)}, which is no value of ${name}. Use one of ${choices}`);
}

function unionOf({ fields }: Message, bytes: Uint8Array, depth: number): object {
  const found = split(fields, bytes);
  const present = [...found.keys()];
  const [member, selector] = [present.find(({ form }) => form === 'case'), present.find(({ form }) => form !== 'case')];
  if (!member && !selector) {
    throw new Misfit(`has no member set. Set one of ${listed(fields.map(({ name }) => name))}`);
  }
  return {
    kind: member?.key ?? null,
    ...(selector && { discriminator: namedField(selector, found, depth) }),
    ...(member && { value: namedField(member, found, depth) }),
  };
}

/** A `Value` message is what an `any` travels as between devices. */
function anyOf(value: Uint8Array): unknown {
  const params = encodeBody((writer) => writer.byte(ENTRY).bytes(value));
  const reader = new ValueReader(params);
  try {
    const tag = reader.nextEntry(params.length) ?? UNKNOWN;
    if (tag === UNKNOWN) throw new Misfit('is a Value with no kind. Set one, or null_value for null');
    return any.read(reader, tag, 0);
  } catch (thrown) {
    throw thrown instanceof Misfit ? thrown : new Misfit(`is not a valid Value: ${messageOf(thrown)}`);
  }
}
