/** The Protocol Buffers tags of idl/value.proto: a field number, then a wire type. */
export const VARINT = 0;
const FIXED64 = 1;
export const DELIMITED = 2;
const FIXED32 = 5;

export function tagOf(field: number, wireType: number): number {
  return (field << 3) | wireType;
}

/** `Params.params` and `Sequence.elements`. */
export const ENTRY = tagOf(1, DELIMITED);
export const NAME = tagOf(1, DELIMITED);

/** Stands for the tag of a value whose type a later version added. */
export const UNKNOWN = 0;
export const BOOLEAN = tagOf(2, VARINT);
export const OCTET = tagOf(3, VARINT);
export const CHAR = tagOf(4, DELIMITED);
export const SHORT = tagOf(5, VARINT);
export const UNSIGNED_SHORT = tagOf(6, VARINT);
export const LONG = tagOf(7, VARINT);
export const UNSIGNED_LONG = tagOf(8, VARINT);
export const LONG_LONG = tagOf(9, VARINT);
export const UNSIGNED_LONG_LONG = tagOf(10, VARINT);
export const FLOAT = tagOf(11, FIXED32);
export const DOUBLE = tagOf(12, FIXED64);
export const STRING = tagOf(13, DELIMITED);
export const OCTETS = tagOf(14, DELIMITED);
export const STRUCT = tagOf(15, DELIMITED);
export const SEQUENCE = tagOf(16, DELIMITED);
export const ENUM = tagOf(17, DELIMITED);
export const NULL = tagOf(18, VARINT);
export const MAP = tagOf(19, DELIMITED);
export const FIXED = tagOf(20, DELIMITED);
const LAST_TAG = FIXED;

const KINDS = [
  [BOOLEAN, 'boolean'],
  [OCTET, 'octet'],
  [CHAR, 'char'],
  [SHORT, 'short'],
  [UNSIGNED_SHORT, 'unsigned short'],
  [LONG, 'long'],
  [UNSIGNED_LONG, 'unsigned long'],
  [LONG_LONG, 'long long'],
  [UNSIGNED_LONG_LONG, 'unsigned long long'],
  [FLOAT, 'float'],
  [DOUBLE, 'double'],
  [STRING, 'string'],
  [OCTETS, 'sequence<octet>'],
  [STRUCT, 'struct'],
  [SEQUENCE, 'sequence'],
  [ENUM, 'enum'],
  [NULL, 'null'],
  [MAP, 'map'],
  [FIXED, 'fixed'],
] as const;

/** The types that a body tells apart. */
export type KindName = (typeof KINDS)[number][1];
export const KIND_NAMES: readonly KindName[] = KINDS.map(([, name]) => name);

const NAME_BY_TAG = Array.from({ length: LAST_TAG + 1 }, (_, tag) => KINDS.find(([known]) => known === tag)?.[1]);

export function kindOf(tag: number): KindName | undefined {
  return NAME_BY_TAG[tag];
}

const NUMERIC = [OCTET, SHORT, UNSIGNED_SHORT, LONG, UNSIGNED_LONG, LONG_LONG, UNSIGNED_LONG_LONG, FLOAT, DOUBLE];

/** The tag under which a `Sequence` packs numbers that have this tag in a `Value`. */
export function packedTagOf(tag: number): number {
  return tagOf(tag >> 3, DELIMITED);
}

const NUMERIC_BY_TAG = Array.from({ length: LAST_TAG + 1 }, (_, tag) =>
  NUMERIC.find((numeric) => numeric === tag || packedTagOf(numeric) === tag),
);

/** The tag of one number, given the tag of that number or of a packed run of them. */
export function numericTagOf(tag: number): number | undefined {
  return NUMERIC_BY_TAG[tag];
}

/** The text of a fixed-point number: sign, whole part, decimals. IDL allows 31 digits in all. */
export const DECIMAL = /^(-?)(\d{1,31})(?:\.(\d{1,31}))?$/;

/** How many structs, sequences and maps may lie one inside another in a parameter. */
export const MAX_DEPTH = 100;
/** How many parameters an untyped tuple or a template may have. Each one costs the mediator index entries. */
export const MAX_PARAMETERS = 10_000;
