// Writes the values that handlers are given and stubs resolve to as a program's messages.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { Element, Entry, Field, Message, Numbered } from '../../../compiler/proto/schema.js';
import { encodeBody, isRecord, mismatch, within } from '../../../shared/protocol/values/codec.js';
import { any } from '../../../shared/protocol/values/params.js';
import { indexBy } from './indexes.js';
import { SCALARS, wireTypeOf } from './scalars.js';

const valueKeyed = indexBy<Numbered>('key');

/** Throws a `Misfit`, though not for anything that a device has read. */
export function encodeRecord(message: Message, record: unknown): Uint8Array {
  const writer = new BinaryWriter();
  writeMessage(writer, message, record);
  return writer.finish();
}

function writeMessage(writer: BinaryWriter, { name, role, fields }: Message, value: unknown): void {
  if (role === 'wrapper') return fields.forEach((only) => writeField(writer, only, value));
  if (!isRecord(value)) throw mismatch(value, `an object (${name})`);
  for (const field of fields) {
    if (field.form === 'case' && field.key !== value.kind) continue;
    const key = field.form === 'case' ? 'value' : field.key;
    try {
      writeField(writer, field, Object.hasOwn(value, key) ? value[key] : undefined);
    } catch (thrown) {
      throw within(key, thrown);
    }
  }
}

function writeField(writer: BinaryWriter, field: Field, value: unknown): void {
  const { number } = field;
  if (field.form === 'map' || field.form === 'pairs') return writeMap(writer, number, field.element, value);
  const { form, element } = field;
  if (form === 'list' || form === 'flags') return writeList(writer, number, element, value);
  if ((form === 'optional' && value === undefined) || (form === 'nullable' && value === null)) return;
  // A zero is written too, so that a program in whose version the field is `optional` does not find it unset.
  writeElement(writer.tag(number, wireTypeOf(element)), element, value);
}

function writeList(writer: BinaryWriter, number: number, element: Element, values: unknown): void {
  if (!Array.isArray(values) && !(values instanceof Set)) throw mismatch(values, 'an array or a Set');
  if (wireTypeOf(element) === WireType.LengthDelimited) {
    for (const value of values) writeElement(writer.tag(number, WireType.LengthDelimited), element, value);
  } else {
    writer.tag(number, WireType.LengthDelimited).fork();
    for (const value of values) writeElement(writer, element, value);
    writer.join();
  }
}

function writeMap(writer: BinaryWriter, number: number, { fields }: Message | Entry, map: unknown): void {
  if (!(map instanceof Map)) throw mismatch(map, 'a Map');
  for (const pair of map) {
    writer.tag(number, WireType.LengthDelimited).fork();
    fields.forEach((field, index) => writeField(writer, field, pair[index]));
    writer.join();
  }
}

function writeElement(writer: BinaryWriter, element: Element, value: unknown): void {
  if (element.kind === 'scalar') {
    SCALARS[element.name].write(writer, element.isReference ? (value ?? '') : value);
  } else if (element.kind === 'enum') {
    const known = valueKeyed(element.values, value);
    if (!known) throw mismatch(value, `a member of ${element.name}`);
    writer.int32(known.number);
  } else if (element.kind === 'message') {
    writeMessage(writer.fork(), element, value);
    writer.join();
  } else if (element.name === 'Value') {
    writer.bytes(encodeBody((body) => any.write(body, value, 0)));
  } else {
    throw mismatch(value, 'of a type that can travel between devices');
  }
}
