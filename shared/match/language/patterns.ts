import { platform } from '#platform';
import type { RE2JS } from 're2js';
import { messageOf, quote } from '../../base/errors.js';
import { MAX_PATTERN_LENGTH, MAX_PATTERN_WEIGHT, Mistake, type Predicate, type TextTest } from './syntax.js';

type Automaton = ReturnType<RE2JS['re2']>['lazyDFA'];

/** Enough for the patterns that people write, so that any number of those never make one another forget. */
const OWN_BYTES = 8 * 1024;
const SHARED_BYTES = 32 * 2 ** 20;

/** Those that use more than their own share. Weak, so that a closed subscription's pattern can go. */
let borrowers: WeakRef<Automaton>[] = [];
let borrowedBytes = 0;

/**
 * The engine remembers the states that texts have led it through, up to 8 MiB for each pattern. This makes all the
 * patterns of the process share one budget instead. Forgetting states costs only time.
 */
function testWithinBudget(engine: RE2JS, text: string): boolean {
  const program = engine.re2();
  const before = borrowedBy(program.lazyDFA);
  const fits = engine.test(text);
  const growth = borrowedBy(program.lazyDFA) - before;
  if (growth <= 0) return fits;
  if (before === 0) borrowers.push(new WeakRef(program.lazyDFA));
  borrowedBytes += growth;
  if (borrowedBytes <= SHARED_BYTES) return fits;
  for (const borrower of borrowers) borrower.deref()?.clearCache();
  [borrowers, borrowedBytes] = [[], 0];
  return fits;
}

/** There is no automaton until a text needs one. */
function borrowedBy(automaton: Automaton | null): number {
  return automaton === null ? 0 : Math.max(0, automaton.stateBudget - automaton.memBudget - OWN_BYTES);
}

type TextPredicate = Extract<Predicate, { kind: 'text' }>;
type Fits = (text: string) => boolean;

const LEAST_WEIGHT = 50;
const UNICODE_CLASS_WEIGHT = 20;
const CASELESS_WIDE_RANGE_WEIGHT = 500;
/** The memory of a compiled pattern. Anchored Unicode classes take the most for their weight. */
const ENGINE_BYTES = { bare: 4096, perWeight: 420 } as const;

/** Every closing delimiter is optional, so that no alternative fails late and the scan stays linear. */
const REGEX_PIECE =
  /\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}?|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]?|\{(\d+)(?:,(\d*))?\}|./gsu;
const GLOB_PIECE = /\*+|\\.|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]])*(\])?|./gsu;
const GLOB_CLASS_PIECE = /\[:[a-z]+:\]|\\.|./gsu;

/** Saves compiling a pattern a second time after checking it. */
const compiled = new WeakMap<TextPredicate, Fits>();

