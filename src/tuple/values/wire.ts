/// <reference lib="es2024.string" />
import { isUint8Array } from 'node:util/types';
import type { ByteWriter } from '../../platform/bytes.js';
import { Fields, type FieldTypes } from './fields.js';
import * as tags from './format.js';
import { deeper, Misfit, mismatch, within } from './misfit.js';
import { numbers } from './numbers.js';
import type { ValueReader } from './value-reader.js';
import { sentAs, type WireType } from './wire-type.js';

export type { WireType };

export interface StructType<T> extends WireType<T> {
  readonly fields: Fields;
}

const MEMBERS_SHOWN = 12;

/** UTF-8 has no form for half a surrogate pair, which would arrive as another character. */
export function checkText(value: unknown): string {
  if (typeof value !== 'string') throw mismatch(value, 'a string');
  if (value.isWellFormed()) return value;
  throw new Misfit('holds half of a surrogate pair, which is not Unicode text. Use toWellFormed(), or send bytes');
}

function readText(reader: ValueReader, tag: number, expected: string): string {
  if (tag === tags.STRING || tag === tags.ENUM) return reader.text();
  if (tag === tags.CHAR) return String(reader.scalar(tag));
  throw sentAs(tag, expected);
}

const boolean: WireType<boolean> = {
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

const char: WireType<string> = {
  name: 'char',
  write: (writer, value) => void writer.byte(tags.CHAR).string(checkChar(value)),
  read: (reader, tag) => checkChar(readText(reader, tag, 'char')),
};

const string: WireType<string> = {
  name: 'string',
  write: (writer, value) => void writer.byte(tags.STRING).string(checkText(value)),
  read: (reader, tag) => readText(reader, tag, 'string'),
};

const octetList = sequence(numbers.octet);

const octets: WireType<Uint8Array> = {
  name: 'sequence<octet>',
  write(writer, value) {
    if (!isUint8Array(value)) throw mismatch(value, 'a Uint8Array');
    writer.byte(tags.OCTETS).bytes(value);
  },
  read: (reader, tag, depth) =>
    tag === tags.OCTETS ? new Uint8Array(reader.bytes()) : Uint8Array.from(octetList.read(reader, tag, depth)),
};

function writeElements(writer: ByteWriter, element: WireType<unknown>, values: unknown[], depth: number): void {
  const { packing } = element;
  let index = 0;
  try {
    if (packing === undefined) {
      for (; index < values.length; index++) {
        const begun = writer.byte(tags.ENTRY).begin();
        element.write(writer, values[index], depth);
        writer.end(begun);
      }
    } else if (values.length > 0) {
      const begun = writer.byte(packing.tag).begin();
      for (; index < values.length; index++) packing.put(writer, values[index]);
      writer.end(begun);
    }
  } catch (thrown) {
    throw within(index, thrown);
  }
}

function sequence<T>(element: WireType<T>): WireType<T[]> {
  const name = `sequence<${element.name}>`;
  return {
    name,
    write(writer, values, depth) {
      if (!Array.isArray(values)) throw mismatch(values, `an array (${name})`);
      const begun = writer.varint(tags.SEQUENCE).begin();
      writeElements(writer, element, values, deeper(depth));
      writer.end(begun);
    },
    read(reader, tag, depth) {
      const { packing } = element;
      if (tag === tags.OCTETS && packing) return Array.from(reader.bytes(), (byte) => packing.fit(byte, tags.OCTET));
      if (tag !== tags.SEQUENCE) throw sentAs(tag, name);
      const inner = reader.deeper(depth);
      const values: T[] = [];
      try {
        reader.eachElement((elementTag) => values.push(element.read(reader, elementTag, inner)));
      } catch (thrown) {
        throw within(values.length, thrown);
      }
      return values;
    },
  };
}

function enumeration<const Member extends string>(name: string, members: readonly Member[]): WireType<Member> {
  const known = new Map<unknown, Member>(members.map((member) => [member, member]));
  function check(value: unknown): Member {
    const member = known.get(value);
    if (member !== undefined) return member;
    const shown = members.slice(0, MEMBERS_SHOWN).join(', ') + (members.length > MEMBERS_SHOWN ? ', …' : '');
    throw mismatch(value, `one of ${shown} (${name})`);
  }
  return {
    name,
    members,
    write: (writer, value) => void writer.varint(tags.ENUM).string(check(value)),
    read: (reader, tag) => check(readText(reader, tag, name)),
  };
}

function struct<T>(name: string, types: { readonly [Name in keyof T]-?: WireType<T[Name]> }): StructType<T>;
function struct(name: string, types: FieldTypes): StructType<unknown> {
  const fields = new Fields(types);
  return {
    name,
    fields,
    write(writer, value, depth) {
      const begun = writer.byte(tags.STRUCT).begin();
      fields.write(writer, value, deeper(depth));
      writer.end(begun);
    },
    read(reader, tag, depth) {
      if (tag !== tags.STRUCT) throw sentAs(tag, name);
      return fields.read(reader, reader.enter(), reader.deeper(depth));
    },
  };
}

/** The IDL types, as generated code names them. */
export const wire = { boolean, char, ...numbers, string, octets, sequence, enumeration, struct } as const;
