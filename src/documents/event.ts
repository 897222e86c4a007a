// From a document to an event's attributes, and back.
import { isUtf8 } from 'node:buffer';
import { isUint8Array } from 'node:util/types';
import { invalid, messageOf, quote } from '../platform/errors.js';
import { decodeText } from '../platform/text-file.js';
import { isRecord } from '../tuple/values/fields.js';
import { isPlainObject } from '../tuple/values/misfit.js';
import type { Params } from '../tuple/values/params.js';
import { attributesOf } from './attributes.js';
import { MAX_DOCUMENT_BYTES } from './limits.js';
import { FORMAT, SOURCE } from './names.js';
import { Allowance } from './nodes.js';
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

const UNNAMED = 'The document';

/** The attributes to publish for an XML document, given as text or as the bytes of a file. */
export function fromXml(document: string | Uint8Array): Params {
  return flatten('xml', bytesOf(document, 'Give XML as a string or as bytes.'), UNNAMED);
}

/** The attributes to publish for a JSON document, given as text, as the bytes of a file, or as an object or array. */
export function fromJson(document: string | Uint8Array | object): Params {
  const source = isPlainObject(document) || Array.isArray(document) ? stringified(document) : document;
  return flatten('json', bytesOf(source, 'Give JSON as a string, as bytes, or as a plain object or array.'), UNNAMED);
}

/** The document in an event. Throws `invalid_argument` if it has none. */
export function documentOf(event: { readonly attributes: Readonly<Params> }): PublishedDocument {
  const attributes = isRecord(event) && isRecord(event.attributes) ? event.attributes : {};
  const format = attributes[FORMAT];
  const hint = `Pass an event whose attributes came from fromXml or fromJson, as exists(${SOURCE}) tests.`;
  if (format !== 'xml' && format !== 'json') throw invalid(`This event holds no document. ${hint}`);
  const bytes = bytesOf(attributes[SOURCE], hint);
  return { format, bytes, text: decode(format, bytes, UNNAMED) };
}

/** `file` names the document in errors. */
export function flatten(format: PublishedDocument['format'], bytes: Buffer, file: string): Params {
  const allowance = new Allowance(file);
  if (bytes.length > MAX_DOCUMENT_BYTES) allowance.refuse(`has more than ${MAX_DOCUMENT_BYTES} bytes`);
  const text = decode(format, bytes, file);
  if (text.trim() === '') throw invalid(`${file} is empty. Give a document.`);
  const top = (format === 'xml' ? readXml : readJson)(text, allowance);
  // UTF-16 without a BOM can pass for UTF-8, but for its NULs.
  const source = isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : bytes;
  return { ...attributesOf(top, allowance), [FORMAT]: format, [SOURCE]: source };
}

function decode(format: PublishedDocument['format'], bytes: Buffer, file: string): string {
  return format === 'xml' ? decodeXml(bytes, file) : decodeText(bytes);
}

function bytesOf(document: unknown, hint: string): Buffer {
  if (typeof document === 'string') return Buffer.from(document);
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
