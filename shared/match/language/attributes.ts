import { platform } from '#platform';
import { fractionOf } from '../../base/fraction.js';
import { DECIMAL } from '../../protocol/values/format.js';
import { Typed } from '../../protocol/values/params.js';
import type { Scalar } from './syntax.js';

/** An event as a filter sees it. Values are plain JavaScript or `Typed`. */
export type Attributes = Readonly<Record<string, unknown>>;

/** An attribute's value in the language's types. Structs and sequences are `other`: present, and equal to nothing. */
export type Operand = Scalar | { readonly type: 'opaque'; readonly value: Uint8Array } | { readonly type: 'other' };

const OTHER: Operand = { type: 'other' };
const FITS_LONG: ReadonlySet<string> = new Set(['octet', 'short', 'unsigned short', 'long']);
const NEEDS_LONG_LONG: ReadonlySet<string> = new Set(['unsigned long', 'long long', 'unsigned long long']);

/** Whether a dotted name can reach into the value. */
export function isStruct(value: unknown): value is Attributes {
  if (typeof value !== 'object' || value === null) return false;
  return !Array.isArray(value) && !(value instanceof Typed) && !ArrayBuffer.isView(value);
}

function own(record: Attributes, key: string): unknown {
  return Object.hasOwn(record, key) ? (record[key] ?? undefined) : undefined;
}

/**
 * The value that a name stands for, or undefined if it is absent (as `null` is). Only own properties count. At each
 * level the whole remaining name is tried as a key; failing that, the part before its first dot must be a struct.
 */
export function lookUp(attributes: Attributes, name: string): unknown {
  for (let record = attributes, rest = name; ;) {
    const value = own(record, rest);
    if (value !== undefined) return value;
    const dot = rest.indexOf('.');
    const inner = dot < 0 ? undefined : own(record, rest.slice(0, dot));
    if (!isStruct(inner)) return undefined;
    record = inner;
    rest = rest.slice(dot + 1);
  }
}

/** Gives what `lookUp` found its type. A plain number is a `double`; a char or an enum's member is a string. */
export function operandOf(value: unknown): Operand | undefined {
  if (typeof value === 'number') return { type: 'double', value };
  if (typeof value === 'string') return { type: 'string', value };
  if (typeof value === 'boolean') return { type: 'boolean', value };
  if (typeof value === 'bigint') return { type: 'long long', value };
  if (value === undefined || value === null) return undefined;
  if (!(value instanceof Typed)) return platform.types.isUint8Array(value) ? { type: 'opaque', value } : OTHER;
  const inner = value.value;
  if (typeof inner === 'string' && value.type === 'fixed' && DECIMAL.test(inner)) {
    return { type: 'fixed', value: Number(inner), exact: fractionOf(inner) };
  }
  if (typeof inner === 'number' && FITS_LONG.has(value.type)) return { type: 'long', value: inner };
  if (typeof inner === 'number' && Number.isInteger(inner) && NEEDS_LONG_LONG.has(value.type)) {
    return { type: 'long long', value: BigInt(inner) };
  }
  return operandOf(inner);
}

/** Undefined unless the value is a sequence. */
export function itemsOf(value: unknown): readonly unknown[] | undefined {
  if (!(value instanceof Typed)) return Array.isArray(value) ? value : undefined;
  // Bare, these would be taken for strings.
  const isFixed = value.type === 'sequence<fixed>';
  return itemsOf(value.value)?.map((item) => (isFixed ? new Typed('fixed', String(item)) : item));
}
