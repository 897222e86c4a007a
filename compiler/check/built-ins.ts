// The types that need no declaration.
import type { Primitive, Type } from '../model.js';
import type { BuiltInWord } from '../parse/syntax.js';

const primitive = (name: Primitive): Type => ({ kind: 'primitive', primitive: name });
const sequenceOf = (element: Type): Type => ({ kind: 'sequence', element });

/** A constant of this type takes its digits and scale from its value. */
export const BARE_FIXED: Type = { kind: 'fixed', digits: 0, scale: 0 };

/** Stands in for a type that has been reported, so that checking goes on. Such a model is never emitted. */
export const FAULTY_TYPE = primitive('string');

export const BUILT_IN_TYPES: Readonly<Record<BuiltInWord, Type>> = {
  int8: primitive('int8'),
  uint8: primitive('octet'),
  int16: primitive('short'),
  uint16: primitive('unsignedShort'),
  int32: primitive('long'),
  uint32: primitive('unsignedLong'),
  int64: primitive('longLong'),
  uint64: primitive('unsignedLongLong'),
  wchar: primitive('wchar'),
  wstring: primitive('wstring'),
  fixed: BARE_FIXED,
  any: { kind: 'any' },
  Object: { kind: 'object', name: undefined, declaration: undefined },
  ValueBase: { kind: 'unusable', name: 'ValueBase', reason: 'an abstract value type' },
};

/** What ORBs declare in the module `CORBA` before they read a file. */
export const CORBA_TYPES: ReadonlyMap<string, Type> = new Map([
  ['TypeCode', { kind: 'typeCode' }],
  ['Object', BUILT_IN_TYPES.Object],
  ['ValueBase', BUILT_IN_TYPES.ValueBase],
  ['Identifier', primitive('string')],
  ['RepositoryId', primitive('string')],
  ['ScopedName', primitive('string')],
  ['PolicyType', primitive('unsignedLong')],
  ['AnySeq', sequenceOf(BUILT_IN_TYPES.any)],
  ['BooleanSeq', sequenceOf(primitive('boolean'))],
  ['CharSeq', sequenceOf(primitive('char'))],
  ['WCharSeq', sequenceOf(primitive('wchar'))],
  ['OctetSeq', sequenceOf(primitive('octet'))],
  ['ShortSeq', sequenceOf(primitive('short'))],
  ['UShortSeq', sequenceOf(primitive('unsignedShort'))],
  ['LongSeq', sequenceOf(primitive('long'))],
  ['ULongSeq', sequenceOf(primitive('unsignedLong'))],
  ['LongLongSeq', sequenceOf(primitive('longLong'))],
  ['ULongLongSeq', sequenceOf(primitive('unsignedLongLong'))],
  ['FloatSeq', sequenceOf(primitive('float'))],
  ['DoubleSeq', sequenceOf(primitive('double'))],
  ['LongDoubleSeq', sequenceOf(primitive('longDouble'))],
  ['StringSeq', sequenceOf(primitive('string'))],
  ['WStringSeq', sequenceOf(primitive('wstring'))],
]);

export const TYPE_WORDS: readonly string[] = [
  ...['boolean', 'octet', 'char', 'short', 'long', 'float', 'double', 'string', 'sequence', 'void'],
  ...Object.keys(BUILT_IN_TYPES),
];

const FOREIGN_WORDS_BY_TYPE = {
  boolean: ['bool'],
  double: ['number', 'float64', 'f64', 'real'],
  float: ['float32', 'f32'],
  string: ['string', 'str', 'text'],
  long: ['int', 'integer', 'i32', 'int32_t'],
  'unsigned long': ['uint', 'ulong', 'u32', 'uint32_t', 'size_t'],
  'long long': ['bigint', 'i64', 'int64_t', 'longlong', 'date'],
  'unsigned long long': ['u64', 'uint64_t', 'ulonglong'],
  short: ['i16', 'int16_t'],
  'unsigned short': ['ushort', 'u16', 'uint16_t'],
  octet: ['byte', 'u8', 'uint8_t'],
  int8: ['i8', 'int8_t'],
  'sequence<octet>': ['bytes', 'uint8array', 'blob'],
  any: ['unknown'],
};

export const FOREIGN_TYPE_WORDS: ReadonlyMap<string, string> = new Map(
  Object.entries(FOREIGN_WORDS_BY_TYPE).flatMap(([type, words]) => words.map((word) => [word, type])),
);
