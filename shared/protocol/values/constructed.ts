// The IDL types that are made from others, or from a list of names or digits.
import { platform } from '#platform';
import { type ByteWriter, MalformedError } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import {
  checkText,
  copyOf,
  deeper,
  Fields,
  type FieldTypes,
  Misfit,
  mismatch,
  numbers,
  readText,
  refusal,
  sentAs,
  type ValueReader,
  type WireType,
  within,
} from './codec.js';
import * as tags from './format.js';

function writeElements(writer: ByteWriter, element: WireType<unknown>, values: unknown[], depth: number): void {
  const { packing } = element;
  let index = 0;
  try {
    if (packing === undefined) {
      for (; index < values.length; index++) {
        const begun = writer.byte(tags.ENTRY).begin();
        element.write(writer, values[index], depth);
        writer.end(begun);
      }
    } else if (values.length > 0) {
      const begun = writer.byte(packing.tag).begin();
      for (; index < values.length; index++) packing.put(writer, values[index]);
      writer.end(begun);
    }
  } catch (thrown) {
    throw within(index, thrown);
  }
}

function list<T>(name: string, element: WireType<T>): WireType<T[]> {
  return {
    name,
    element,
    write(writer, values, depth) {
      if (!Array.isArray(values)) throw mismatch(values, `an array (${name})`);
      const begun = writer.varint(tags.SEQUENCE).begin();
      writeElements(writer, element, values, deeper(depth));
      writer.end(begun);
    },
    read(reader, tag, depth) {
      const { packing } = element;
      if (tag === tags.OCTETS && packing) return Array.from(reader.bytes(), (byte) => packing.fit(byte, tags.OCTET));
      if (tag !== tags.SEQUENCE) throw sentAs(tag, name);
      const inner = reader.deeper(depth);
      const values: T[] = [];
      try {
        reader.eachElement((elementTag) => values.push(element.read(reader, elementTag, inner)));
      } catch (thrown) {
        throw within(values.length, thrown);
      }
      return values;
    },
  };
}

const octetList = sequence(numbers.octet);

export const octets: WireType<Uint8Array> = {
  name: 'sequence<octet>',
  write(writer, value) {
    if (!platform.types.isUint8Array(value)) throw mismatch(value, 'a Uint8Array');
    writer.byte(tags.OCTETS).bytes(value);
  },
  read: (reader, tag, depth) =>
    tag === tags.OCTETS ? new Uint8Array(reader.bytes()) : Uint8Array.from(octetList.read(reader, tag, depth)),
};

function lengthOf(value: unknown): number | undefined {
  if (Array.isArray(value) || platform.types.isUint8Array(value)) return value.length;
  return platform.types.isMap(value) ? value.size : undefined;
}

/** Narrows a collection to a length, which the receiver checks too: its interface may be another version. */
function sized<T>(name: string, type: WireType<T>, rule: 'at most' | 'exactly', limit: number): WireType<T> {
  function check<Checked>(value: Checked): Checked {
    // What has no length is no collection, and `type` says so.
    const length = lengthOf(value) ?? limit;
    if (rule === 'exactly' ? length === limit : length <= limit) return value;
    throw new Misfit(
      `has ${length} ${length === 1 ? 'element' : 'elements'}, but must have ${rule} ${limit} (${name})`,
    );
  }
  return {
    name,
    base: () => type,
    write: (writer, value, depth) => type.write(writer, check(value), depth),
    read: (reader, tag, depth) => check(type.read(reader, tag, depth)),
  };
}

export function sequence<T>(element: WireType<T>, bound?: number): WireType<T[]> {
  if (bound === undefined) return list(`sequence<${element.name}>`, element);
  const name = `sequence<${element.name},${bound}>`;
  return sized(name, list(name, element), 'at most', bound);
}

export function boundedOctets(bound: number): WireType<Uint8Array> {
  return sized(`sequence<octet,${bound}>`, octets, 'at most', bound);
}

export function array<T>(element: WireType<T>, length: number): WireType<T[]> {
  // IDL writes the outermost dimension first.
  const name = element.name.replace(/(\[\d+\])*$/, (inner) => `[${length}]${inner}`);
  return sized(name, list(name, element), 'exactly', length);
}

export function octetArray(length: number): WireType<Uint8Array> {
  return sized(`octet[${length}]`, octets, 'exactly', length);
}

function withinKey(index: number, thrown: unknown): unknown {
  return within({ printed: `.keys()[${index}]` }, thrown);
}

function withinValue(key: unknown, thrown: unknown): unknown {
  return within({ printed: `.get(${quote(key)})` }, thrown);
}

function writeElement(writer: ByteWriter, type: WireType<unknown>, value: unknown, depth: number): void {
  const begun = writer.byte(tags.ENTRY).begin();
  type.write(writer, value, depth);
  writer.end(begun);
}

