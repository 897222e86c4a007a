import { isMap, isUint8Array } from 'node:util/types';
import { type ByteWriter, MalformedError } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import * as tags from './format.js';
import { deeper, Misfit, mismatch, within } from './misfit.js';
import { numbers } from './numbers.js';
import type { ValueReader } from './value-reader.js';
import { sentAs, type WireType } from './wire-type.js';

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
    if (!isUint8Array(value)) throw mismatch(value, 'a Uint8Array');
    writer.byte(tags.OCTETS).bytes(value);
  },
  read: (reader, tag, depth) =>
    tag === tags.OCTETS ? new Uint8Array(reader.bytes()) : Uint8Array.from(octetList.read(reader, tag, depth)),
};

function lengthOf(value: unknown): number | undefined {
  if (Array.isArray(value) || isUint8Array(value)) return value.length;
  return isMap(value) ? value.size : undefined;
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
    write(writer, entries, depth) {
      if (!isMap(entries)) throw mismatch(entries, `a Map (${name})`);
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
