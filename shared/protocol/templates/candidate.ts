import { platform } from '#platform';
import { MalformedError } from '../../base/bytes.js';
import { kindOf, ValueReader } from '../values/codec.js';
import { readPairs, shortestDecimal } from '../values/constructed.js';
import * as tags from '../values/format.js';

/** A parameter, reduced to what matching needs. */
export interface Parameter {
  readonly type: string;
  /** Equal exactly when type and value are, however they were encoded. Undefined in a formal parameter. */
  readonly key: string | undefined;
}

export type Parameters = ReadonlyMap<string, Parameter>;

const LONGEST_KEY = 128;
const LONGEST_PARTIAL_KEY = 16 * 1024;

function digest(data: string | Uint8Array): string {
  return `#${platform.toText(platform.crypto.sha256([data]), 'base64')}`;
}

/** Stands in for a text of any length, so that an index holds no second copy of a large value. */
export function shorten(text: string): string {
  return text.length > LONGEST_KEY ? digest(text) : text;
}

/** Every key shows where it ends, so that keys set side by side cannot be read in two ways. */
function keyOf(reader: ValueReader, tag: number, depth: number): string {
  if (tag === tags.STRUCT) {
    const fields = readEntries(reader, reader.enter(), reader.deeper(depth), Infinity);
    const parts = [...fields].map(([name, { key }]) => `${name.length}:${name}${key}`);
    return shorten(`{${parts.sort().join('')}}`);
  }
  if (tag === tags.SEQUENCE) {
    const inner = reader.deeper(depth);
    let key = '[';
    reader.eachElement((elementTag) => {
      key += keyOf(reader, elementTag, inner);
      if (key.length > LONGEST_PARTIAL_KEY) key = `(${digest(key)}`;
    });
    return shorten(`${key}]`);
  }
  if (tag === tags.MAP) {
    const inner = reader.deeper(depth);
    const read = (partTag: number): string => keyOf(reader, partTag, inner);
    const pairs = readPairs(reader, read, read).map((pair) => pair.join(''));
    return shorten(`<${pairs.sort().join('')}>`);
  }
  if (tag === tags.NULL) return '~';
  if (tag === tags.OCTETS) return `b${digest(reader.bytes())}`;
  if (tag === tags.UNKNOWN) return '?';
  // As text, -0 equals 0 and NaN equals NaN.
  const printed = String(reader.scalar(tag));
  const text = tag === tags.FIXED ? shortestDecimal(printed) : printed;
  return shorten(`${tag}:${text.length}:${text}`);
}

function readEntries(reader: ValueReader, end: number, depth: number, limit: number): Map<string, Parameter> {
  const entries = new Map<string, Parameter>();
  for (let tag = reader.nextEntry(end); tag !== undefined; tag = reader.nextEntry(end)) {
    const { entryEnd } = reader;
    entries.set(reader.name(), { type: kindOf(tag) ?? 'unknown', key: keyOf(reader, tag, depth) });
    if (entries.size > limit) throw new MalformedError(`there are more than ${limit} parameters`);
    reader.position = entryEnd;
  }
  return entries;
}

export function readParameters(body: Uint8Array): Map<string, Parameter> {
  return readEntries(new ValueReader(body), body.length, 0, tags.MAX_PARAMETERS);
}

/** A tuple, ready to be tried against templates. It keeps no hold on the body. */
export class Candidate {
  readonly parameters: Parameters;

  /** Throws `MalformedError` if the body does not parse. */
  constructor(
    readonly to: string,
    readonly from: string,
    body: Uint8Array,
  ) {
    this.parameters = readParameters(body);
  }
}