/** Reads the entries of the map before which the reader stands. */
export function readPairs<K, V>(
  reader: ValueReader,
  readKey: (tag: number) => K,
  readValue: (tag: number) => V,
): [K, V][] {
  const pairs: [K, V][] = [];
  let open: { key: K } | undefined;
  try {
    reader.eachElement((tag) => {
      if (open !== undefined) pairs.push([open.key, readValue(tag)]);
      open = open === undefined ? { key: readKey(tag) } : undefined;
    });
  } catch (thrown) {
    throw open === undefined ? withinKey(pairs.length, thrown) : withinValue(open.key, thrown);
  }
  if (open !== undefined) throw new MalformedError('a map has a key without a value');
  return pairs;
}

export function map<K, V>(key: WireType<K>, value: WireType<V>, bound?: number): WireType<Map<K, V>> {
  const name = `map<${key.name},${value.name}${bound === undefined ? '' : `,${bound}`}>`;
  const type: WireType<Map<K, V>> = {
    name,
    element: value,
    write(writer, entries, depth) {
      if (!platform.types.isMap(entries)) throw mismatch(entries, `a Map (${name})`);
      const inner = deeper(depth);
      const begun = writer.varint(tags.MAP).begin();
      let index = 0;
      for (const [entryKey, entryValue] of entries) {
        try {
          writeElement(writer, key, entryKey, inner);
        } catch (thrown) {
          throw withinKey(index, thrown);
        }
        try {
          writeElement(writer, value, entryValue, inner);
        } catch (thrown) {
          throw withinValue(entryKey, thrown);
        }
        index++;
      }
      writer.end(begun);
    },
    read(reader, tag, depth) {
      if (tag !== tags.MAP) throw sentAs(tag, name);
      const inner = reader.deeper(depth);
      const pairs = readPairs(
        reader,
        (keyTag) => key.read(reader, keyTag, inner),
        (valueTag) => value.read(reader, valueTag, inner),
      );
      const entries = new Map(pairs);
      if (entries.size === pairs.length) return entries;
      throw new Misfit(`has keys that are equal as ${key.name}, so it would lose entries`);
    },
  };
  return bound === undefined ? type : sized(name, type, 'at most', bound);
}

const MEMBERS_SHOWN = 12;

export function listed(members: readonly string[]): string {
  return members.slice(0, MEMBERS_SHOWN).join(', ') + (members.length > MEMBERS_SHOWN ? ', …' : '');
}

/** A member of any enum: a body names the member, not the enum. */
export const anyEnum: WireType<string> = {
  name: 'enum',
  write: (writer, value) => void writer.varint(tags.ENUM).string(checkText(value)),
  read: (reader, tag) => readText(reader, tag, 'enum'),
};

/** A member that a later version added arrives as `standIn`. Without one it is refused. */
export function enumeration<const Member extends string>(
  name: string,
  members: readonly Member[],
  standIn?: NoInfer<Member>,
): WireType<Member> {
  const known = new Map<unknown, Member>(members.map((member) => [member, member]));
  function check(value: unknown, hint = ''): Member {
    const member = known.get(value);
    if (member !== undefined) return member;
    throw mismatch(value, `one of ${listed(members)} (${name})${hint}`);
  }
  return {
    name,
    members,
    write: (writer, value) => void writer.varint(tags.ENUM).string(check(value)),
    read(reader, tag) {
      const text = readText(reader, tag, name);
      if (tag !== tags.ENUM) return check(text);
      return known.get(text) ?? standIn ?? check(text, '. If the sender has a newer interface, upgrade the receiver');
    },
  };
}

const flagList = sequence(anyEnum);

/** The flags travel by name, like an enum's members. Those that a later version added are passed over. */
export function bitmask<const Flag extends string>(name: string, flags: readonly Flag[]): WireType<Set<Flag>> {
  const known = new Set<unknown>(flags);
  return {
    name,
    write(writer, value, depth) {
      const given = Array.isArray(value) ? new Set<unknown>(value) : value;
      if (!platform.types.isSet(given)) throw mismatch(value, `a Set of ${listed(flags)} (${name})`);
      for (const flag of given) {
        if (!known.has(flag)) throw new Misfit(`holds ${quote(flag)}, but may hold only ${listed(flags)} (${name})`);
      }
      // In the declared order, so that equal sets match the same templates.
      flagList.write(
        writer,
        flags.filter((flag) => given.has(flag)),
        depth,
      );
    },
    read(reader, tag, depth) {
      if (tag !== tags.SEQUENCE) throw sentAs(tag, name);
      const sent = new Set(flagList.read(reader, tag, depth));
      return new Set(flags.filter((flag) => sent.has(flag)));
    },
  };
}

interface Decimal {
  readonly sign: string;
  /** With no leading zeros, so empty below one. */
  readonly whole: string;
  /** With no trailing zeros. */
  readonly decimals: string;
}

