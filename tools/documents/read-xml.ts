import { invalid, messageOf, quote } from '../../shared/base/errors.js';
import { type DocumentBudget, type DocumentNode, numberOf, wellFormed } from './nodes.js';
import { checkWellFormed, type Element, parseElements, resolve } from './xml-text.js';

export const XML_NAMESPACE = 'http://www.w3.org/XML/1998/namespace';
/** A declaration, or text in which one means nothing. */
const MARKUP = /<!--[^]*?(?:-->|$)|<!\[CDATA\[[^]*?(?:\]\]>|$)|<\?[^]*?(?:\?>|$)|<!/g;
/** No leading zero, and no more digits than a double keeps: the rest are codes. */
const PLAIN_NUMBER = /^-?(?=(?:\.?\d){1,15}$)(?:0|[1-9]\d*)(?:\.\d+)?$/;

/** The namespaces in scope, innermost first. */
interface Scope {
  readonly declared: Element['attributes'];
  readonly outer: Scope | undefined;
}

export function readXml(text: string, budget: DocumentBudget): DocumentNode[] {
  const { file } = budget;
  const plain = text.replace(MARKUP, (markup, index: number) => {
    // The parser trips over a lone quote in a processing instruction. A comment parts two texts just as well.
    if (markup !== '<!') return markup.startsWith('<?') ? '<!-- -->' : markup;
    const line = text.slice(0, index).split('\n').length;
    throw invalid(`${file}:${line}: A DOCTYPE and its entities are not accepted. Remove the declaration.`);
  });
  checkWellFormed(text, file);
  const { children, raw } = inFile(file, () => parseElements(plain));
  if (children.length !== 1 || raw.trim() !== '' || !text.trimEnd().endsWith('>'))
    throw invalid(`${file} has more than one thing at its top. Put one element around it all.`);
  return children.map((root) => nodeOf(root, undefined, 1, budget));
}

function inFile<Result>(file: string, read: () => Result): Result {
  try {
    return read();
  } catch (thrown) {
    throw invalid(`${file}: ${messageOf(thrown)}`);
  }
}

function nodeOf(element: Element, outer: Scope | undefined, depth: number, budget: DocumentBudget): DocumentNode {
  budget.enter(depth);
  const { file } = budget;
  const scope = { declared: element.attributes, outer };
  const attributes: DocumentNode[] = [];
  for (const [name, raw = ''] of Object.entries(element.attributes)) {
    const text = attributeText(raw, file);
    if (name === 'xmlns' || name.startsWith('xmlns:')) continue;
    const named = name.includes(':') ? nameOf(name, scope, file) : { name };
    attributes.push(counted({ ...named, text, attributes: [], children: [], texts: [] }, budget));
  }
  const children: DocumentNode[] = [];
  const texts: string[] = [];
  let text = '';
  for (const part of element.content) {
    if (typeof part === 'string') {
      const run = textOf(part, file);
      budget.addNode(run.length);
      texts.push(run);
      text += run;
    } else {
      const child = nodeOf(part, scope, depth + 1, budget);
      children.push(child);
      text += child.text;
    }
  }
  return counted({ ...nameOf(element.tag, scope, file), text, attributes, children, texts }, budget);
}

function counted(node: Omit<DocumentNode, 'number' | 'value'>, budget: DocumentBudget): DocumentNode {
  const { name, uri = '', text, children } = node;
  budget.addNode(name.length + uri.length + text.length);
  return { ...node, number: numberOf(text), value: children.length > 0 ? undefined : valueOf(text.trim()) };
}

function valueOf(text: string): string | number {
  return PLAIN_NUMBER.test(text) ? Number(text) : text;
}

function textOf(raw: string, file: string): string {
  return raw.includes('&') ? wellFormed(inFile(file, () => resolve(raw))) : raw;
}

/** A tab or a line end in a value is a space, unless it is written as a reference. */
function attributeText(raw: string, file: string): string {
  if (raw.includes('<')) throw invalid(`${file}: The attribute value ${quote(raw)} holds a "<". Write it as "&lt;".`);
  return textOf(raw.replace(/[\t\n]/g, ' '), file);
}

function nameOf(written: string, scope: Scope, file: string): Pick<DocumentNode, 'name' | 'uri'> {
  const colon = written.indexOf(':');
  const [prefix, name] = [written.slice(0, Math.max(colon, 0)), written.slice(colon + 1)];
  if (prefix === 'xml') return { name, uri: XML_NAMESPACE };
  for (let within: Scope | undefined = scope; within !== undefined; within = within.outer) {
    const uri = within.declared[prefix === '' ? 'xmlns' : `xmlns:${prefix}`];
    if (uri !== undefined) return { name, uri: attributeText(uri, file) || undefined };
  }
  if (prefix === '') return { name };
  throw invalid(`${file}: The prefix of ${quote(written)} is not declared. Add an xmlns attribute for it.`);
}
