import { array, boundedOctets, map, octetArray, octets, sequence } from './collections.js';
import { bitmask, enumeration } from './enums.js';
import { fixed } from './fixed.js';
import { lazy, nullable, optional, unsupported, withDefault } from './modifiers.js';
import { bigBits, bits, int8, numbers } from './numbers.js';
import { any } from './params.js';
import { range } from './range.js';
import { reference } from './references.js';
import { boolean, boundedString, char, string, typeCode, wchar } from './scalars.js';
import { struct } from './struct.js';
import { union } from './union.js';

export type { Reference } from './references.js';
export type { TypeCode } from './scalars.js';
export type { StructType } from './struct.js';
export type { WireType } from './wire-type.js';

/** The IDL types, as generated code names them. */
export const wire = {
  boolean,
  char,
  wchar,
  ...numbers,
  int8,
  longDouble: numbers.double,
  bits,
  bigBits,
  fixed,
  range,
  string,
  boundedString,
  octets,
  boundedOctets,
  octetArray,
  sequence,
  array,
  map,
  enumeration,
  bitmask,
  struct,
  union,
  any,
  typeCode,
  reference,
  lazy,
  nullable,
  optional,
  withDefault,
  unsupported,
} as const;
