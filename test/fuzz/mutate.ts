import { create, type DescField, type DescMessage, fromBinary, ScalarType, toBinary } from '@bufbuild/protobuf';
import type { Random } from '../../shared/base/random.js';
import { NoteSchema, RouteSchema, SpaceRequestSchema, TupleSchema } from '../../shared/protocol/gen/pdu_pb.js';

const DOUBLES = [NaN, Infinity, -Infinity, -1, -0, 0, 0.5, 1, 1, 2, 3, 4_096, 2 ** 31, 2 ** 32, 2 ** 53, 1e308, 5e-324];
const COUNTS = [0n, 1n, 1n, 2n, 3n, 127n, 65_536n, 2n ** 31n, 2n ** 32n, 2n ** 53n - 1n, 2n ** 53n, 2n ** 63n - 1n];
const NAMES = ['north', 'south', 'hub@north', 'robot@north', 'van@south', 'hub@north/shop', 'robot@north/shop'];
const ODD = [
  '',
  ' ',
  '@',
  '/',
  '\0',
  '__proto__',
  'constructor',
  '\u{1f916}',
  'a\nb',
  'x'.repeat(5_000),
  '127.0.0.1:0',
];
const STRINGS = [...NAMES, ...NAMES, 'group:pickers', 'space:north', 'space:south', 'take', 'claim', 'ask', ...ODD];
const EDGES = [
  [0],
  [0x7f],
  [0x80],
  [0xff],
  [255, 255, 255, 255, 15],
  [0, 0, 0, 0, 0, 0, 0xf8, 0x7f],
  Array(10).fill(255),
];
/** Fields of bytes that hold a message. */
const NESTED = { tuple: TupleSchema, route: RouteSchema, note: NoteSchema };

/** Makes inputs: noise, damaged copies of real ones, and well-formed messages with wild values. */
export class Mutator {
  constructor(readonly random: Random) {}

  below = (limit: number) => Math.floor(this.random.fraction() * limit);
  chance = (share: number) => this.random.fraction() < share;
  pick = <T>(items: readonly T[]): T => items[this.below(items.length)];
  noise = (longest = 64) => Buffer.from(this.random.bytes(this.below(longest)));

  /** A copy that differs from the original. */
  damage(original: Uint8Array): Buffer {
    let bytes = Buffer.from(original);
    do {
      const at = this.below(this.chance(0.3) ? Math.min(bytes.length, 48) : bytes.length);
      const splice = (cut: number, put: Uint8Array) =>
        (bytes = Buffer.concat([bytes.subarray(0, at), put, bytes.subarray(at + cut)]));
      const edge = Buffer.from(this.pick(EDGES));
      this.pick([
        () => (bytes[at] ^= 1 << this.below(8)),
        () => (bytes[at] = this.below(256)),
        () => splice(edge.length, edge),
        () => splice(1, edge),
        () => splice(this.below(8), this.noise(8)),
        () => splice(0, bytes.subarray(at, at + this.below(64))),
        () => (bytes = bytes.subarray(0, at)),
      ])();
    } while (this.chance(0.3) || bytes.equals(original));
    return bytes;
  }

  /** Noise, damage, an invention or, most often, a real message with a field or two changed. */
  message(schema: DescMessage, real: Uint8Array): Uint8Array {
    const draw = this.random.fraction();
    if (draw < 0.03) return this.noise();
    if (draw < 0.2) return this.damage(real);
    return draw < 0.35 ? toBinary(schema, this.#invent(schema)) : this.#alterBytes(schema, real);
  }

  #alterBytes(schema: DescMessage, bytes: Uint8Array): Uint8Array {
    let message;
    try {
      message = fromBinary(schema, bytes);
    } catch {
      return this.damage(bytes);
    }
    do this.#alter(schema, message);
    while (this.chance(0.25));
    return toBinary(schema, message);
  }

  #alter(schema: DescMessage, message): void {
    const read = ({ oneof, localName }: DescField) =>
      oneof
        ? message[oneof.localName].case === localName
          ? message[oneof.localName].value
          : undefined
        : message[localName];
    const deep = schema.fields.filter((field) => {
      const value = read(field);
      return (field.message || field.name in NESTED || field.name === 'body') && value && value.length !== 0;
    });
    if (deep.length === 0 || this.chance(0.2)) return this.#set(message, this.pick(schema.fields));
    const field = this.pick(deep);
    const value = read(field);
    if (field.message) return this.#alter(field.message, Array.isArray(value) ? this.pick(value) : value);
    const inner = NESTED[field.name] ?? (this.chance(0.3) ? SpaceRequestSchema : undefined);
    message[field.localName] = inner ? this.#alterBytes(inner, value) : this.damage(value);
  }

  #invent(schema: DescMessage) {
    const message = create(schema);
    for (const member of schema.members) {
      if (member.kind === 'oneof') this.#set(message, this.pick(member.fields));
      else if (this.chance(0.7)) this.#set(message, member);
    }
    return message;
  }

  #set(message, field: DescField | undefined): void {
    if (field === undefined) return;
    const length = !field.message && this.chance(0.01) ? 200 : this.below(4);
    const value = field.fieldKind === 'list' ? Array.from({ length }, () => this.#wild(field)) : this.#wild(field);
    if (field.oneof) message[field.oneof.localName] = { case: field.localName, value };
    else message[field.localName] = value;
  }

  #wild(field: DescField): unknown {
    if (field.message) return this.#invent(field.message);
    if (field.enum) return this.below(field.enum.values.length + 1);
    if (field.name in NESTED) return toBinary(NESTED[field.name], this.#invent(NESTED[field.name]));
    if (field.scalar === ScalarType.DOUBLE) return this.pick(DOUBLES);
    if (field.scalar === ScalarType.FLOAT) return Math.fround(this.pick(DOUBLES));
    if (field.scalar === ScalarType.STRING) return this.pick(STRINGS);
    if (field.scalar === ScalarType.BOOL) return this.chance(0.5);
    if (field.scalar === ScalarType.BYTES) return this.noise();
    const count = this.pick(COUNTS);
    if (field.scalar === ScalarType.UINT32) return Number(count % 2n ** 32n);
    return field.scalar === ScalarType.SINT64 && this.chance(0.5) ? -count : count;
  }
}
