import { ByteWriter } from '../../platform/bytes.js';
import { EsperantoError, quote } from '../../platform/errors.js';
import { ENUM, KIND_NAMES, MAX_DEPTH, type KindName } from './format.js';
import { refusal } from './misfit.js';
import { numbers } from './numbers.js';
import { ValueReader } from './value-reader.js';
import { checkText, wire, type WireType } from './wire.js';

/** A type as IDL spells it. */
export type TypeName = Exclude<KindName, 'struct' | 'sequence'> | `sequence<${string}>`;
export type TypedValue = boolean | number | bigint | string | Uint8Array | readonly TypedValue[];

/** A value with the IDL type that it travels as. Made by `typed`. */
export class Typed {
  constructor(
    readonly type: TypeName,
    readonly value: TypedValue,
  ) {}
}

/** A member of any enum: a body names the member, not the enum. */
const anyEnum: WireType<string> = {
  name: 'enum',
  write: (writer, value) => void writer.varint(ENUM).string(checkText(value)),
  read: (reader) => reader.text(),
};

const SIMPLE_TYPES = new Map<string, WireType<TypedValue>>(
  [wire.boolean, wire.char, ...Object.values(numbers), wire.string, wire.octets, anyEnum].map((type) => [
    type.name,
    type,
  ]),
);

function lookUp(name: string, depth: number): WireType<TypedValue> | undefined {
  const simple = SIMPLE_TYPES.get(name);
  if (simple !== undefined || depth >= MAX_DEPTH || !name.startsWith('sequence<') || !name.endsWith('>')) return simple;
  const element = lookUp(name.slice('sequence<'.length, -1), depth + 1);
  return element && wire.sequence(element);
}

export function typeNamed(name: unknown): WireType<TypedValue> {
  const type = typeof name === 'string' ? lookUp(name, 0) : undefined;
  if (type !== undefined) return type;
  const known = KIND_NAMES.filter((kind) => SIMPLE_TYPES.has(kind)).join(', ');
  throw new EsperantoError('invalid_argument', `${quote(name)} is not a type. Use ${known} or sequence<type>.`);
}

const scratch = new ByteWriter();

/** Says which IDL type a value has, where the default (`double` for a number, `long long` for a bigint) is wrong. */
export function typed(typeName: TypeName, value: TypedValue): Typed {
  const type = typeNamed(typeName);
  try {
    type.write(scratch, value, 0);
  } catch (thrown) {
    scratch.discard();
    throw refusal(`Bad ${typeName}`, thrown);
  }
  // Reading it back gives a private copy of just what a receiver will see: a float rounded, a long long as a bigint.
  const reader = new ValueReader(scratch.finish());
  return new Typed(typeName, type.read(reader, reader.tag(), 0));
}
