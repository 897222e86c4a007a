// From a document to an event's attributes, and back.
import { isUint8Array } from 'node:util/types';
import { invalid, messageOf, quote } from '../../shared/base/errors.js';
import { decodeText, plainText } from '../../shared/node/files.js';
import { isPlainObject, isRecord } from '../../shared/protocol/values/codec.js';
import type { Params } from '../../shared/protocol/values/params.js';
import { attributesOf } from './attributes.js';
import { DocumentBudget, FORMAT, MAX_DOCUMENT_BYTES, SOURCE } from './nodes.js';
import { readJson } from './read-json.js';
import { readXml } from './read-xml.js';
import { decodeXml } from './xml-text.js';

export interface PublishedDocument {
  readonly format: 'xml' | 'json';
  /** Exactly what was published. A string was published as UTF-8. */
  readonly bytes: Uint8Array;
  /** Decoded, without a BOM, and with `\n` at the ends of lines. */
  readonly text: string;
}

/** A string is text already, whatever encoding it declares. */
type Source = string | Buffer;

const UNNAMED = 'The document';

/** The attributes to publish for an XML document, given as text or as the bytes of a file. */
export function fromXml(document: string | Uint8Array): Params {
  return flatten('xml', sourceOf(document, 'Give XML as a string or as bytes.'), UNNAMED);
}

/** The attributes to publish for a JSON document, given as text, as the bytes of a file, or as an object or array. */
export function fromJson(document: string | Uint8Array | object): Params {
  const source = isPlainObject(document) || Array.isArray(document) ? stringified(document) : document;
  return flatten('json', sourceOf(source, 'Give JSON as a string, as bytes, or as a plain object or array.'), UNNAMED);
}

/** The document in an event. Throws `invalid_argument` if it has none. */
export function documentOf(event: { readonly attributes: Readonly<Params> }): PublishedDocument {
  const attributes = isRecord(event) && isRecord(event.attributes) ? event.attributes : {};
  const format = attributes[FORMAT];
  const hint = `Pass an event whose attributes came from fromXml or fromJson, as exists(${SOURCE}) tests.`;
  if (format !== 'xml' && format !== 'json') throw invalid(`This event holds no document. ${hint}`);
  const source = sourceOf(attributes[SOURCE], hint);
  return { format, bytes: Buffer.from(source), text: textOf(format, source, UNNAMED) };
}

/** `file` names the document in errors. */
export function flatten(format: PublishedDocument['format'], source: Source, file: string): Params {
  const budget = new DocumentBudget(file);
  if (Buffer.byteLength(source) > MAX_DOCUMENT_BYTES) budget.refuse(`has more than ${MAX_DOCUMENT_BYTES} bytes`);
  const text = textOf(format, source, file);
  if (text.trim() === '') throw invalid(`${file} is empty. Give a document.`);
  const top = (format === 'xml' ? readXml : readJson)(text, budget);
  // UTF-8 travels as a string, which filters and people can read.
  const asUtf8 = source.toString();
  return { ...attributesOf(top, budget), [FORMAT]: format, [SOURCE]: plainText(asUtf8) === text ? asUtf8 : source };
}

function textOf(format: PublishedDocument['format'], source: Source, file: string): string {
  if (typeof source === 'string') return plainText(source);
  return format === 'xml' ? decodeXml(source, file) : decodeText(source, file);
}

function sourceOf(document: unknown, hint: string): Source {
  if (typeof document === 'string') return document.toWellFormed();
  if (isUint8Array(document)) return Buffer.from(document);
  throw invalid(`The document is ${quote(document)}. ${hint}`);
}

function stringified(document: object): string {
  try {
    return JSON.stringify(document);
  } catch (thrown) {
    throw invalid(`The document has no JSON form: ${messageOf(thrown).split('\n')[0]}. Give it as text.`);
  }
}
