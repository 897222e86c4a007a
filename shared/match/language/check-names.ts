/** Catches the filters that an interface's parameters show to be mistaken, which would otherwise just never match. */
import { quote } from '../../base/errors.js';
import { suggest } from '../../base/spelling.js';
import { DOUBLE, LONG_LONG } from '../../protocol/values/format.js';
import { baseOf, type WireType } from '../../protocol/values/codec.js';
import { wire } from '../../protocol/values/wire.js';
import { familyOf, type Family } from './build.js';
import type { Filter } from './filter.js';
import { subjectCount } from './graded.js';
import { type Graded, type Literal, locating, Mistake, type Name, type Node, type Term, walk } from './syntax.js';

type Type = WireType<unknown>;
type Parameters = ReadonlyMap<string, Type>;

const HOW_TO_COMPARE: Readonly<Record<Family | 'other', string>> = {
  number: 'Compare it with a number, without quotes.',
  string: 'Compare it with a quoted string, using == or a text function.',
  boolean: 'Compare it with true or false, using ==.',
  other: "Use exists(), a struct's field as in shelf.x, or size() of octets.",
};

/** A value of type `any` may turn out to be of every family, and to have any field. */
function isAny(type: Type): boolean {
  return baseOf(type) === wire.any;
}

function fieldsOf(type: Type | undefined): Parameters | undefined {
  return type && baseOf(type).fields?.types;
}

function membersOf(type: Type): readonly string[] {
  return baseOf(type).members ?? [];
}

function familyOfType(declared: Type): Family | 'other' {
  const type = baseOf(declared);
  if (type.packing !== undefined || type.isDecimal) return 'number';
  if (type === wire.string || type === wire.char || type.members !== undefined) return 'string';
  return type === wire.boolean ? 'boolean' : 'other';
}

/** Follows a dotted name as `lookUp` does. */
function typeAt(parameters: Parameters, name: string): Type | undefined {
  const dot = name.indexOf('.');
  const outer = dot < 0 ? undefined : parameters.get(name.slice(0, dot));
  if (outer !== undefined && isAny(outer)) return outer;
  const fields = fieldsOf(outer);
  return parameters.get(name) ?? (fields && typeAt(fields, name.slice(dot + 1)));
}

/** The names at the level where `name` goes astray, each as a whole path. */
function namesNear(parameters: Parameters, name: string): string[] {
  const [head = '', ...rest] = name.split('.');
  const fields = rest.length > 0 ? fieldsOf(parameters.get(head)) : undefined;
  if (fields !== undefined) return namesNear(fields, rest.join('.')).map((path) => `${head}.${path}`);
  return [...parameters].flatMap(([key, type]) => [
    key,
    ...[...(fieldsOf(type)?.keys() ?? [])].map((field) => `${key}.${field}`),
  ]);
}

function holdsNumber(type: Type, value: number | bigint): boolean {
  if (type === wire.double || type === wire.float) {
    return Number(value) === (type === wire.float ? Math.fround(Number(value)) : Number(value));
  }
  try {
    return type.packing?.fit(value, typeof value === 'bigint' ? LONG_LONG : DOUBLE) !== undefined;
  } catch {
    return false;
  }
}

function canBeInterval(type: Type): boolean {
  const ends = ['low', 'high'].map((name) => fieldsOf(type)?.get(name));
  return ends.every((end) => end !== undefined && (isAny(end) || familyOfType(end) === 'number'));
}

function canEqual(declared: Type, literal: Literal): boolean {
  const type = baseOf(declared);
  if (type === wire.any) return true;
  if (literal.type === 'boolean') return type === wire.boolean;
  if (literal.type !== 'string')
    return type.isDecimal ? Number.isFinite(Number(literal.value)) : holdsNumber(type, literal.value);
  if (type === wire.char) return literal.value.length === 1 && literal.value <= '\xff';
  return type === wire.string || (type.members?.includes(literal.value) ?? false);
}

function equalityHint(types: readonly Type[], literal: Literal): string {
  const members = types.flatMap(membersOf);
  if (members.length > 0) return suggest(String(literal.value), [...new Set(members)]);
  if (literal.type === 'string') return 'Give one character.';
  if (Number.isNaN(literal.value)) return 'Use nan(name).';
  return types.map(baseOf).includes(wire.float) ? 'Test a range with < and >.' : 'Give a whole number in its range.';
}

