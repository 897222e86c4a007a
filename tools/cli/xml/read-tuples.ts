import { isUtf8 } from 'node:buffer';
import { invalid, quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { advice, inside, reading, uniqueMap } from '../../../shared/protocol/json/json-form.js';
import { fromBase64, isScalarType, scalarOf, TEXT_TYPES } from '../../../shared/protocol/json/scalars.js';
import type { Metadata } from '../../../shared/protocol/metadata.js';
import { KIND_NAMES, Misfit } from '../../../shared/protocol/values/codec.js';
import type { Params, Value } from '../../../shared/protocol/values/params.js';
import { checkWellFormed, decodeXml, type Element, parseElements, resolve } from '../../documents/xml-text.js';
import { exportedLeaseOf } from '../shell/flags.js';
import { at } from '../shell/send.js';
import { XML_VERSION } from './write-tuples.js';

// Checks on the shape of the elements in a file of tuples.

/** Its children, which may have only these tags and no text between them. */
function childrenOf({ tag, children, raw }: Element, allowed: readonly string[]): readonly Element[] {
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
function partsOf(element: Element, tags: readonly string[]): (Element | undefined)[] {
  const children = childrenOf(element, tags);
  return tags.map((tag) => {
    const [first, second] = children.filter((child) => child.tag === tag);
    if (second !== undefined) throw invalid(`<${element.tag}> has more than one <${tag}>.`);
    return first;
  });
}

export interface XmlTuple {
  readonly to: string;
  readonly params: Params;
  readonly metadata: Metadata;
  readonly leaseMs: number | undefined;
  /** Where it starts in the file. */
  readonly line: number;
}

const TUPLE_PARTS = ['sender', 'receiver', 'parameters', 'metadata', 'timeToExpiration'];
/** What starts or ends a tuple, a declaration, or text in which tags mean nothing. */
const LANDMARK = /<!--|<!\[CDATA\[|<\?|<!|<tuple(?:\s[^<>]*)?(?<!\/)>|<\/tuple\s*>/g;
const OPAQUE_UNTIL = new Map([
  ['<!--', '-->'],
  ['<![CDATA[', ']]>'],
  ['<?', '?>'],
]);

/**
 * A file is sound only if this runs to its end. Each tuple is parsed alone, because the tree of a whole space would
 * take gigabytes. `to` stands in for every tuple's receiver.
 */
export function* readTuples(bytes: Buffer, file: string, to?: string): Generator<XmlTuple> {
  const text = decodeXml(bytes, file);
  if (text.trim() === '') throw invalid(`${file} is empty. See whether the export that wrote it failed.`);
  const { tuples, frame } = split(text, file);
  checkWellFormed(text, file);
  at(
    () => file,
    () => checkFrame(parseElements(frame)),
  );
  for (const { xml, line } of tuples) {
    for (const element of at(
      () => `${file}:${line}`,
      () => parseElements(xml),
    ).children) {
      yield {
        ...at(
          () => `${file}:${line}`,
          () => tupleOf(element, to),
        ),
        line,
      };
    }
  }
}

/** The text of each tuple, and all that is around them. */
function split(text: string, file: string): { tuples: { xml: string; line: number }[]; frame: string } {
  const tuples = [];
  const lineAt = lineCounter(text);
  const landmarks = new RegExp(LANDMARK);
  let frame = '';
  let [depth, start, end] = [0, 0, 0];
  for (let found = landmarks.exec(text); found !== null; found = landmarks.exec(text)) {
    const { 0: mark, index } = found;
    const closer = OPAQUE_UNTIL.get(mark);
    if (closer !== undefined) {
      landmarks.lastIndex = text.indexOf(closer, landmarks.lastIndex);
      if (landmarks.lastIndex < 0) throw invalid(`${file}:${lineAt(index)}: "${mark}" is never closed by "${closer}".`);
    } else if (mark === '<!') {
      throw invalid(`${file}:${lineAt(index)}: A DOCTYPE and its entities are not accepted. Remove the declaration.`);
    } else if (!mark.startsWith('</')) {
      if (depth++ === 0) start = index;
    } else if (--depth === 0) {
      frame += text.slice(end, start).trim();
      end = landmarks.lastIndex;
      tuples.push({ xml: text.slice(start, end), line: lineAt(start) });
    }
  }
  return { tuples, frame: frame + text.slice(end) };
}

/** For offsets that never go back. */
function lineCounter(text: string): (offset: number) => number {
  let line = 1;
  let lineEnd = text.indexOf('\n');
  return (offset) => {
    for (; lineEnd >= 0 && lineEnd < offset; line++) lineEnd = text.indexOf('\n', lineEnd + 1);
    return line;
  };
}

function checkFrame(top: Element): void {
  for (const root of childrenOf(top, ['tuples', 'tuple'])) {
    const { version = XML_VERSION } = root.attributes;
    if (version !== XML_VERSION)
      throw invalid(
        `This is version ${quote(version)} of the format, and only ${XML_VERSION} is known. Upgrade esperanto.`,
      );
    // `split` has taken out every tuple but these.
    if (root.tag === 'tuple' || childrenOf(root, ['tuple']).length > 0)
      throw invalid('A <tuple/> is empty. Remove it.');
  }
}

function tupleOf(element: Element, givenTo: string | undefined): Omit<XmlTuple, 'line'> {
  const [, receiver, parameters, metadata, lease] = partsOf(element, TUPLE_PARTS);
  return reading('Bad tuple', () => {
    const to = givenTo ?? wordIn(receiver);
    if (to === '') throw invalid('The tuple has no <receiver>. Add one, or give --to.');
    parseAddress(to);
    const leaseMs = exportedLeaseOf(wordIn(lease), '<timeToExpiration>');
    const params = parameters === undefined ? {} : fieldsOf(parameters);
    return { to, params, metadata: metadata === undefined ? {} : metadataOf(metadata), leaseMs };
  });
}

function metadataOf(parent: Element): Metadata {
  const entries = new Map<string, string>();
  for (const entry of childrenOf(parent, ['entry'])) {
    const [keyElement, value] = partsOf(entry, ['key', 'value']);
    if (keyElement === undefined || value === undefined)
      throw invalid('An <entry> of <metadata> needs both a <key> and a <value>.');
    const key = wordIn(keyElement);
    if (entries.has(key)) throw invalid(`<metadata> gives ${quote(key)} twice. A key has one value.`);
    entries.set(
      key,
      inside(key, () => textIn(value, value.raw)),
    );
  }
  return Object.fromEntries(entries);
}

function fieldsOf(parent: Element): Params {
  const fields = new Map<string, Value>();
  for (const parameter of childrenOf(parent, ['parameter'])) {
    const [nameElement, type, value] = partsOf(parameter, ['name', 'type', 'value']);
    if (nameElement === undefined) throw invalid('A <parameter> has no <name>.');
    const name = wordIn(nameElement);
    inside(name, () => {
      if (fields.has(name)) throw new Misfit('is given twice');
      fields.set(name, valueOf(type, value));
    });
  }
  return Object.fromEntries(fields);
}

function itemOf(item: Element | undefined): Value {
  if (item === undefined) throw new Misfit('needs both a <key> and an <item>');
  const [type, value] = partsOf(item, ['type', 'value']);
  return valueOf(type, value);
}

function valueOf(typeElement: Element | undefined, value: Element | undefined): Value {
  if (typeElement === undefined) throw new Misfit('has no <type>');
  if (value === undefined) throw new Misfit('has no <value>');
  const type = wordIn(typeElement).replace(/\s+/g, ' ');
  if (isScalarType(type)) return scalarOf(type, TEXT_TYPES.includes(type) ? textIn(value, value.raw) : wordIn(value));
  if (type === 'struct') return fieldsOf(value);
  if (type === 'sequence') return childrenOf(value, ['item']).map((item, index) => inside(index, () => itemOf(item)));
  if (type === 'map') {
    const pairOf = (entry: Element): [Value, Value] => {
      const [key, item] = partsOf(entry, ['key', 'item']);
      return [itemOf(key), itemOf(item)];
    };
    return uniqueMap(childrenOf(value, ['entry']).map((entry, index) => inside(index, () => pairOf(entry))));
  }
  if (type !== 'null') throw new Misfit(`has the unknown type ${quote(type)}. ${advice(type, KIND_NAMES)}`);
  childrenOf(value, []);
  return null;
}

/** Its text without the spaces around it. Those written as references stay. */
function wordIn(element: Element | undefined): string {
  return element === undefined ? '' : textIn(element, element.raw.trim());
}

function textIn(element: Element, raw: string): string {
  const { tag, attributes, children } = element;
  if (children.length > 0)
    throw invalid(`<${tag}> holds <${children[0]?.tag}> where text is due. Write "<" as "&lt;".`);
  if (attributes.encoding === undefined) return resolve(raw);
  if (attributes.encoding !== 'base64')
    throw invalid(`<${tag}> has the encoding ${quote(attributes.encoding)}. Use "base64", or none.`);
  const bytes = fromBase64(resolve(raw));
  if (isUtf8(bytes)) return bytes.toString();
  throw new Misfit('is not UTF-8 text. Give bytes the type sequence<octet>');
}
