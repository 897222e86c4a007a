// What the checker and the comparison of versions both need to know about a type.
import { scopedName, type Primitive, type Type } from './model.js';

export interface Range {
  readonly min: bigint;
  readonly max: bigint;
}

export function rangeOfBits(bits: number, signed: boolean): Range {
  const count = 1n << BigInt(bits);
  return signed ? { min: -count / 2n, max: count / 2n - 1n } : { min: 0n, max: count - 1n };
}

const INTEGER_RANGES: Readonly<Partial<Record<Primitive, Range>>> = {
  int8: rangeOfBits(8, true),
  octet: rangeOfBits(8, false),
  short: rangeOfBits(16, true),
  unsignedShort: rangeOfBits(16, false),
  long: rangeOfBits(32, true),
  unsignedLong: rangeOfBits(32, false),
  longLong: rangeOfBits(64, true),
  unsignedLongLong: rangeOfBits(64, false),
};

/** Undefined unless the type is itself an integer, not a typedef of one. */
export function integerRange(type: Type): Range | undefined {
  return type.kind === 'primitive' ? INTEGER_RANGES[type.primitive] : undefined;
}

export function isFloating(type: Type): boolean {
  return type.kind === 'primitive' && ['float', 'double', 'longDouble'].includes(type.primitive);
}

/** As IDL spells it. */
export function typeName(type: Type): string {
  if (!('limits' in type) || !type.limits) return bareName(type);
  const { min, max } = type.limits;
  if (min === undefined) return `@max(${max}) ${bareName(type)}`;
  return `${max === undefined ? `@min(${min})` : `@range(min=${min}, max=${max})`} ${bareName(type)}`;
}

function bareName(type: Type): string {
  const bound = 'bound' in type && type.bound !== undefined ? `, ${type.bound}` : '';
  switch (type.kind) {
    case 'primitive':
      return type.primitive.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`) + (bound && `<${type.bound}>`);
    case 'sequence':
      return `sequence<${typeName(type.element)}${bound}>`;
    case 'array':
      return typeName(type.element).replace(/(\[\d+\])*$/, (inner) => `[${type.length}]${inner}`);
    case 'map':
      return `map<${typeName(type.key)}, ${typeName(type.value)}${bound}>`;
    case 'fixed':
      return `fixed<${type.digits}, ${type.scale}>`;
    case 'nullable':
      return `${typeName(type.element)} or null`;
    case 'any':
      return 'any';
    case 'typeCode':
      return 'CORBA::TypeCode';
    case 'object':
    case 'unusable':
      return type.name?.replaceAll('.', '::') ?? 'Object';
    case 'named':
      return scopedName(type.declaration).replaceAll('.', '::');
  }
}
