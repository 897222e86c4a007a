import { describeLimits, isLimit, isWithin } from '../../shared/protocol/values/range.js';
import type { Reporter } from '../diagnostics.js';
import { type Bitmask, type Enum, limitsOf, type Type, underlying, type Value } from '../model.js';
import type { ExpressionNode } from '../parse/syntax.js';
import type { Span } from '../source.js';
import { integerRange, isFloating, type Range, typeName } from '../type-facts.js';
import { FAULTY_TYPE } from './built-ins.js';
import { evaluate, membersOf, type Site } from './expressions.js';
import { asDecimal, asFloat, asInteger, decimalText, describe, digitsOf, type Operand, rescale } from './operand.js';

// IDL has no list literals, so ROS 2 writes a list's default as Python would, inside a string: "(1, 2)", "['a', 'b']".

const ITEM = /\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"]+)\s*(?:,|$)/sy;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** Undefined if the text is no such list. */
function parseList(text: string): Operand[] | undefined {
  const body = /^[[({](.*)[\])}]$/s.exec(text.trim())?.[1]?.trim();
  if (body === undefined) return undefined;
  const items: Operand[] = [];
  for (ITEM.lastIndex = 0; ITEM.lastIndex < body.length;) {
    const word = ITEM.exec(body)?.[1];
    const item = word === undefined ? undefined : parseItem(word);
    if (!item) return undefined;
    items.push(item);
  }
  return items;
}

