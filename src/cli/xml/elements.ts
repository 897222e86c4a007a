// XML text as elements, by way of fast-xml-parser with all its guesses turned off.
import { isUtf8 } from 'node:buffer';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { invalid, messageOf, quote } from '../../platform/errors.js';
import { suggest } from '../../platform/spelling.js';
import { decodeText } from '../../platform/text-file.js';
import { isRecord } from '../../tuple/values/fields.js';
import { MAX_DEPTH } from '../../tuple/values/format.js';
import { escapeXml } from './write-tuples.js';

export interface Element {
  readonly tag: string;
  readonly attributes: Readonly<Record<string, unknown>>;
  readonly children: readonly Element[];
  /** Its own text, with references not yet resolved. */
  readonly raw: string;
}

const ENTITIES = new Map(Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }));
const LAST_CODE_POINT = 0x10ffff;
const LONGEST_PROBLEM = 200;

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  ignoreDeclaration: true,
  ignorePiTags: true,
  parseTagValue: false,
  trimValues: false,
  // It would leave a reference that it does not know in the text. `resolve` refuses those.
  processEntities: false,
  cdataPropName: '#cdata',
  // A map takes three levels. The rest is for the tuple around it.
  maxNestedTags: 3 * MAX_DEPTH + 10,
  jPath: false,
});

/** As `decodeText`, except that bytes which are not UTF-8 are in the encoding that the declaration names. */
export function decodeXml(bytes: Buffer, file: string): string {
  const [, label] = /^\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)/.exec(bytes.toString('latin1', 0, 200)) ?? [];
  if (label === undefined || /^utf/i.test(label) || isUtf8(bytes)) return decodeText(bytes);
  try {
    return decodeText(Buffer.from(new TextDecoder(label, { fatal: true }).decode(bytes)));
  } catch {
    throw invalid(`${file} cannot be read as ${label}, the encoding that it declares. Save it as UTF-8.`);
  }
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

function elementOf(tag: string, nodes: unknown, attributes: unknown): Element {
  const children: Element[] = [];
  let raw = '';
  for (const node of Array.isArray(nodes) ? nodes.filter(isRecord) : []) {
    const name = Object.keys(node).find((key) => key !== ':@') ?? '';
    const content = node[name];
    if (typeof content === 'string') raw += content;
    else if (name === '#cdata') raw += escapeXml(elementOf(name, content, {}).raw);
    else children.push(elementOf(name, content, node[':@']));
  }
  return { tag, attributes: isRecord(attributes) ? attributes : {}, children, raw };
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

/** Its children, which may have only these tags and no text between them. */
export function childrenOf({ tag, children, raw }: Element, allowed: readonly string[]): readonly Element[] {
  const place = tag === '' ? 'at the top' : `in <${tag}>`;
  const stranger = children.find((child) => !allowed.includes(child.tag));
  if (stranger !== undefined) {
    const remedy = allowed.length === 0 ? 'Check its <type>.' : suggest(stranger.tag, allowed);
    throw invalid(`The element ${quote(stranger.tag)} has no place ${place}. ${remedy}`);
  }
  if (raw.trim() !== '') throw invalid(`The text ${quote(raw.trim())} has no place ${place}.`);
  return children;
}

/** Its children in the order of `tags`, each of which may occur once. */
export function partsOf(element: Element, tags: readonly string[]): (Element | undefined)[] {
  const children = childrenOf(element, tags);
  return tags.map((tag) => {
    const [first, second] = children.filter((child) => child.tag === tag);
    if (second !== undefined) throw invalid(`<${element.tag}> has more than one <${tag}>.`);
    return first;
  });
}
