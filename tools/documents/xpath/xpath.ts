import { parseFilter } from '../../../shared/match/language/filter.js';
import { Mistake, placeOf } from '../../../shared/match/language/syntax.js';
import { invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { MAX_XPATH_LENGTH, TREE, wellFormed } from '../nodes.js';
import { XML_NAMESPACE } from '../read-xml.js';
import { conditionOf, guardOf, joined } from './conditions.js';
import { type Bindings, Parser, PLACEHOLDER, tokensOf } from './parser.js';

/** A bigint or a boolean stands for its text, which is how a document has it. */
export type XPathValue = string | number | bigint | boolean;

export interface XPathOptions {
  /** The URI of each prefix that the XPath uses. */
  readonly namespaces?: Readonly<Record<string, string>>;
  /** The value of each `$name`. */
  readonly variables?: Readonly<Record<string, XPathValue>>;
}

/** The filter for the documents that an XPath matches. Throws `invalid_argument` with the column of what it refuses. */
export function compileXPath(text: string, options?: XPathOptions): string {
  if (typeof text !== 'string')
    throw invalid(`The XPath is ${quote(text)}. Give a string, like '/order[total > 100]'.`);
  return compile(text, options ?? {}, []);
}

/**
 * Compiles an XPath in which each placeholder is one value, whatever it holds.
 *
 * @example xpath`/order/item[@sku = ${sku} and qty > ${least}]`
 */
export function xpath(strings: TemplateStringsArray, ...values: readonly XPathValue[]): string {
  if (!Array.isArray(strings?.raw) || strings.raw.length !== values.length + 1)
    throw invalid('xpath is a template tag. Write xpath`/order[@id = ${id}]`, or call compileXPath(text).');
  let offset = -1;
  const placed = values.map((value, index) => {
    offset += (strings.raw[index]?.length ?? 0) + PLACEHOLDER.length;
    return [offset, value] as const;
  });
  const offsets = placed.map(([at]) => at);
  return compile(strings.raw.join(PLACEHOLDER), { variables: Object.fromEntries(placed) }, offsets);
}

function compile(text: string, options: XPathOptions, placeholders: readonly number[]): string {
  try {
    if (text.length > MAX_XPATH_LENGTH)
      throw new Mistake(MAX_XPATH_LENGTH, `it is longer than ${MAX_XPATH_LENGTH} characters. Split it.`);
    const tokens = tokensOf(text);
    const quoted = placeholders.find((at) => !tokens.some(({ offset }) => offset === at));
    if (quoted !== undefined)
      throw new Mistake(quoted, 'a placeholder is inside a quoted string. Remove the quotes: a string needs none.');
    const expression = new Parser(tokens, text.length, bindingsOf(options)).parse();
    const condition = conditionOf(expression);
    // Without the first part, not(/order) would match events that are not documents.
    return accepted(joined('and', [`exists(${TREE})`, guardOf(expression), condition]));
  } catch (thrown) {
    throw thrown instanceof Mistake
      ? invalid(`Bad XPath at ${placeOf(text, thrown.offset)}: ${thrown.message}`)
      : thrown;
  }
}

function accepted(filter: string): string {
  try {
    return parseFilter(filter).text;
  } catch (thrown) {
    throw invalid(`Bad XPath: it gives a filter that is refused: ${messageOf(thrown).replace(/^.*?: /, '')}`);
  }
}

function bindingsOf({ namespaces = {}, variables = {} }: XPathOptions): Bindings {
  return {
    valueOf({ text, offset }) {
      const value: unknown = Object.hasOwn(variables, text) ? variables[text] : undefined;
      if (typeof value === 'number') return value;
      if (typeof value === 'string') return wellFormed(value);
      if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
      throw new Mistake(offset, `this variable is ${quote(value)}. Give it a string, number, bigint or boolean.`);
    },
    uriOf(prefix, offset) {
      const uri = prefix === 'xml' ? XML_NAMESPACE : namespaces[prefix];
      if (typeof uri === 'string') return uri;
      const hint = 'Give its URI in namespaces or with --xmlns, or drop the prefix to match any namespace.';
      throw new Mistake(offset, `the prefix ${quote(prefix)} is not bound. ${hint}`);
    },
  };
}
