// The JSON form of values, which docs/reference/commands.md describes.
import { quote } from '../../base/errors.js';
import { suggest } from '../../base/spelling.js';
import { type Formal, formal } from '../templates/template.js';
import { KIND_NAMES, Misfit, refusal, within } from '../values/codec.js';
import type { Params, Value } from '../values/params.js';
import { type Json, JsonNumber } from './json-text.js';
import { BYTES, isScalarType, scalarOf, spell } from './scalars.js';

const TAGS = [...KIND_NAMES.filter(isScalarType).map(tagOf), '$map', '$formal'];
/** Their values are safe as JSON numbers in any reader. */
const SMALL_NUMBERS: readonly string[] = [
  'octet',
  'short',
  'unsigned short',
  'long',
  'unsigned long',
  'float',
  'double',
];

function tagOf(type: string): string {
  return type === BYTES ? '$bytes' : `$${type}`;
}

/** What `JSON.stringify` prints without loss. A `Set`, which is a bitmask, becomes an array. */
export function toJson(value: unknown): unknown {
  const scalar = spell(value);
  if (scalar !== undefined) {
    const { type, text } = scalar;
    const isNumber = SMALL_NUMBERS.includes(type) && text !== '-0' && Number.isFinite(Number(text));
    if (type === 'string' || type === 'boolean' || (type === 'double' && isNumber)) return value;
    return { [tagOf(type)]: isNumber ? Number(text) : text };
  }
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Map) return { $map: Array.from(value, toJson) };
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, toJson);
  return Object.fromEntries(Object.entries(value).map(([name, part]) => [name.replace(/^\$/, '$$$$'), toJson(part)]));
}

export function paramsFromJson(json: Json): Params {
  return reading('Bad values', () => fieldsOf(json, fromJson));
}

/** For JSON from programs that know nothing of tags, and so cannot be asked to spell a large integer with one. */
export function paramsFromForeignJson(json: Json): Params {
  return reading('Bad values', () => fieldsOf(json, (part) => valueOf(part, (number) => number.closest)));
}

export function templateFromJson(json: Json): Record<string, Value | Formal> {
  return reading('Bad template', () =>
    fieldsOf(json, (part) => {
      const [tag, content] = tagged(part) ?? [];
      if (tag !== '$formal') return fromJson(part);
      const type = KIND_NAMES.find((name) => name === (content === 'bytes' ? BYTES : content));
      if (type !== undefined) return formal(type);
      throw new Misfit(
        `is a formal of no known type. ${advice(typeof content === 'string' ? content : '', KIND_NAMES)}`,
      );
    }),
  );
}

/** Turns a `Misfit` into the error that users see. */
export function reading<Result>(subject: string, read: () => Result): Result {
  try {
    return read();
  } catch (thrown) {
    throw refusal(subject, thrown);
  }
}

/** `suggest`, for the end of a `Misfit`, which is given its full stop later. */
export function advice(written: string, choices: readonly string[]): string {
  return suggest(written, choices).replace(/\.$/, '');
}

/** Adds `step` to the path of whatever `read` refuses. */
export function inside<Result>(step: string | number, read: () => Result): Result {
  try {
    return read();
  } catch (thrown) {
    throw within(step, thrown);
  }
}

function isTag(name: string): boolean {
  return name.startsWith('$') && !name.startsWith('$$');
}

/** The tag and the content of an object like `{"$long": 3}`. */
export function tagged(json: Json): [string, Json] | undefined {
  return json instanceof Map && json.size === 1 ? [...json].find(([name]) => isTag(name)) : undefined;
}

export function fieldsOf<Part>(json: Json, read: (part: Json, name: string) => Part): Record<string, Part> {
  if (!(json instanceof Map)) throw new Misfit('must be a JSON object of names and values, like {"n": 3}');
  const fields = [...json].map(([written, part]): [string, Part] => {
    if (isTag(written)) throw new Misfit(`has ${quote(written)} as a name. Double its "$", which marks a type`);
    const name = written.replace(/^\$/, '');
    return [name, inside(name, () => read(part, name))];
  });
  return Object.fromEntries(fields);
}

export function mapOf<Key, Part>(pairs: Json, readKey: (key: Json) => Key, read: (part: Json) => Part): Map<Key, Part> {
  const wrongShape = (): Misfit => new Misfit('must list pairs, like {"$map": [[1, "one"], [2, "two"]]}');
  if (!Array.isArray(pairs)) throw wrongShape();
  return uniqueMap(
    pairs.map((pair, index) => {
      const [key, part, extra] = Array.isArray(pair) ? pair : [];
      if (key === undefined || part === undefined || extra !== undefined) throw wrongShape();
      return inside(index, () => [readKey(key), read(part)]);
    }),
  );
}

export function uniqueMap<Key, Part>(pairs: readonly (readonly [Key, Part])[]): Map<Key, Part> {
  const map = new Map(pairs);
  if (map.size < pairs.length) throw new Misfit('has the same key twice');
  return map;
}

/** The text of a number, a string or a boolean. */
export function textOf(json: Json): string | undefined {
  if (json instanceof JsonNumber) return json.text;
  return typeof json === 'string' || typeof json === 'boolean' ? String(json) : undefined;
}

/** Throws a `Misfit`. */
export function fromJson(json: Json): Value {
  return valueOf(json, ({ text }) => doubleOf(text));
}

function valueOf(json: Json, readNumber: (number: JsonNumber) => Value): Value {
  if (json instanceof JsonNumber) return readNumber(json);
  const read = (part: Json): Value => valueOf(part, readNumber);
  if (Array.isArray(json)) return json.map((part, index) => inside(index, () => read(part)));
  if (!(json instanceof Map)) return json;
  const [tag, content = null] = tagged(json) ?? [];
  if (tag === undefined) return fieldsOf(json, read);
  if (tag === '$map') return mapOf(content, read, read);
  if (tag === '$formal') throw new Misfit('is a formal, which stands only for a whole parameter of a template');
  const type = tag === '$bytes' ? BYTES : tag.slice(1);
  if (!isScalarType(type))
    throw new Misfit(`has the unknown tag ${quote(tag)}. If that is a name, double its "$". ${advice(tag, TAGS)}`);
  const text = textOf(content);
  if (text === undefined) throw new Misfit(`must have a number or a string after ${quote(tag)}`);
  return scalarOf(type, text);
}

function doubleOf(text: string): Value {
  const value = Number(text);
  if (!Number.isFinite(value)) return scalarOf('double', text);
  // Large doubles print with zeros for their last digits, and that spelling must be read back too.
  if (Number.isSafeInteger(value) || !/^-?\d+$/.test(text) || String(value) === text || BigInt(value) === BigInt(text))
    return value;
  throw new Misfit(
    `would lose digits as a double. Write {"$long long": ${quote(text)}}, or {"$double": …} to round it`,
  );
}
