import { arithmetic, asPredicate, asTerm, comparison, doublingHint, junction, negation, signed } from './build.js';
import type { Expression } from './build.js';
import { functionNamed } from './functions.js';
import type { Argument } from './graded.js';
import { Lexer } from './lexer.js';
import {
  type Arithmetic,
  type Comparison,
  MAX_ARITHMETIC_OPERATORS,
  MAX_FILTER_DEPTH,
  Mistake,
  type Predicate,
} from './syntax.js';
import { numberLiteral } from './literals.js';
import { PatternCompiler } from './patterns.js';
import { SomeReader } from './some.js';

/** Loosest first, as are the levels below. */
const JUNCTIONS = [
  { operator: '||', kind: 'or' },
  { operator: '^^', kind: 'xor' },
  { operator: '&&', kind: 'and' },
] as const;
const LEVELS: readonly Arithmetic[][] = [['|'], ['^'], ['&'], ['<<', '>>', '>>>'], ['+', '-'], ['*', '/', '%']];
const ARITHMETIC = new Map<string, { operator: Arithmetic; level: number }>(
  LEVELS.flatMap((operators, level) => operators.map((operator) => [operator, { operator, level }])),
);
const COMPARISONS = new Map<string, Comparison>(
  (['==', '!=', '<', '<=', '>', '>='] as const).map((operator) => [operator, operator]),
);
const WORD_HINTS: ReadonlyMap<string, string> = new Map([
  ['and', 'Use && for "and".'],
  ['or', 'Use || for "or".'],
  ['in', 'Use equals(name, 1, 2) to test for one of several values.'],
  ['like', 'Use wildcard(name, "a*") to match a pattern.'],
]);

class Parser {
  readonly #tokens: Lexer;
  readonly #patterns = new PatternCompiler();
  #some: SomeReader | undefined;
  #depth = 0;
  #operators = 0;
  /** The latest `&`, `|` or `^` of this comparison, which is the likely cause if the comparison then goes wrong. */
  #lone: { operator: Arithmetic; offset: number; hint: string } | undefined;

  constructor(text: string) {
    this.#tokens = new Lexer(text);
  }

  parse(): Predicate {
    const { offset, kind } = this.#tokens;
    if (kind === 'end') throw new Mistake(0, 'the filter is empty. Write a condition, or true to match everything.');
    const expression = this.#junction(0);
    if (this.#tokens.isAt(')')) throw new Mistake(this.#tokens.offset, 'this ) closes nothing. Remove it or add a (.');
    if (this.#tokens.kind !== 'end') throw this.#unexpected('an operator', 'Join conditions with && or ||.');
    const tree = asPredicate(expression, offset);
    if (tree.kind === 'constant' && !(tree.value && expression.kind === 'literal')) {
      const hint = 'Make it depend on an attribute, or write just true to match everything.';
      throw new Mistake(offset, `the filter is always ${tree.value}. ${hint}`);
    }
    return tree;
  }

  #unexpected(expected: string, hint: string): Mistake {
    const { kind, value, offset } = this.#tokens;
    const better = kind === 'name' ? WORD_HINTS.get(value.toLowerCase()) : undefined;
    return new Mistake(offset, `expected ${expected} but found ${this.#tokens.describe()}. ${better ?? hint}`);
  }

  #blameLoneOperator(): Mistake | undefined {
    const lone = this.#lone;
    return lone && new Mistake(lone.offset, `${lone.operator} works on the bits of numbers. ${lone.hint}`);
  }

  /** Steps over the token that opens a nested expression, and parses that. */
  #nested<Result>(parse: () => Result): Result {
    if (++this.#depth > MAX_FILTER_DEPTH) {
      throw new Mistake(this.#tokens.offset, `the filter nests more than ${MAX_FILTER_DEPTH} deep. Flatten it.`);
    }
    this.#tokens.advance();
    const result = parse();
    this.#depth--;
    return result;
  }

  #junction(level: number): Expression {
    const joint = JUNCTIONS[level];
    if (joint === undefined) return this.#negation();
    const tokens = this.#tokens;
    const firstOffset = tokens.offset;
    const first = this.#junction(level + 1);
    if (!tokens.isAt(joint.operator)) return first;
    const parts = [asPredicate(first, firstOffset)];
    while (tokens.take(joint.operator)) {
      const { offset } = tokens;
      parts.push(asPredicate(this.#junction(level + 1), offset));
    }
    return junction(joint.kind, parts);
  }

  #negation(): Expression {
    if (!this.#tokens.isAt('!')) return this.#comparison();
    return this.#nested(() => {
      const { offset } = this.#tokens;
      return negation(asPredicate(this.#negation(), offset));
    });
  }

  #comparisonAhead(): Comparison | undefined {
    return this.#tokens.kind === 'operator' ? COMPARISONS.get(this.#tokens.value) : undefined;
  }

