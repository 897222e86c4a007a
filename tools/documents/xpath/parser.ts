import { quote } from '../../../shared/base/errors.js';
import { Mistake } from '../../../shared/match/language/syntax.js';
import { MAX_XPATH_DEPTH } from '../nodes.js';

export type Operator = '=' | '!=' | '<' | '<=' | '>' | '>=';

export interface Step {
  /** The sequence of the context node that it looks into, or the node itself. */
  readonly among: 'children' | 'attributes' | 'texts' | 'self';
  /** Undefined for any. */
  readonly name?: string | undefined;
  readonly uri?: string | undefined;
  readonly predicates: readonly Expression[];
}

export type Path = { readonly kind: 'path'; readonly steps: readonly Step[]; readonly offset: number };
export type Literal = { readonly kind: 'literal'; readonly value: string | number; readonly offset: number };
export type Call = {
  readonly kind: 'call';
  readonly name: string;
  readonly args: readonly Expression[];
  readonly offset: number;
};
export type Comparison = {
  readonly kind: 'compare';
  readonly operator: Operator;
  readonly left: Expression;
  readonly right: Expression;
  readonly offset: number;
};
export type Expression =
  | Path
  | Literal
  | Call
  | Comparison
  | { readonly kind: 'and' | 'or'; readonly operands: readonly Expression[]; readonly offset: number };

/** For what is XPath, but outside the subset. */
export function unsupported(offset: number, what: string, hint: string): Mistake {
  return new Mistake(offset, `${what} is not supported. ${hint}`);
}

interface Token {
  readonly kind: 'name' | 'variable' | 'number' | 'string' | 'symbol' | 'end';
  /** A string has lost its quotes, and a variable its `$`. */
  readonly text: string;
  readonly offset: number;
}

/** Stands for a placeholder of the `xpath` tag. It is a variable whose name is its offset, which no other can have. */
export const PLACEHOLDER = '\ufffc';

const NAME = String.raw`[\p{L}_][\p{L}\p{M}\p{N}_.\u00b7\-]*`;
const TOKEN = new RegExp(
  String.raw`\s*(?:(?<name>${NAME}(?::(?:${NAME}|\*))?)|(?<variable>\$${NAME}|${PLACEHOLDER})` +
    String.raw`|(?<number>(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)|(?<string>"[^"]*"|'[^']*')` +
    String.raw`|(?<symbol>//|::|\.\.|[=!<>]=|&&|\|\||\S))`,
  'guy',
);
const KINDS = ['name', 'variable', 'number', 'string', 'symbol'] as const;

export function tokensOf(text: string): Token[] {
  return [...text.matchAll(TOKEN)].map(({ 0: spaced, index, groups }) => {
    const kind = KINDS.find((each) => groups?.[each] !== undefined) ?? 'symbol';
    const written = groups?.[kind] ?? '';
    const offset = index + spaced.length - written.length;
    if (written === '"' || written === "'")
      throw new Mistake(offset, `this string never ends. Close it with ${written}.`);
    if (kind === 'number' && /e/i.test(written))
      throw new Mistake(offset, `${quote(written)} has an exponent, which XPath 1.0 lacks. Write out its digits.`);
    if (kind === 'variable') return { kind, text: written === PLACEHOLDER ? String(offset) : written.slice(1), offset };
    return { kind, text: kind === 'string' ? written.slice(1, -1) : written, offset };
  });
}

const OPERATORS: readonly Operator[] = ['=', '!=', '<', '<=', '>', '>='];
/** The least and the most arguments. */
const FUNCTIONS = new Map<string, readonly [number, number]>([
  ['not', [1, 1]],
  ['true', [0, 0]],
  ['false', [0, 0]],
  ['contains', [2, 2]],
  ['starts-with', [2, 2]],
  ['count', [1, 1]],
  ['position', [0, 0]],
  ['last', [0, 0]],
  ['string', [0, 1]],
  ['number', [0, 1]],
  ['normalize-space', [0, 1]],
  ['local-name', [0, 0]],
  ['namespace-uri', [0, 0]],
]);
const NODE_TESTS = ['text', 'node', 'comment', 'processing-instruction'];
const AXES = new Map<string, Step['among']>([
  ['child', 'children'],
  ['attribute', 'attributes'],
]);
const FULL_PATH = 'Spell out the path from the root, as in /order/item.';
const ARITHMETIC = ['+', '-', '*', 'div', 'mod'];
const MISTAKEN = new Map([
  ['==', 'Use = to compare.'],
  ['&&', 'Use "and".'],
  ['||', 'Use "or".'],
]);

export interface Bindings {
  valueOf(variable: Token): string | number;
  uriOf(prefix: string, offset: number): string;
}

export class Parser {
  readonly #end: Token;
  #at = 0;
  #depth = 0;
  #predicates = 0;

  constructor(
    private readonly tokens: readonly Token[],
    length: number,
    private readonly bindings: Bindings,
  ) {
    this.#end = { kind: 'end', text: '', offset: length };
  }

  parse(): Expression {
    const expression = this.#junction('or');
    if (this.#peek().kind !== 'end') throw this.#unexpected('the end');
    return expression;
  }

  #peek(ahead = 0): Token {
    return this.tokens[this.#at + ahead] ?? this.#end;
  }

  #isAt(text: string, ahead = 0): boolean {
    const token = this.#peek(ahead);
    return token.text === text && (token.kind === 'symbol' || token.kind === 'name');
  }

