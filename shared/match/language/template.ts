import { EsperantoError, quote } from '../../base/errors.js';
import { shortestDecimal } from '../../protocol/values/constructed.js';
import { Typed } from '../../protocol/values/params.js';
import { itemsOf, operandOf } from './attributes.js';
import { NAME_PART, NAME_START } from './lexer.js';

type Single = string | number | bigint | boolean | Typed;
/** What a placeholder of the `filter` template can hold. */
export type FilterValue = Single | readonly Single[];

/** Splits text as the lexer does, but also takes the unfinished token that a placeholder may have cut off. */
const TOKEN = new RegExp(
  String.raw`(?<quote>["'])(?:\\.?|(?!\k<quote>)[^\\])*(?<closed>\k<quote>)?` +
    String.raw`|(?<word>(?:[${NAME_START}]|\\.?)(?:[${NAME_PART}]|\\.?)*|[\d.](?:[eE][+-]|[\w.])*)|.`,
  'gsu',
);
const STARTS_GLUED = new RegExp(String.raw`^(?!-)[${NAME_PART}\\"']`, 'u');
const NEEDS_ESCAPE = /["\\\p{Cc}\p{Cs}\u2028\u2029]/gu;
const ESCAPES: Readonly<Record<string, string>> = { '"': '\\"', '\\': '\\\\', '\n': '\\n', '\t': '\\t', '\r': '\\r' };

function refusal(index: number, problemAndHint: string): EsperantoError {
  return new EsperantoError('invalid_argument', `Bad filter: placeholder ${index + 1} ${problemAndHint}`);
}

function escapeCharacter(character: string): string {
  return ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

function writeDouble(value: number): string {
  // These three have no literal, but the divisions fold into one.
  if (Number.isNaN(value)) return '(0.0 / 0.0)';
  if (!Number.isFinite(value)) return `(${Math.sign(value)}.0 / 0.0)`;
  return withPoint(Object.is(value, -0) ? '-0' : String(value));
}

function withPoint(written: string): string {
  return /[.e]/.test(written) ? written : `${written}.0`;
}

function writeSingle(value: unknown, index: number): string {
  // Written as a person would write it, so that it also suits the bit operators.
  if (Number.isSafeInteger(value) && !Object.is(value, -0)) return String(value);
  const operand = operandOf(value);
  if (value instanceof Typed && operand?.type === 'fixed') return withPoint(shortestDecimal(String(value.value)));
  switch (operand?.type) {
    case 'string':
      return `"${operand.value.replace(NEEDS_ESCAPE, escapeCharacter)}"`;
    case 'boolean':
    case 'long':
      return String(operand.value);
    case 'double':
      return writeDouble(operand.value);
    case 'long long':
      if (BigInt.asIntN(64, operand.value) === operand.value) return `${operand.value}L`;
      throw refusal(index, 'does not fit a long long. Give an integer from -(2n ** 63n) to 2n ** 63n - 1n.');
    default:
      throw refusal(index, `holds ${quote(value)}. Give a string, number, bigint or boolean, or a list of them.`);
  }
}

function write(value: unknown, before: string, index: number): string {
  const list = itemsOf(value);
  if (list === undefined) return writeSingle(value, index);
  if (!before.trimEnd().endsWith(',')) throw refusal(index, 'is a list. Use it as in equals(name, ${list}).');
  if (list.length === 0) throw refusal(index, 'is an empty list, which nothing equals. Give at least one value.');
  return Array.from(list, (element) => writeSingle(element, index)).join(', ');
}

function checkPlace(before: string, after: string, index: number, isLast: boolean): void {
  const token = [...before.matchAll(TOKEN)].at(-1)?.groups;
  if (token?.quote !== undefined && token.closed === undefined) {
    throw refusal(index, 'is inside a quoted string. Remove the quotes: a string gets its own.');
  }
  const touchesNext = after === '' ? !isLast : STARTS_GLUED.test(after);
  if (token?.word !== undefined || token?.quote !== undefined || touchesNext) {
    throw refusal(index, 'touches a name or another value. A placeholder is one whole value: put spaces around it.');
  }
}

function isTemplate(strings: unknown): strings is TemplateStringsArray {
  return Array.isArray(strings) && 'raw' in strings && Array.isArray(strings.raw);
}

/**
 * Writes values into a filter as literals, so that no value can change the filter's shape. The text around them is
 * taken raw: a backslash there means what it means in a filter.
 *
 * @example filter`unit == ${name} && equals(floor, ${[1, 2]})`
 */
export function filter(strings: TemplateStringsArray, ...values: readonly FilterValue[]): string {
  if (!isTemplate(strings) || strings.raw.length !== values.length + 1) {
    throw new EsperantoError('invalid_argument', 'filter is a template tag. Write filter`id == ${id}`, with no ( ).');
  }
  let text = strings.raw[0] ?? '';
  for (const [index, value] of values.entries()) {
    const [before = '', after = ''] = strings.raw.slice(index, index + 2);
    checkPlace(before, after, index, index === values.length - 1);
    // Without the space, `true` and a minus sign would read as one name.
    text += write(value, before, index) + (after.startsWith('-') ? ' ' : '') + after;
  }
  return text;
}