  #comparison(): Expression {
    const left = this.#arithmetic(0);
    const operator = this.#comparisonAhead();
    if (operator === undefined) return left;
    const { offset } = this.#tokens;
    this.#tokens.advance();
    this.#lone = undefined;
    const right = this.#arithmetic(0);
    if (this.#comparisonAhead() !== undefined) {
      const chained = 'comparisons do not chain. Join two with &&, as in 1 < n && n < 9.';
      throw this.#blameLoneOperator() ?? new Mistake(this.#tokens.offset, chained);
    }
    return comparison(operator, left, right, offset);
  }

  #arithmetic(loosestLevel: number): Expression {
    const tokens = this.#tokens;
    for (let left = this.#signed(); ;) {
      const next = tokens.kind === 'operator' ? ARITHMETIC.get(tokens.value) : undefined;
      if (next === undefined || next.level < loosestLevel) return left;
      const { offset } = tokens;
      if (++this.#operators > MAX_ARITHMETIC_OPERATORS) {
        const problem = `the filter has more than ${MAX_ARITHMETIC_OPERATORS} arithmetic operators`;
        throw new Mistake(offset, `${problem}. Let the publisher do the calculation.`);
      }
      const hint = doublingHint(next.operator);
      if (hint !== undefined) this.#lone = { operator: next.operator, offset, hint };
      tokens.advance();
      const blamed = hint !== undefined && tokens.isAt('!') ? this.#blameLoneOperator() : undefined;
      if (blamed !== undefined) throw blamed;
      left = arithmetic(next.operator, left, this.#arithmetic(next.level + 1), offset);
    }
  }

  #signed(): Expression {
    const { kind, value, offset } = this.#tokens;
    if (kind !== 'operator' || (value !== '-' && value !== '+' && value !== '~')) return this.#primary();
    return this.#nested(() =>
      value === '-' && this.#tokens.kind === 'number'
        ? this.#number(true, offset)
        : signed(value, this.#signed(), offset),
    );
  }

  #number(negative: boolean, offset: number): Expression {
    const literal = numberLiteral(this.#tokens.value, negative, offset);
    this.#tokens.advance();
    return literal;
  }

  #primary(): Expression {
    const tokens = this.#tokens;
    const { kind, value, offset } = tokens;
    if (kind === 'number') return this.#number(false, offset);
    if (tokens.isAt('(')) return this.#parenthesised(() => this.#junction(0));
    if (kind === 'operator' || kind === 'end') {
      if (offset === 0 && tokens.isAt('/'))
        throw this.#unexpected('a value', "For an XPath, use --xpath, or xpath from 'esperanto-broker/documents'.");
      throw this.#unexpected('a value', 'Put a name, a number or a quoted string here.');
    }
    tokens.advance();
    if (kind === 'string') return { kind: 'literal', type: 'string', value, offset };
    if (kind === 'boolean') return { kind: 'literal', type: 'boolean', value: value === 'true', offset };
    if (!tokens.isAt('(')) return { kind: 'name', name: value, offset };
    if (value === 'some') {
      return this.#parenthesised(() => (this.#some ??= new SomeReader()).read(tokens, () => this.#junction(0)));
    }
    const build = functionNamed(value, offset);
    const args = this.#parenthesised(() => this.#arguments(value));
    return build({ name: value, offset, args, patterns: this.#patterns });
  }

  #parenthesised<Result>(parse: () => Result): Result {
    const { offset } = this.#tokens;
    const result = this.#nested(parse);
    if (this.#tokens.take(')')) return result;
    if (this.#tokens.kind === 'end') throw new Mistake(offset, 'this ( is never closed. Add a ).');
    throw this.#unexpected('an operator or )', 'Join conditions with && or ||, and arguments with commas.');
  }

  #arguments(name: string): Argument[] {
    const args: Argument[] = [];
    if (this.#tokens.isAt(')')) return args;
    do {
      const { offset } = this.#tokens;
      args.push({ term: asTerm(this.#junction(0), name, offset), offset });
    } while (this.#tokens.take(','));
    return args;
  }
}

/** The checked and folded tree of a filter's text. Throws a `Mistake`. */
export function parseTree(text: string): Predicate {
  return new Parser(text).parse();
}