  #take(text: string): boolean {
    const found = this.#isAt(text);
    if (found) this.#at++;
    return found;
  }

  #expect(text: string): void {
    if (!this.#take(text)) throw this.#unexpected(quote(text));
  }

  #unexpected(expected: string): Mistake {
    const { kind, text, offset } = this.#peek();
    if (this.#isAt('//')) return unsupported(offset, 'the descendant axis (//)', FULL_PATH);
    if (this.#isAt('..')) return unsupported(offset, 'the parent axis (..)', 'Use a predicate, as in /order[item].');
    if (this.#isAt('|')) return unsupported(offset, 'the union operator (|)', 'Join conditions with "or".');
    const found = kind === 'end' ? 'the end' : kind === 'variable' ? 'a value' : quote(text);
    const hint = MISTAKEN.get(text) ?? 'An XPath looks like /order/item[@sku = "a" and qty > 2].';
    return new Mistake(offset, `expected ${expected} but found ${found}. ${hint}`);
  }

  #nested(): Expression {
    if (++this.#depth > MAX_XPATH_DEPTH)
      throw new Mistake(this.#peek().offset, `the XPath nests more than ${MAX_XPATH_DEPTH} deep. Flatten it.`);
    const expression = this.#junction('or');
    this.#depth--;
    return expression;
  }

  #junction(kind: 'and' | 'or'): Expression {
    const next = (): Expression => (kind === 'or' ? this.#junction('and') : this.#comparison());
    const first = next();
    const operands = [first];
    while (this.#take(kind)) operands.push(next());
    return operands.length === 1 ? first : { kind, operands, offset: first.offset };
  }

  #comparison(): Expression {
    const left = this.#operand();
    const { offset } = this.#peek();
    const operator = OPERATORS.find((each) => this.#take(each));
    if (operator === undefined) return left;
    const right = this.#operand();
    if (OPERATORS.some((each) => this.#isAt(each)))
      throw unsupported(this.#peek().offset, 'a chain of comparisons', 'Join two with "and".');
    return { kind: 'compare', operator, left, right, offset };
  }

  #operand(): Expression {
    const operand = this.#primary();
    const { text, offset } = this.#peek();
    if (ARITHMETIC.some((each) => this.#isAt(each)))
      throw unsupported(offset, `arithmetic (${text})`, 'Compare with a number that is already worked out.');
    if (this.#isAt('[') || this.#isAt('/'))
      throw unsupported(offset, 'a filter expression', 'Put predicates and steps straight after a name.');
    return operand;
  }

  #primary(): Expression {
    const token = this.#peek();
    const { kind, text, offset } = token;
    if (kind === 'string' || kind === 'number' || kind === 'variable') {
      this.#at++;
      const value = kind === 'variable' ? this.bindings.valueOf(token) : kind === 'number' ? Number(text) : text;
      return { kind: 'literal', value, offset };
    }
    if (this.#take('-')) {
      const operand = this.#isAt('-') ? undefined : this.#primary();
      if (operand?.kind === 'literal' && typeof operand.value === 'number')
        return { kind: 'literal', value: -operand.value, offset };
      throw unsupported(offset, 'arithmetic (-)', 'A minus sign goes only before a number.');
    }
    if (this.#take('(')) {
      const inner = this.#nested();
      this.#expect(')');
      return inner;
    }
    return kind === 'name' && this.#isAt('(', 1) && !NODE_TESTS.includes(text) ? this.#call(token) : this.#path();
  }

  #call({ text: name, offset }: Token): Expression {
    const arity = FUNCTIONS.get(name);
    if (arity === undefined)
      throw unsupported(offset, `the function ${name}()`, `There are ${[...FUNCTIONS.keys()].join(', ')}.`);
    this.#at += 2;
    const args = this.#isAt(')') ? [] : [this.#nested()];
    while (this.#take(',')) args.push(this.#nested());
    this.#expect(')');
    if (args.length >= arity[0] && args.length <= arity[1]) return { kind: 'call', name, args, offset };
    const counts = [...new Set(arity)].join(' or ');
    throw unsupported(offset, `${name}() with ${args.length} arguments`, `Give it ${counts}.`);
  }

  #path(): Expression {
    const { offset } = this.#peek();
    if (this.#take('/') && this.#predicates > 0)
      throw unsupported(offset, 'an absolute path in a predicate', 'Join two paths with "and", outside the brackets.');
    const steps = [this.#step()];
    while (this.#take('/')) steps.push(this.#step());
    return { kind: 'path', steps: steps.filter(({ among }) => among !== 'self'), offset };
  }

  #step(): Step {
    if (this.#take('.')) return { among: 'self', predicates: [] };
    const test = this.#nodeTest(this.#axis());
    const predicates: Expression[] = [];
    this.#predicates++;
    while (this.#take('[')) {
      predicates.push(this.#nested());
      this.#expect(']');
    }
    this.#predicates--;
    return { ...test, predicates };
  }

  #axis(): Step['among'] {
    if (this.#take('@')) return 'attributes';
    if (!this.#isAt('::', 1)) return 'children';
    const { text, offset } = this.#peek();
    const among = AXES.get(text);
    if (among === undefined) throw unsupported(offset, `the ${text} axis`, FULL_PATH);
    this.#at += 2;
    return among;
  }

  #nodeTest(among: Step['among']): Omit<Step, 'predicates'> {
    if (this.#take('*')) return { among };
    const { kind, text, offset } = this.#peek();
    if (kind !== 'name') throw this.#unexpected('a name');
    this.#at++;
    if (this.#take('(')) {
      if (text !== 'text' || among !== 'children')
        throw unsupported(offset, `the node test ${text}()`, 'A step is a name, *, @name or text().');
      this.#expect(')');
      return { among: 'texts' };
    }
    const colon = text.indexOf(':');
    const name = text.slice(colon + 1);
    const uri = colon < 0 ? undefined : this.bindings.uriOf(text.slice(0, colon), offset);
    return { among, name: name === '*' ? undefined : name, uri };
  }
}
