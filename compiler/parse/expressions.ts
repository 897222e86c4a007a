import type { Cursor } from './cursor.js';
import { parseLiteral } from './literals.js';
import { parseScopedName } from './names.js';
import type { BinaryOperator, ExpressionNode } from './syntax.js';

/** A chain such as `1 + 1 + …` needs no brackets to make a deep tree. */
const MAX_OPERATORS = 1_000;

/** Loosest first. */
const LEVELS: readonly (readonly BinaryOperator[])[] = [['|'], ['^'], ['&'], ['<<', '>>'], ['+', '-'], ['*', '/', '%']];
const OPERATORS = new Map<string, { operator: BinaryOperator; level: number }>(
  LEVELS.flatMap((operators, level) => operators.map((operator) => [operator, { operator, level }] as const)),
);

export function parseExpression(cursor: Cursor): ExpressionNode {
  return new ExpressionParser(cursor).binary(0, false);
}

/** An expression between `<` and `>`, where `>>` may close two of them. */
export function parseBound(cursor: Cursor): ExpressionNode {
  return new ExpressionParser(cursor).binary(0, true);
}

class ExpressionParser {
  #operators = 0;

  constructor(private readonly cursor: Cursor) {}

  binary(lowestLevel: number, inAngles: boolean): ExpressionNode {
    const { cursor } = this;
    const first = cursor.token;
    let left = this.#operand();
    for (;;) {
      const shifts = cursor.atPair('>', '>') && (!inAngles || this.#operandFollowsShift());
      const found = OPERATORS.get(shifts ? '>>' : cursor.token.text);
      if (!found || found.level < lowestLevel) return left;
      if (++this.#operators > MAX_OPERATORS) cursor.fail(cursor.token, 'too-long', MAX_OPERATORS);
      cursor.next();
      if (shifts) cursor.next();
      const right = this.binary(found.level + 1, inAngles);
      left = { kind: 'binary', operator: found.operator, left, right, span: cursor.spanFrom(first) };
    }
  }

  /** Tells `sequence<long, 8 >> N> a;` from `sequence<sequence<long, 8>> a;`. */
  #operandFollowsShift(): boolean {
    const { kind, text } = this.cursor.peek(2);
    if (kind !== 'word') return kind === 'number' || text === '(' || text === '::';
    const after = this.cursor.peek(3).text;
    return after === '>' || after === '::' || OPERATORS.has(after);
  }

  #operand(): ExpressionNode {
    const { cursor } = this;
    const first = cursor.token;
    const operator = cursor.acceptOneOf(['-', '+', '~']);
    if (operator) {
      const operand = cursor.nested(() => this.#operand());
      return { kind: 'unary', operator, operand, span: cursor.spanFrom(first) };
    }
    if (cursor.accept('(')) {
      const inner = cursor.nested(() => this.binary(0, false));
      cursor.expect(')');
      return inner;
    }
    return parseLiteral(cursor) ?? parseScopedName(cursor, 'a value');
  }
}
