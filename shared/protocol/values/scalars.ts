/// <reference lib="es2024.string" />
import { countCharacters } from '../../base/characters.js';
import * as tags from './format.js';
import { isRecord } from './fields.js';
import { Misfit, mismatch } from './misfit.js';
import type { ValueReader } from './value-reader.js';
import { sentAs, type WireType } from './wire-type.js';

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
