import { EsperantoError, quote } from '../../base/errors.js';
import { octets, sequence } from './collections.js';
import { anyEnum } from './enums.js';
import { anyFixed } from './fixed.js';
import { KIND_NAMES, MAX_DEPTH, type KindName } from './format.js';
import { refusal } from './misfit.js';
import { numbers } from './numbers.js';
import { boolean, char, string } from './scalars.js';
import { copyOf, type WireType } from './wire-type.js';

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