function parse(value: unknown): Decimal | undefined {
  const match = typeof value === 'string' ? tags.DECIMAL.exec(value) : null;
  if (match === null) return undefined;
  const [, sign = '', padded = '', fraction = ''] = match;
  const [whole, decimals] = [padded.replace(/^0+/, ''), fraction.replace(/0+$/, '')];
  return { sign: whole === '' && decimals === '' ? '' : sign, whole, decimals };
}

function print({ sign, whole, decimals }: Decimal, scale: number): string {
  return `${sign}${whole || '0'}${scale > 0 ? '.' : ''}${decimals.padEnd(scale, '0')}`;
}

/** The same text for decimals of the same value. */
export function shortestDecimal(text: string): string {
  const decimal = parse(text);
  return decimal === undefined ? text : print(decimal, decimal.decimals.length);
}

function decimalType(name: string, check: (value: unknown) => string): WireType<string> {
  return {
    name,
    isDecimal: true,
    write: (writer, value) => void writer.varint(tags.FIXED).string(check(value)),
    read(reader, tag) {
      const sent = tag === tags.FIXED || tag === tags.STRING ? reader.scalar(tag) : reader.numeric(tag);
      if (sent === undefined) throw sentAs(tag, name);
      return check(String(sent));
    },
  };
}

/** A decimal of `digits` digits, `scale` of them after the point. It is text, because a `number` would round it. */
export function fixed(digits: number, scale: number): WireType<string> {
  const name = `fixed<${digits},${scale}>`;
  return decimalType(name, (value) => {
    const decimal = parse(value);
    if (decimal !== undefined && decimal.whole.length <= digits - scale && decimal.decimals.length <= scale) {
      return print(decimal, scale);
    }
    throw mismatch(
      value,
      `a decimal in a string, with at most ${digits - scale} digits before the point and ${scale} after it (${name})`,
    );
  });
}

/** A decimal of any precision, kept as it was written. */
export const anyFixed = decimalType('fixed', (value) => {
  if (typeof value === 'string' && tags.DECIMAL.test(value)) return value;
  throw mismatch(value, 'a decimal in a string, like "12.50" (fixed)');
});

/** For a type that is declared later, or contains itself. */
export function lazy<T>(name: string, resolve: () => WireType<T>): WireType<T> {
  let resolved: WireType<T> | undefined;
  const base = (): WireType<T> => (resolved ??= resolve());
  return {
    name,
    base,
    write: (writer, value, depth) => base().write(writer, value, depth),
    read: (reader, tag, depth) => base().read(reader, tag, depth),
  };
}

export function writeNull(writer: ByteWriter): void {
  writer.varint(tags.NULL).byte(1);
}

export function nullable<T>(type: WireType<T>): WireType<T | null> {
  return {
    name: type.name,
    base: () => type,
    isNullable: true,
    write: (writer, value, depth) => (value === null ? writeNull(writer) : type.write(writer, value, depth)),
    read: (reader, tag, depth) => (tag === tags.NULL ? null : type.read(reader, tag, depth)),
  };
}

function omissible<T>(type: WireType<T>, whenAbsent: () => T): WireType<T> {
  return {
    name: type.name,
    base: () => type,
    whenAbsent,
    write: (writer, value, depth) => type.write(writer, value, depth),
    read: (reader, tag, depth) => type.read(reader, tag, depth),
  };
}

/** For a field or parameter that may be left out, and is then absent for the receiver too. */
export function optional<T>(type: WireType<T>): WireType<T | undefined> {
  return omissible<T | undefined>(type, () => undefined);
}

/** For a field or parameter that holds a copy of `value` when it is left out. */
export function withDefault<T>(type: WireType<T>, value: NoInfer<T>): WireType<T> {
  let immutable: T | undefined;
  return omissible(type, () => {
    if (immutable !== undefined) return immutable;
    try {
      const copy = copyOf(type, value);
      if (typeof copy !== 'object') immutable = copy;
      return copy;
    } catch (thrown) {
      throw refusal(`Bad default for ${type.name}`, thrown);
    }
  });
}

/** `what` completes "`name` is …", as in "a native type". */
export function unsupported(name: string, what: string): WireType<never> {
  function refuse(): never {
    throw new Misfit(`cannot travel between devices, because ${name} is ${what}. Pass plain data or a reference`);
  }
  return { name, write: refuse, read: refuse };
}

export interface StructType<T> extends WireType<T> {
  readonly fields: Fields;
}

export function struct<T>(name: string, types: { readonly [Name in keyof T]-?: WireType<T[Name]> }): StructType<T>;
export function struct(name: string, types: FieldTypes): StructType<unknown> {
  const fields = new Fields(types);
  return {
    name,
    fields,
    write(writer, value, depth) {
      const begun = writer.byte(tags.STRUCT).begin();
      fields.write(writer, value, deeper(depth));
      writer.end(begun);
    },
    read(reader, tag, depth) {
      if (tag !== tags.STRUCT) throw sentAs(tag, name);
      return fields.read(reader, reader.enter(), reader.deeper(depth));
    },
  };
}
