// Tuples in the XML descriptor of the Esperanto paper's figure 6, which docs/reference/commands.md describes. The text is put
// together here because fast-xml-parser's builder writes NUL and CR raw, and no parser gives those back.
import type { ScannedTuple } from '../../../device/api/space/shared-tuples.js';
import { spell } from '../../../shared/protocol/json/scalars.js';
import { UNPRINTABLE } from '../terminal.js';

export const XML_VERSION = '1';
export const XML_HEAD = `<?xml version="1.0" encoding="UTF-8"?>\n<tuples version="${XML_VERSION}">\n`;
export const XML_TAIL = '</tuples>\n';
/** A file is read as one string, and Node's end at 512 Mi characters. */
export const MOST_XML_BYTES = 500 * 1024 * 1024;

/** XML 1.0 has no way to write these, not even as references. */
const BEYOND_XML = /[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u;
const ENTITIES = new Map([
  ['&', '&amp;'],
  ['<', '&lt;'],
  ['>', '&gt;'],
]);

export function tupleXml({ from, to, params, metadata, leaseMs }: Omit<ScannedTuple, 'id'>): string {
  const indent = '\n    ';
  const entries = Object.entries(metadata).map(
    ([key, text]) => `<entry>${leaf('key', key)}${leaf('value', text)}</entry>`,
  );
  const parts = [
    leaf('sender', from),
    leaf('receiver', to),
    branch('parameters', parameters(params, `${indent}  `), indent),
    ...(entries.length > 0 ? [branch('metadata', entries, indent)] : []),
    leaf('timeToExpiration', String(leaseMs)),
  ];
  return `  ${branch('tuple', parts, '\n  ')}\n`;
}

/** Also spells out the spaces at either end, which readers and formatters tend to drop. */
function escapeXml(text: string): string {
  const reference = (character: string): string => `&#${character.charCodeAt(0)};`;
  return text
    .replace(/[&<>]/g, (character) => ENTITIES.get(character) ?? character)
    .replace(UNPRINTABLE, reference)
    .replace(/^\s|\s$/g, reference);
}

function leaf(tag: string, text: string): string {
  if (!BEYOND_XML.test(text)) return `<${tag}>${escapeXml(text)}</${tag}>`;
  return `<${tag} encoding="base64">${Buffer.from(text).toString('base64')}</${tag}>`;
}

/** `indent` is a line end and the spaces before this element. */
function branch(tag: string, children: readonly string[], indent: string): string {
  if (children.length === 0) return `<${tag}/>`;
  return `<${tag}>${children.map((child) => `${indent}  ${child}`).join('')}${indent}</${tag}>`;
}

function parameters(fields: object, indent: string): string[] {
  return Object.entries(fields).map(([name, value]) => holder('parameter', value, indent, leaf('name', name)));
}

/** An element with a <type> and a <value>, on one line unless the value has parts. */
function holder(tag: string, value: unknown, indent: string, name = ''): string {
  const around = (type: string, content: string): string => `<${tag}>${name}${leaf('type', type)}${content}</${tag}>`;
  const compound = (type: string, parts: string[]): string => around(type, branch('value', parts, indent));
  const inner = `${indent}  `;
  const scalar = spell(value);
  if (scalar !== undefined) return around(scalar.type, leaf('value', scalar.text));
  if (typeof value !== 'object' || value === null) return compound('null', []);
  if (Array.isArray(value))
    return compound(
      'sequence',
      value.map((item) => holder('item', item, inner)),
    );
  if (!(value instanceof Map)) return compound('struct', parameters(value, inner));
  const entry = ([key, item]: [unknown, unknown]): string =>
    `<entry>${holder('key', key, inner)}${holder('item', item, inner)}</entry>`;
  return compound('map', Array.from(value, entry));
}