class Checker {
  constructor(
    private readonly methods: readonly Parameters[],
    private readonly what: string,
  ) {}

  check(node: Node): void {
    if (node.kind === 'name') this.#typesOf(node);
    else if (node.kind === 'text') this.#expect(node.subject, 'string');
    else if (node.kind === 'transform') this.#expect(node.operand, 'string');
    else if (node.kind === 'sign') this.#expect(node.operand, 'number');
    else if (node.kind === 'graded') this.#checkGraded(node);
    else if (node.kind === 'size') this.#checkSized(node.operand);
    else if (node.kind === 'equals') for (const term of node.candidates) this.#checkEquality(node.subject, term);
    else if (node.kind === 'compare' && (node.operator === '==' || node.operator === '!=')) {
      this.#checkEquality(node.left, node.right);
    } else if (node.kind === 'compare' || node.kind === 'arithmetic') {
      this.#expect(node.left, 'number');
      this.#expect(node.right, 'number');
    }
  }

  /** One type for each method that has the parameter. */
  #typesOf({ name, offset }: Name): Type[] {
    const types = this.methods.flatMap((parameters) => typeAt(parameters, name) ?? []);
    if (types.length > 0) return types;
    throw new Mistake(offset, `${quote(name)} is not a parameter of ${this.what}. ${this.#hintForUnknown(name)}`);
  }

  #hintForUnknown(name: string): string {
    const types = this.methods.flatMap((parameters) => [...parameters.values()]);
    if (types.length === 0) return 'There are no parameters to filter on.';
    if (types.some((type) => membersOf(type).includes(name))) return "Put an enum's member in quotes.";
    return suggest(name, [...new Set(this.methods.flatMap((parameters) => namesNear(parameters, name)))]);
  }

  #describe(name: Name): string {
    const types = new Set(this.#typesOf(name).map((type) => type.name));
    return `${quote(name.name)} has type ${[...types].join(' or ')} in ${this.what}`;
  }

  #expect(term: Term, family: Family | undefined): void {
    if (term.kind !== 'name' || family === undefined) return;
    const types = this.#typesOf(term);
    const families = types.map(familyOfType);
    if (families.includes(family) || types.some(isAny)) return;
    const hint = HOW_TO_COMPARE[families[0] ?? 'other'];
    throw new Mistake(term.offset, `${this.#describe(term)}, but is used as a ${family}. ${hint}`);
  }

  #checkGraded({ test, operands }: Graded): void {
    for (const [index, term] of operands.entries()) {
      const isInterval = index < subjectCount(test) && term.kind === 'name' && this.#typesOf(term).some(canBeInterval);
      if (!isInterval) this.#expect(term, 'number');
    }
  }

  #checkSized(term: Term): void {
    if (term.kind === 'name' && !this.#typesOf(term).map(baseOf).includes(wire.octets)) this.#expect(term, 'string');
  }

  #checkEquality(left: Term, right: Term): void {
    this.#expect(left, familyOf(right));
    this.#expect(right, familyOf(left));
    const [name, literal] = left.kind === 'name' ? [left, right] : [right, left];
    if (name.kind !== 'name' || literal.kind !== 'literal') return;
    const types = this.#typesOf(name);
    if (types.some((type) => canEqual(type, literal))) return;
    const problem = `${this.#describe(name)}, so it never equals ${quote(literal.value)}`;
    throw new Mistake(literal.offset, `${problem}. ${equalityHint(types, literal)}`);
  }
}

/**
 * Throws `invalid_argument` if the filter names something that is a parameter of none of the methods, or uses a
 * parameter in a way that its type rules out in all of them. `what` names the methods, as in "warehouse.Alarms".
 */
export function checkAgainst(filter: Filter, methods: readonly Parameters[], what: string): void {
  const checker = new Checker(methods, what);
  try {
    walk(filter.tree, (node) => checker.check(node));
  } catch (thrown) {
    throw locating(filter.text, thrown);
  }
}
