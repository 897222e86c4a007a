import type { Reporter } from '../diagnostics.js';
import type { Cursor } from '../parse/cursor.js';
import type { Token } from '../parse/lexer.js';
import { parseLiteral } from '../parse/literals.js';

// The expression of an `#if`. It is C's, not IDL's: it has comparisons and logic, but only integers.

const BITS = 64;

type Operation = (left: bigint, right: bigint) => bigint | boolean;

const shift: Operation = (value, by) => (by > BITS ? 0n : BigInt.asIntN(BITS, value << by));

/** Loosest first. */
const LEVELS: readonly Record<string, Operation>[] = [
  { '||': (a, b) => a !== 0n || b !== 0n },
  { '&&': (a, b) => a !== 0n && b !== 0n },
  { '|': (a, b) => a | b },
  { '^': (a, b) => a ^ b },
  { '&': (a, b) => a & b },
  { '==': (a, b) => a === b, '!=': (a, b) => a !== b },
  { '<': (a, b) => a < b, '>': (a, b) => a > b, '<=': (a, b) => a <= b, '>=': (a, b) => a >= b },
  { '<<': shift, '>>': (a, b) => shift(a, -b) },
  { '+': (a, b) => a + b, '-': (a, b) => a - b },
  { '*': (a, b) => BigInt.asIntN(BITS, a * b), '/': (a, b) => b && a / b, '%': (a, b) => b && a % b },
];
const OPERATORS = new Map(
  LEVELS.flatMap((operations, level) => Object.entries(operations).map(([text, apply]) => [text, { level, apply }])),
);

/** Whether the rest of the line, whose macros have been expanded, is true. */
export function evaluateCondition(line: Cursor, isDefined: (name: string) => boolean): boolean {
  // An operand that is not `live` is parsed but its value unused, so `N != 0 && 8 / N` is no division by zero.
  function conditional(live: boolean): bigint {
    const test = binary(0, live);
    if (!line.accept('?')) return test;
    const ifTrue = line.nested(() => conditional(live && test !== 0n));
    line.expect(':');
    const ifFalse = line.nested(() => conditional(live && test === 0n));
    return test !== 0n ? ifTrue : ifFalse;
  }

  function binary(lowestLevel: number, live: boolean): bigint {
    let left = operand(live);
    for (;;) {
      const { token } = line;
      const paired = line.atPair('>', '>') || line.atPair('>', '=');
      const text = paired ? token.text + line.peek(1).text : token.text;
      const operator = OPERATORS.get(text);
      if (!operator || operator.level < lowestLevel) return left;
      line.next();
      if (paired) line.next();
      const decided = text === (left === 0n ? '&&' : '||');
      const right = binary(operator.level + 1, live && !decided);
      if (live && right === 0n && (text === '/' || text === '%')) {
        line.fail(token, 'invalid-condition', 'it divides by zero');
      }
      left = BigInt(operator.apply(left, right));
    }
  }

  function operand(live: boolean): bigint {
    const operator = line.acceptOneOf(['!', '~', '-', '+']);
    if (operator) {
      const value = line.nested(() => operand(live));
      return { '!': BigInt(value === 0n), '~': ~value, '-': -value, '+': value }[operator];
    }
    if (line.accept('(')) {
      const value = line.nested(() => conditional(live));
      line.expect(')');
      return value;
    }
    if (line.accept('defined')) {
      const bracketed = line.accept('(');
      const name = line.word("a macro's name");
      if (bracketed) line.expect(')');
      return BigInt(isDefined(name.text));
    }
    // As in C++, a name that is no macro counts as 0, but for `true`.
    if (line.token.kind === 'word') return BigInt(line.next().text === 'true');
    const literal = parseLiteral(line) ?? line.failExpecting('a value');
    if (literal.kind === 'char') return BigInt(literal.value.codePointAt(0) ?? 0);
    if (literal.kind === 'integer') return literal.value;
    return line.fail(literal.span, 'invalid-condition', 'only integers can stand in it');
  }

  const value = conditional(true);
  if (line.token.kind !== 'end') line.failExpecting('an operator or the end of the line');
  return value !== 0n;
}

interface Group {
  readonly opening: Token;
  /** `done` once a branch has been taken, and throughout a group that lies in skipped text. */
  state: 'taking' | 'seeking' | 'done';
  hasElse: boolean;
}

/** The `#if` groups that are open in one file. */
export class Conditionals {
  readonly #open: Group[] = [];

  constructor(private readonly reporter: Reporter) {}

  /** Whether the text here counts. */
  get active(): boolean {
    return (this.#open.at(-1)?.state ?? 'taking') === 'taking';
  }

  /** Returns false if the directive is not a conditional one. `holds` is asked only if its answer matters. */
  handle(directive: Token, holds: () => boolean): boolean {
    const { text } = directive;
    if (/^if(?:n?def)?$/.test(text)) {
      const state = !this.active ? 'done' : holds() ? 'taking' : 'seeking';
      this.#open.push({ opening: directive, state, hasElse: false });
      return true;
    }
    if (!/^(?:elif(?:n?def)?|else|endif)$/.test(text)) return false;

    const group = this.#open.at(-1);
    if (!group) {
      this.reporter.report(directive, 'unmatched-conditional', text, 'has no #if before it in this file');
    } else if (text === 'endif') {
      this.#open.pop();
    } else {
      if (group.hasElse) this.reporter.report(directive, 'unmatched-conditional', text, 'comes after the #else');
      group.hasElse ||= text === 'else';
      group.state = group.state !== 'seeking' ? 'done' : text === 'else' || holds() ? 'taking' : 'seeking';
    }
    return true;
  }

  endOfFile(): void {
    for (const { opening } of this.#open) {
      this.reporter.report(opening, 'unmatched-conditional', opening.text, 'is never closed. Add #endif');
    }
  }
}