function literally(piece: string): string {
  const character = piece.length > 1 && piece.startsWith('\\') ? piece.slice(1) : piece;
  return /^[!-/:-@[-`{-~]$/.test(character) ? `\\${character}` : character;
}

function globToRegex(glob: string, offset: number): string {
  const body = glob.replace(GLOB_PIECE, (piece: string, closing: string | undefined) => {
    if (piece.startsWith('*')) return '.*';
    if (piece === '?') return '.';
    if (!piece.startsWith('[')) return literally(piece);
    if (closing === undefined) {
      throw new Mistake(offset, `the glob ${quote(glob)} has a [ with no ]. Close it, or write \\[ for a bracket.`);
    }
    const negated = /^\[[!^]/.test(piece);
    const members = piece
      .slice(negated ? 2 : 1, -1)
      .replace(GLOB_CLASS_PIECE, (member) => (member === '-' || member.startsWith('[:') ? member : literally(member)));
    return `[${negated ? '^' : ''}${members}]`;
  });
  return `(?s)^${body}$`;
}

/** The earliest place for each part between stars leaves the most room for the rest, so nothing is tried twice. */
function starredGlob(glob: string): Fits {
  const [first = '', ...middle] = glob.split('*');
  const last = middle.pop();
  if (last === undefined) return (text) => text === first;
  return (text) => {
    if (!text.startsWith(first)) return false;
    let position = first.length;
    for (const part of middle) {
      const found = text.indexOf(part, position);
      if (found < 0) return false;
      position = found + part.length;
    }
    return text.length - position >= last.length && text.endsWith(last);
  };
}

function weightOfPiece(piece: string, caseless: boolean): number {
  if (piece.startsWith('\\Q')) return piece.length;
  const unicodeClasses = piece.match(/\\p/gi)?.length ?? 0;
  // The engine folds the case of such a range one character at a time.
  const wideRanges = caseless ? (piece.match(/-(?:\\x\{|[\u0800-\uffff])/g)?.length ?? 0) : 0;
  return 1 + unicodeClasses * UNICODE_CLASS_WEIGHT + wideRanges * CASELESS_WIDE_RANGE_WEIGHT;
}

/**
 * About the length of a regular expression with its counted repetitions written out. It is estimated from the text,
 * because the engine tells a pattern's size only after compiling it, which for `(…){1000}` can take a second.
 */
function weightOf(regex: string): number {
  const caseless = /\(\?[a-zA-Z]*i/.test(regex);
  const groupStarts: number[] = [];
  let total = 0;
  let last = 0;
  for (const [piece, least, most] of regex.matchAll(REGEX_PIECE)) {
    if (least !== undefined) {
      const repeated = last * Math.min(MAX_PATTERN_WEIGHT, Math.max(1, Number(least), Number(most ?? 0)));
      total += repeated - last;
      last = repeated;
    } else {
      if (piece === '(') groupStarts.push(total);
      const weight = weightOfPiece(piece, caseless);
      total += weight;
      last = piece === ')' ? total - (groupStarts.pop() ?? 0) : weight;
    }
    if (total > MAX_PATTERN_WEIGHT) break;
  }
  return total;
}

/** Most globs have only stars, and an engine for each would be most of their memory. */
function needsEngine(test: TextTest, pattern: string): boolean {
  return test === 'regex' || (test === 'wildcard' && (/[?[\\]/.test(pattern) || !pattern.isWellFormed()));
}

function engineWeightsOf({ test, patterns }: TextPredicate): number[] {
  return patterns
    .filter((pattern) => needsEngine(test, pattern))
    .map((pattern) => weightOf(test === 'regex' ? pattern : globToRegex(pattern, 0)));
}

/** Of those patterns of a checked text test that need the engine. */
export function weightOfPatterns(predicate: TextPredicate): number {
  return engineWeightsOf(predicate).reduce((sum, weight) => sum + weight, 0);
}

/** About how much memory the compiled patterns of a checked text test take. */
export function engineBytesOf(predicate: TextPredicate): number {
  return engineWeightsOf(predicate).reduce(
    (sum, weight) => sum + ENGINE_BYTES.bare + ENGINE_BYTES.perWeight * weight,
    0,
  );
}

/** Compiles the patterns of one filter, and refuses them once they weigh too much together. */
export class PatternCompiler {
  #weight = 0;

  /** `offsets` says where each pattern stands in the filter. */
  compile(predicate: TextPredicate, offsets: readonly number[]): Fits {
    const each = predicate.patterns.map((pattern, index) => this.#one(predicate.test, pattern, offsets[index] ?? 0));
    const fits: Fits = (text) => each.some((one) => one(text));
    if (predicate.test === 'regex' || predicate.test === 'wildcard') compiled.set(predicate, fits);
    return fits;
  }

  #one(test: TextTest, pattern: string, offset: number): Fits {
    if (test === 'begins-with') return (text) => text.startsWith(pattern);
    if (test === 'ends-with') return (text) => text.endsWith(pattern);
    if (test === 'contains') return (text) => text.includes(pattern);
    if (pattern.length > MAX_PATTERN_LENGTH) {
      throw new Mistake(offset, `this pattern is longer than ${MAX_PATTERN_LENGTH} characters. Split it into several.`);
    }
    const regex = test === 'regex' ? pattern : globToRegex(pattern, offset);
    this.#weight += Math.max(LEAST_WEIGHT, weightOf(regex));
    if (this.#weight > MAX_PATTERN_WEIGHT) {
      throw new Mistake(
        offset,
        `the filter's patterns weigh more than ${MAX_PATTERN_WEIGHT}. Use fewer patterns, or smaller counts in {…}.`,
      );
    }
    if (!needsEngine(test, pattern)) return starredGlob(pattern);
    // Where there is no engine the mediator checks the pattern, and `canTest` keeps it from being tried.
    if (platform.regexEngine === undefined) return () => false;
    const { RE2JS, RE2JSSyntaxException } = platform.regexEngine();
    try {
      const engine = RE2JS.compile(regex);
      return (text) => testWithinBudget(engine, text);
    } catch (thrown) {
      const reason = thrown instanceof RE2JSSyntaxException ? thrown.getDescription() : quote(messageOf(thrown));
      const hint = test === 'regex' ? 'Use RE2 syntax: no backreferences or lookaround.' : 'Use *, ? and [a-z].';
      throw new Mistake(offset, `${quote(pattern)} is not a valid pattern (${reason}). ${hint}`);
    }
  }
}

/** Whether a string passes the text test of a checked tree. */
export function textTestOf(predicate: TextPredicate): Fits {
  return compiled.get(predicate) ?? new PatternCompiler().compile(predicate, []);
}
