import type { Source, Span } from '../source.js';

/** Keywords are words like any other: the parser knows where they count. `>>` is two tokens, as it may close two `<`. */
export interface Token extends Span {
  readonly kind: 'word' | 'number' | 'string' | 'char' | 'symbol' | 'invalid' | 'end';
  readonly text: string;
  /** First on its line, once continued lines are joined. */
  readonly startsLine: boolean;
  /** Space or a comment comes before it. */
  readonly spaced: boolean;
  /** Doc comments that describe what starts here. */
  readonly docBefore: readonly string[];
  /** Doc comments that describe what ends here. */
  readonly docAfter: readonly string[];
}

export const NO_DOC: readonly string[] = [];

// An old DOS editor ends a file with Ctrl-Z, and text pasted from a page brings zero-width spaces.
// eslint-disable-next-line no-control-regex
const SPACE = /[^\S\n]+|[\x1a\u200b]+|\\[ \t]*\n/y;
const WORD = /[A-Za-z_$][\w$]*(?:\\\n[\w$]+){0,64}/y;
/** Anything that starts like a number, so that `12ab` is one mistake and not two tokens. */
const NUMBER = /0[xX]\w*|\.?\d[\w.]*(?:(?<=[eE])[+-][\w.]*)?/y;
const SYMBOL = /::|<<|##|&&|\|\||[=!<]=|\.\.\.|[{}()<>[\];:,=@+\-*/%|&^~.#!?]/y;
const STRAY = /[^\s!-~]+|[^]/y;
const DOC_COMMENT = /^(?:\/\/\/(?!\/)|\/\*\*(?![*/]))/;
const CONTINUATION = /\\[ \t]*\n/g;

/**
 * The tokens of a source, without a final `end`. Nothing is reported here, since a line that `#if` leaves out may hold
 * anything: what makes no token comes back as an `invalid` one.
 */
export function tokenize(source: Source): Token[] {
  const { text } = source;
  const tokens: (Token & { docAfter: readonly string[] })[] = [];
  let docBefore: string[] = [];
  let docAfter: string[] = [];
  let startsLine = true;
  let spaced = false;

  for (let start = 0, end; start < text.length; start = end) {
    if (text[start] === ' ') {
      end = start + 1;
      spaced = true;
    } else if (text[start] === '\n') {
      end = start + 1;
      startsLine = spaced = true;
    } else if ((end = endOf(SPACE, text, start)) > start) {
      spaced = true;
    } else if ((end = endOfComment(text, start)) > start) {
      spaced = true;
      const comment = text.slice(start, end);
      if (!DOC_COMMENT.test(comment)) continue;
      const previous = tokens.at(-1);
      const endsLine = /^[ \t]*(?:\n|$)/.test(text.slice(end, end + 80));
      const trails =
        comment[3] === '<' || (!startsLine && endsLine && previous?.text !== '{' && previous?.text !== '(');
      if (trails && previous) previous.docAfter = docAfter;
      for (const line of docLines(comment)) (trails && previous ? docAfter : docBefore).push(line);
    } else {
      const { kind, end: tokenEnd } = scan(text, start);
      end = tokenEnd;
      const written = text.slice(start, end);
      tokens.push({
        kind,
        text: written.includes('\n') ? written.replace(CONTINUATION, '') : written,
        source,
        start,
        end,
        startsLine,
        spaced,
        docBefore: docBefore.length > 0 ? docBefore : NO_DOC,
        docAfter: NO_DOC,
      });
      if (docBefore.length > 0) docBefore = [];
      if (docAfter.length > 0) docAfter = [];
      startsLine = spaced = false;
    }
  }
  return tokens;
}

function scan(text: string, start: number): Pick<Token, 'kind' | 'end'> {
  const opening = text[start] === 'L' ? start + 1 : start;
  if (text[opening] === '"' || text[opening] === "'") return scanQuoted(text, opening);
  if (text.startsWith('/*', start)) return { kind: 'invalid', end: text.length };
  let end;
  if ((end = endOf(WORD, text, start)) > start) return { kind: 'word', end };
  if ((end = endOf(NUMBER, text, start)) > start) return { kind: 'number', end };
  if ((end = endOf(SYMBOL, text, start)) > start) return { kind: 'symbol', end };
  return { kind: 'invalid', end: endOf(STRAY, text, start) };
}

function scanQuoted(text: string, opening: number): Pick<Token, 'kind' | 'end'> {
  const quote = text[opening];
  let index = opening + 1;
  while (index < text.length && text[index] !== '\n') {
    if (text[index] === quote) return { kind: quote === '"' ? 'string' : 'char', end: index + 1 };
    index += text[index] === '\\' ? 2 : 1;
  }
  return { kind: 'invalid', end: Math.min(index, text.length) };
}

/** A backslash does not continue a `//` comment, as it does in C: that would silently swallow the next field. */
function endOfComment(text: string, start: number): number {
  if (text[start] !== '/') return start;
  if (text[start + 1] === '/') {
    const lineEnd = text.indexOf('\n', start);
    return lineEnd < 0 ? text.length : lineEnd;
  }
  const closing = text[start + 1] === '*' ? text.indexOf('*/', start + 2) : -1;
  return closing < 0 ? start : closing + 2;
}

function endOf(pattern: RegExp, text: string, start: number): number {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : start;
}

function docLines(comment: string): string[] {
  const body = comment.slice(comment[3] === '<' ? 4 : 3);
  if (comment.startsWith('///')) return [body.replace(/^\s/, '').trimEnd()];
  const lines = body.slice(0, -2).split('\n');
  return lines.map((line, index) => (index === 0 ? line.trim() : line.replace(/^\s*(?:\*+ ?)?/, '').trimEnd()));
}