function parseItem(word: string): Operand | undefined {
  if (/^['"]/.test(word)) return { kind: 'string', value: word.slice(1, -1).replace(/\\(x\w\w|u\w{4}|.)/gs, unescape) };
  if (/^(true|false)$/i.test(word)) return { kind: 'boolean', value: /^t/i.test(word) };
  if (/^[-+]?\d{1,40}$/.test(word)) return { kind: 'integer', value: BigInt(word) };
  return Number.isFinite(Number(word)) ? { kind: 'float', value: Number(word) } : undefined;
}

function unescape(_: string, escaped: string): string {
  return escaped.length > 1 ? String.fromCharCode(parseInt(escaped.slice(1), 16)) : (ESCAPES[escaped] ?? escaped);
}

// Fits the result of an expression to a type. Each function gives undefined for a fault that it has reported.

const MAX_UNSIGNED_LONG = 0xffff_ffffn;

/** Why an operand does not fit: it is of another kind, or it is outside `range`. */
class Unfit {
  constructor(
    readonly shown?: string,
    readonly range?: string,
  ) {}
}

export function valueOf(node: ExpressionNode, type: Type, site: Site): Value | undefined {
  if (underlying(type) === FAULTY_TYPE) return undefined;
  const operand = evaluate(node, type, site);
  return operand && fit(operand, type, node.span, site.resolver.reporter);
}

export function fit(operand: Operand, type: Type, span: Span, reporter: Reporter): Value | undefined {
  const value = convert(operand, type);
  if (!(value instanceof Unfit)) return withinLimits(value, type, span, reporter);
  const name = `'${typeName(type)}'`;
  if (value.shown && value.range) reporter.report(span, 'out-of-range', value.shown, name, value.range);
  else reporter.report(span, 'wrong-value', value.shown ?? describe(operand), `a value of ${name}`);
  return undefined;
}

/** The value, unless it or one of its items is outside what `@range`, `@min` or `@max` allow. */
export function withinLimits(value: Value, declared: Type, span: Span, reporter: Reporter): Value | undefined {
  let type = underlying(declared);
  while ('element' in type) type = underlying(type.element);
  const limits = limitsOf(type);
  const items: readonly Value[] = typeof value === 'object' ? value : [value];
  const outside = limits && items.filter(isLimit).find((item) => !isWithin(item, limits));
  if (!limits || outside === undefined) return value;
  reporter.report(
    span,
    'out-of-range',
    `${outside}`,
    'its range',
    `values ${describeLimits(limits).replace(/^at/, 'of at')}`,
  );
  return undefined;
}

function convert(operand: Operand, declared: Type): Value | Unfit {
  const type = underlying(declared);
  const range = integerRange(type);
  if (range) return toInteger(operand, range);
  switch (type.kind) {
    case 'primitive':
      if (isFloating(type)) return toFloat(operand, type.primitive === 'float');
      return type.primitive === 'boolean' ? toBoolean(operand) : toText(operand, type);
    case 'fixed':
      return toFixed(operand, type);
    case 'nullable':
      return underlying(type.element).kind === 'nullable' ? new Unfit() : convert(operand, type.element);
    case 'sequence':
    case 'array':
      return toList(operand, type);
    case 'named':
      if (type.declaration.kind === 'enum') return toMember(operand, type.declaration);
      return type.declaration.kind === 'bitmask' ? toFlags(operand, type.declaration) : new Unfit();
    default:
      return new Unfit();
  }
}

function toInteger(operand: Operand, { min, max }: Range): Value | Unfit {
  const isWhole = operand.kind === 'float' && Number.isSafeInteger(operand.value);
  const value = isWhole ? BigInt(operand.value) : asInteger(operand);
  if (value === undefined) return new Unfit();
  if (value < min || value > max) return new Unfit(`${value}`, `${min} to ${max}`);
  return max > MAX_UNSIGNED_LONG ? value : Number(value);
}

function toFloat(operand: Operand, isSingle: boolean): Value | Unfit {
  const value = asFloat(operand);
  if (value === undefined) return new Unfit();
  if (Number.isFinite(isSingle ? Math.fround(value) : value)) return value;
  return new Unfit(`${value}`, `at most ${isSingle ? '3.4e38' : '1.7e308'}`);
}

function toBoolean(operand: Operand): Value | Unfit {
  if (operand.kind === 'boolean') return operand.value;
  return operand.kind === 'integer' && [0n, 1n].includes(operand.value) ? operand.value === 1n : new Unfit();
}

function toText(operand: Operand, { primitive, bound }: Extract<Type, { kind: 'primitive' }>): Value | Unfit {
  const isText = operand.kind === 'string' || operand.kind === 'char';
  const characters = isText ? [...operand.value] : [];
  if (isText && !operand.value.isWellFormed()) return new Unfit('half of a surrogate pair');
  if (primitive === 'string' || primitive === 'wstring') {
    if (!isText) return new Unfit();
    const fits = characters.length <= (bound ?? Infinity);
    return fits ? operand.value : new Unfit(`A text of ${characters.length} characters`, `at most ${bound}`);
  }
  const code = characters.length === 1 ? characters[0]?.codePointAt(0) : undefined;
  if (operand.kind === 'integer' && operand.value >= 0n && operand.value <= 0xffn) {
    return String.fromCodePoint(Number(operand.value));
  }
  if (code === undefined) return new Unfit();
  return primitive === 'char' && code > 0xff ? new Unfit('This character', 'U+0000 to U+00FF') : characters.join('');
}

function toFixed(operand: Operand, { digits, scale }: Extract<Type, { kind: 'fixed' }>): Value | Unfit {
  const decimal = asDecimal(operand);
  if (!decimal) return new Unfit();
  const scaled = rescale(decimal, scale);
  if (digitsOf(scaled) <= digits && rescale(scaled, decimal.scale).units === decimal.units) return decimalText(scaled);
  return new Unfit(decimalText(decimal), `${digits - scale} digits before the point and ${scale} after it`);
}

function toMember(operand: Operand, of: Enum): Value | Unfit {
  if (operand.kind === 'member') return operand.of === of ? operand.name : new Unfit();
  if (operand.kind === 'string') return membersOf(of).has(operand.value) ? operand.value : new Unfit();
  if (operand.kind !== 'integer') return new Unfit();
  return of.members.find(({ value }) => BigInt(value) === operand.value)?.name ?? new Unfit();
}

function toFlags(operand: Operand, of: Bitmask): Value | Unfit {
  if (operand.kind !== 'integer' && !(operand.kind === 'flags' && operand.of === of)) return new Unfit();
  if (operand.value >> BigInt(of.bits) !== 0n) return new Unfit(`${operand.value}`, `${of.bits} bits`);
  return of.flags.filter(({ position }) => (operand.value >> BigInt(position)) & 1n).map(({ name }) => name);
}

function toList(operand: Operand, type: Extract<Type, { kind: 'sequence' | 'array' }>): Value | Unfit {
  const items = operand.kind === 'string' ? parseList(operand.value) : undefined;
  // ROS 2 has no lists of lists.
  if (!items || (items.length > 0 && 'element' in underlying(type.element))) return new Unfit();
  if (type.kind === 'array' ? items.length !== type.length : items.length > (type.bound ?? Infinity)) {
    return new Unfit(`A list of ${items.length}`, type.kind === 'array' ? `${type.length}` : `at most ${type.bound}`);
  }
  const values: Value[] = [];
  for (const item of items) {
    const value = convert(item, type.element);
    if (value instanceof Unfit) return value.range ? value : new Unfit(`a list that holds ${describe(item)}`);
    values.push(value);
  }
  return values;
}
