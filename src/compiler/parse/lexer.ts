import type { Reporter } from '../diagnostics.js';
import type { Source, Span } from '../source.js';

/** Keywords are words like any other: the parser knows where they count. */
export interface Token extends Span {
  readonly kind: 'word' | 'literal' | 'symbol' | 'invalid' | 'end';
  readonly text: string;
  /** Doc comments that describe what starts here. */
  readonly docBefore: string[];
  /** Doc comments that describe what ends here. */
  readonly docAfter: string[];
}

const LEXEME = new RegExp(
  [
    // An old DOS editor ends a file with Ctrl-Z, and text pasted from a page brings zero-width spaces.
    String.raw`(?<space>[\s\x1a\u200b]+)`,
    String.raw`(?<comment>//[^\n]*|/\*[^]*?(?:\*/|$))`,
    String.raw`(?<directive>#(?:[^\n]*\\\n)*[^\n]*)`,
    String.raw`(?<word>[A-Za-z_$][\w$]*)`,
    String.raw`(?<literal>\d[\w.]*|"[^"\n]*"|'[^'\n]*')`,
    String.raw`(?<symbol>::|[{}()<>\[\];:,=@+\-*/%|&^~.])`,
    String.raw`[^\s!-~]+|[^]`,
  ].join('|'),
  'gy',
);
const DOC_COMMENT = /^(?:\/\/\/(?!\/)|\/\*\*(?![*/]))/;

/** The tokens of a source, without a final `end`. Invalid ones have been reported. */
export function tokenize(source: Source, reporter: Reporter): Token[] {
  const tokens: Token[] = [];
  let docBefore: string[] = [];
  let onTokenLine = false;

  for (const { 0: text, index: start, groups = {} } of source.text.matchAll(LEXEME)) {
    if (reporter.full) break;
    const end = start + text.length;
    if (groups.space) {
      if (text.includes('\n')) onTokenLine = false;
    } else if (groups.directive) {
      reporter.report(
        { source, start, end },
        'unsupported',
        'preprocessor',
        'Remove the line; in place of #include, pass both files',
      );
    } else if (groups.comment) {
      if (text.startsWith('/*') && (text.length < 4 || !text.endsWith('*/'))) {
        reporter.report({ source, start, end: start + 2 }, 'unterminated-comment');
        tokens.push({ kind: 'invalid', text, source, start, end, docBefore, docAfter: [] });
      } else if (DOC_COMMENT.test(text)) {
        const previous = tokens.at(-1);
        const endsLine = /^[ \t]*(?:\n|$)/.test(source.text.slice(end, end + 80));
        const trails = text[3] === '<' || (onTokenLine && endsLine && previous?.text !== '{' && previous?.text !== '(');
        const doc = trails && previous ? previous.docAfter : docBefore;
        for (const line of docLines(text)) doc.push(line);
      }
    } else {
      const kind = groups.word ? 'word' : groups.literal ? 'literal' : groups.symbol ? 'symbol' : 'invalid';
      const token: Token = { kind, text, source, start, end, docBefore, docAfter: [] };
      if (kind === 'invalid') reporter.report(token, 'invalid-character', describeCharacter(text));
      tokens.push(token);
      docBefore = [];
      onTokenLine = true;
    }
  }
  return tokens;
}

function docLines(comment: string): string[] {
  const body = comment.slice(comment[3] === '<' ? 4 : 3);
  if (comment.startsWith('///')) return [body.replace(/^\s/, '').trimEnd()];
  const lines = body.slice(0, -2).split('\n');
  return lines.map((line, index) => (index === 0 ? line.trim() : line.replace(/^\s*(?:\*+ ?)?/, '').trimEnd()));
}

function describeCharacter(text: string): string {
  const point = text.codePointAt(0) ?? 0;
  return `'${String.fromCodePoint(point)}' (U+${point.toString(16).toUpperCase().padStart(4, '0')})`;
}
