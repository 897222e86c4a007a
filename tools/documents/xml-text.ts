// XML text as elements, by way of fast-xml-parser with all its guesses turned off.
// Node 20's own decoder reads Windows-1252 as Latin-1, and so loses the euro sign.
import { normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { invalid, messageOf, quote } from '../../shared/base/errors.js';
import { decodeText } from '../../shared/node/files.js';
import { isRecord } from '../../shared/protocol/values/codec.js';
import { MAX_DEPTH } from '../../shared/protocol/values/format.js';

export interface Element {
  readonly tag: string;
  readonly attributes: Readonly<Record<string, string | undefined>>;
  /** Children and runs of raw text, in order. A comment or a processing instruction ends a run, and CDATA does not. */
  readonly content: readonly (Element | string)[];
  readonly children: readonly Element[];
  /** Its own text, with references not yet resolved. */
  readonly raw: string;
}

const ENTITIES = new Map(Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }));
const DECLARED_ENCODING = /^\s*<\?xml\s[^>]*encoding\s*=\s*["']([^"']*)/;
const LONGEST_DECLARATION = 1024;
const LAST_CODE_POINT = 0x10ffff;
const LONGEST_PROBLEM = 200;
/** Goes before every name, because the parser refuses or alters names like "constructor" and "toString". */
const MARK = '@';

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: MARK,
  // It is applied twice to an empty element.
  transformTagName: (tag) => (tag.startsWith(MARK) ? tag : MARK + tag),
  commentPropName: '#comment',
  parseTagValue: false,
  trimValues: false,
  // It would leave a reference that it does not know in the text. `resolve` refuses those.
  processEntities: false,
  cdataPropName: '#cdata',
  // A map takes three levels. The rest is for the tuple around it.
  maxNestedTags: 3 * MAX_DEPTH + 10,
  jPath: false,
});

/** As `decodeText`, except that a file without a byte-order mark is in the encoding that it declares. */
export function decodeXml(bytes: Buffer, file: string): string {
  const [, label] = DECLARED_ENCODING.exec(bytes.toString('latin1', 0, LONGEST_DECLARATION)) ?? [];
  // A declaration that reads as ASCII is not in UTF-16, whatever it says. The decoder takes ASCII for Windows-1252.
  if (label === undefined || /^(?:utf|(?:us-)?ascii$)/i.test(label)) return decodeText(bytes, file);
  const encoding = normalizeEncoding(label);
  if (encoding === null || encoding === 'replacement')
    throw invalid(`${file} declares the unknown encoding ${quote(label)}. Save it as UTF-8, and declare that.`);
  return decodeText(bytes, file, new TextDecoder(encoding, { fatal: true }));
}

/** The parser takes a file that was cut short for a whole one, so this comes first. */
export function checkWellFormed(text: string, file: string): void {
  // A blank line before the declaration is not XML, but harms nobody.
  const verdict = XMLValidator.validate(text.replace(/^(\s+)(<\?xml\s[^>]*>)/, '$2$1'));
  if (verdict === true) return;
  const { line, msg } = verdict.err;
  if (/^(?:Unclosed tag|Invalid '\[)/.test(msg))
    throw invalid(`${file} ends before its elements are closed. See whether it was cut short.`);
  throw invalid(`${file}:${line}: This is not well-formed XML: ${msg.slice(0, LONGEST_PROBLEM)}`);
}

/** An element without a name, whose children are those at the top of the text. */
export function parseElements(text: string): Element {
  try {
    return elementOf('', parser.parse(text), {});
  } catch (thrown) {
    throw invalid(`The XML cannot be read: ${messageOf(thrown).slice(0, LONGEST_PROBLEM)}.`);
  }
}

function elementOf(tag: string, nodes: unknown, marked: unknown): Element {
  const content: (Element | string)[] = [];
  let isInText = false;
  for (const node of Array.isArray(nodes) ? nodes.filter(isRecord) : []) {
    const name = Object.keys(node).find((key) => key !== ':@') ?? '';
    const inner = node[name];
    const text = name === '#cdata' ? asReferences(elementOf(name, inner, {}).raw) : inner;
    if (text === '') continue;
    if (typeof text === 'string') {
      const earlier = isInText ? content.pop() : '';
      content.push(typeof earlier === 'string' ? earlier + text : text);
    } else if (name.startsWith(MARK)) content.push(elementOf(name.slice(MARK.length), inner, node[':@']));
    isInText = typeof text === 'string';
  }
  const attributes = Object.entries(isRecord(marked) ? marked : {});
  return {
    tag,
    attributes: Object.fromEntries(attributes.map(([name, value]) => [name.slice(MARK.length), String(value)])),
    content,
    children: content.filter((part) => typeof part !== 'string'),
    raw: content.filter((part) => typeof part === 'string').join(''),
  };
}

/** Hides what `resolve` and `trim` would change. */
function asReferences(cdata: string): string {
  return cdata.replace(/&|^\s|\s$/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function resolve(raw: string): string {
  return raw.replace(/&([^;&]*);?/g, (reference, name: string) => {
    const code = /^#(?:\d+|x[\da-fA-F]+)$/.test(name) ? Number(`0${name.slice(1)}`) : Infinity;
    const character = code <= LAST_CODE_POINT ? String.fromCodePoint(code) : ENTITIES.get(name);
    if (character !== undefined) return character;
    throw invalid(
      `The entity ${quote(reference)} is not one of XML's own. Write the character itself, or "&amp;" for "&".`,
    );
  });
}
