import { platform } from '#platform';
import { type Attributes, lookUp } from '../../../shared/match/language/attributes.js';
import { defineField, ValueReader } from '../../../shared/protocol/values/codec.js';
import * as tags from '../../../shared/protocol/values/format.js';
import { any, type Params, type Value } from '../../../shared/protocol/values/params.js';
import { attributesIn, unlessRefused } from './evaluator.js';

/** What decoding costs at most, by estimate. */
const DECODING_NS = { perByte: 30, perTextByte: 3, perField: 200 } as const;
/** An outline with more fields than this would itself take too long to make. */
const MOST_FIELDS = 12_000;
const MOST_BYTES_PER_CHARACTER = 4;

/**
 * An event's attributes, as far as they can be read in a given time. Past that, a sequence is left empty and a string
 * keeps only its two ends. That is all that an index looks at, so it narrows as it would by the whole event.
 */
export class Outline {
  /** Undefined if the event has too many fields. */
  readonly attributes: Attributes | undefined;
  spentNs = 0;
  readonly #allowanceNs: number;
  readonly #endBytes: number;
  #cut: Set<unknown> | undefined;
  #fields = 0;

  /** Each end of a string that is cut is longer than `longestText`. */
  constructor(
    body: Uint8Array,
    allowanceNs: number,
    readonly longestText: number,
  ) {
    this.#allowanceNs = allowanceNs;
    this.#endBytes = MOST_BYTES_PER_CHARACTER * (longestText + 2);
    const attributes = this.#affords(body.length * DECODING_NS.perByte)
      ? attributesIn(body)
      : (unlessRefused(() => this.#readStruct(new ValueReader(body), body.length, 0)) ?? {});
    this.attributes = this.#fields > MOST_FIELDS ? undefined : attributes;
  }

  /** Whether a filter on these names sees what it would in the event itself. */
  isWholeIn(names: readonly string[]): boolean {
    const [cut, { attributes }] = [this.#cut, this];
    if (attributes === undefined) return false;
    return cut === undefined || !names.some((name) => cut.has(lookUp(attributes, name)));
  }

  #affords(costNs: number): boolean {
    const isAffordable = this.spentNs + costNs <= this.#allowanceNs;
    if (isAffordable) this.spentNs += costNs;
    return isAffordable;
  }

  #readStruct(reader: ValueReader, end: number, depth: number): Params {
    const params: Params = {};
    for (let tag = reader.nextEntry(end); tag !== undefined; tag = reader.nextEntry(end)) {
      if (++this.#fields > MOST_FIELDS) break;
      const { entryEnd } = reader;
      this.spentNs += DECODING_NS.perField;
      if (tag !== tags.UNKNOWN) defineField(params, reader.name(), this.#readValue(reader, tag, depth));
      if (this.#fields > MOST_FIELDS) break;
      reader.position = entryEnd;
    }
    return params;
  }

  #readValue(reader: ValueReader, tag: number, depth: number): Value {
    const length = reader.entryEnd - reader.position;
    if (tag === tags.STRUCT) return this.#readStruct(reader, reader.enter(), reader.deeper(depth));
    if (tag === tags.OCTETS) return reader.bytes();
    // No filter can look into a map.
    if (tag === tags.MAP) return new Map();
    if (tag === tags.SEQUENCE && !this.#affords(length * DECODING_NS.perByte)) return this.#asCut([]);
    const isText = tag === tags.STRING || tag === tags.ENUM;
    if (!isText || this.#affords(length * DECODING_NS.perTextByte)) return any.read(reader, tag, depth);
    const start = reader.position;
    const text = reader.bytes();
    if (text.length <= 2 * this.#endBytes) {
      reader.position = start;
      return any.read(reader, tag, depth);
    }
    const ends = [text.subarray(0, this.#endBytes), text.subarray(-this.#endBytes)];
    return this.#asCut(ends.map((part) => platform.toText(part, 'utf8')).join(''));
  }

  #asCut(value: Value): Value {
    (this.#cut ??= new Set()).add(value);
    return value;
  }
}
