// Values with no parts, as a type and a text. JSON's tags and XML's <type> and <value> both spell them this way.
import { platform } from '#platform';
import { copyOf, KIND_NAMES, type KindName, mismatch } from '../values/codec.js';
import { Typed, type TypedValue, typeNamed, type Value } from '../values/params.js';

export type ScalarType = Exclude<KindName, 'struct' | 'sequence' | 'map' | 'null'>;

export const BYTES = 'sequence<octet>';
export const TEXT_TYPES: readonly string[] = ['string', 'char', 'enum'];
const COMPOUND_TYPES: readonly string[] = ['struct', 'sequence', 'map', 'null'];
const NATIVE_TYPES: readonly string[] = ['boolean', 'double', 'long long', 'string', BYTES];
/** Spreadsheets and Python write whole numbers with a point. */
const INTEGER = /^([+-]?\d{1,40})(?:\.0+)?$/;
const REAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const NOT_FINITE = /^(?:NaN|[+-]?Infinity)$/;

export function isScalarType(name: string): name is ScalarType {
  return KIND_NAMES.some((kind) => kind === name) && !COMPOUND_TYPES.includes(name);
}

/** Undefined for null and for a value with parts. */
export function spell(value: unknown): { type: string; text: string } | undefined {
  if (value instanceof Typed) return { type: value.type, text: spell(value.value)?.text ?? '' };
  if (value instanceof Uint8Array) return { type: BYTES, text: platform.toText(value, 'base64') };
  if (typeof value === 'number') return { type: 'double', text: Object.is(value, -0) ? '-0' : String(value) };
  if (typeof value === 'bigint')
    return { type: value < 2n ** 63n ? 'long long' : 'unsigned long long', text: String(value) };
  return typeof value === 'string' || typeof value === 'boolean'
    ? { type: typeof value, text: String(value) }
    : undefined;
}

/** The inverse of `spell`. Throws a `Misfit`. */
export function scalarOf(type: ScalarType, text: string): Value {
  const value = copyOf(typeNamed(type), plainOf(type, text));
  return NATIVE_TYPES.includes(type) ? value : new Typed(type, value);
}

function plainOf(type: ScalarType, text: string): TypedValue {
  if (TEXT_TYPES.includes(type) || type === 'fixed') return text;
  if (type === BYTES) return fromBase64(text);
  if (type === 'boolean') return /^(?:true|false)$/i.test(text) ? text.toLowerCase() === 'true' : text;
  if (type === 'float' || type === 'double') {
    if (NOT_FINITE.test(text) || (REAL.test(text) && Number.isFinite(Number(text)))) return Number(text);
    throw mismatch(text, `a number that a ${type} can hold, like -1.5, or NaN, Infinity or -Infinity`);
  }
  const digits = digitsOf(text);
  if (digits === undefined) throw mismatch(text, `a whole number in digits (${type})`);
  return type.endsWith('long long') ? BigInt(digits) : Number(digits);
}

/** Undefined unless the text is a whole number. */
export function digitsOf(text: string): string | undefined {
  return INTEGER.exec(text)?.[1];
}

/** The decoder passes over whatever is not base64, so the result is checked by encoding it again. */
export function fromBase64(text: string): Uint8Array {
  const compact = text.replace(/\s/g, '');
  const bytes = platform.fromText(compact, 'base64');
  if (compact === platform.toText(bytes, 'base64') || compact === platform.toText(bytes, 'base64url')) return bytes;
  throw mismatch(text, 'base64, like "AAE="');
}
