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

/** The text of a fixed-point number: sign, whole part, decimals. IDL allows 31 digits in all. */
export const DECIMAL = /^(-?)(\d{1,31})(?:\.(\d{1,31}))?$/;

/** How many structs, sequences and maps may lie one inside another in a parameter. */
export const MAX_DEPTH = 100;
/** How many parameters an untyped tuple or a template may have. Each one costs the mediator index entries. */
export const MAX_PARAMETERS = 10_000;
