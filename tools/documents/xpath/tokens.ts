import { Mistake } from '../../../shared/match/language/syntax.js';
import { quote } from '../../../shared/base/errors.js';

export interface Token {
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
