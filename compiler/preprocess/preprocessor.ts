import { basename } from 'node:path';
import type { Reporter } from '../diagnostics.js';
import { fileFailure } from '../files.js';
import { Cursor, MAX_NESTING, reportInvalid } from '../parse/cursor.js';
import { type Token, tokenize } from '../parse/lexer.js';
import { Source, type Span } from '../source.js';
import { Conditionals, evaluateCondition } from './conditionals.js';
import { define, Expander, Halted, type Macro } from './macros.js';
import type { SourceFile, SourceFiles } from './source-files.js';

interface History {
  once: boolean;
  /** Every word in the file, any of which might be a macro. */
  words?: ReadonlySet<string>;
  readonly settings: { readonly block: number; readonly macros: readonly Macro[] }[];
}

/**
 * Knows when including a file again would only repeat its declarations. ROS and DDS files have no include guards, and
 * expect that to be harmless. Older ones include a file again on purpose, in another module or with other macros.
 */
class Inclusions {
  readonly #histories = new Map<SourceFile, History>();

  constructor(private readonly macros: ReadonlyMap<string, Macro>) {}

  /** For `#pragma once`. */
  neverAgain(file: SourceFile): void {
    this.#historyOf(file).once = true;
  }

  /** The macros, as they stand, that can affect the file. */
  macrosOf(file: SourceFile): Macro[] {
    if (this.macros.size === 0) return [];
    const words = (this.#historyOf(file).words ??= new Set(file.tokens.map(({ text }) => text)));
    const names =
      this.macros.size < words.size ? [...this.macros.keys()].filter((name) => words.has(name)) : [...words];
    return names.flatMap((name) => this.macros.get(name) ?? []);
  }

  /** Records that the file has been read to its end, inside the braces known as `block`. */
  record(file: SourceFile, block: number, macrosBefore: readonly Macro[]): void {
    // The file's own definitions are no reason to read it again.
    this.#historyOf(file).settings.push({ block, macros: macrosBefore }, { block, macros: this.macrosOf(file) });
  }

  isRepeat(file: SourceFile, block: number, macros: readonly Macro[]): boolean {
    const { once, settings } = this.#historyOf(file);
    const holds = ({ name, spelling }: Macro): boolean => this.macros.get(name.text)?.spelling === spelling;
    return (
      once ||
      settings.some((was) => was.block === block && was.macros.length === macros.length && was.macros.every(holds))
    );
  }

  #historyOf(file: SourceFile): History {
    const history = this.#histories.get(file) ?? { once: false, settings: [] };
    this.#histories.set(file, history);
    return history;
  }
}

/** These two count a file each time it is read. */
const MAX_TOKENS = 5_000_000;
const MAX_INCLUSIONS = 10_000;
const LONGEST_QUOTED_TEXT = 200;

const TOP_LEVEL = 0;
/** They speak to other compilers. Lines are counted as they are in the file, whatever `#line` says. */
const IGNORED_DIRECTIVES = new Set(['line', 'ident', 'sccs']);
/** Every ORB supplies this file, mostly for the sake of `CORBA::TypeCode`. */
const ORB_FILE = /^(?:orb|corba)\.idl$/i;

/** Turns files into the tokens that the parser reads. Macros last from one file to the next, as declarations do. */
export class Preprocessor {
  readonly #macros = new Map<string, Macro>();
  readonly #inclusions = new Inclusions(this.#macros);
  readonly #expander: Expander;
  /** The `#include` lines being carried out, outermost first. */
  readonly #including: Token[] = [];
  /** A number for each `{` that is open in the output. */
  #blocks: number[] = [];
  #output: Token[] = [];
  #blockCount = 0;
  #tokenCount = 0;
  #inclusionCount = 0;

  constructor(
    private readonly files: SourceFiles,
    defines: Readonly<Record<string, string>>,
    private readonly reporter: Reporter,
  ) {
    this.#expander = new Expander(this.#macros, reporter);
    for (const [name, value] of Object.entries(defines)) {
      const source = new Source('<command line>', `${name} ${value}`);
      this.#onLine(tokenize(source), { source, start: 0, end: 0 }, (line) => define(line, this.#macros, reporter));
    }
  }

  /** Nothing if a limit was passed, after which no more files should be given. */
  run(file: SourceFile): Token[] | undefined {
    this.#output = [];
    this.#blocks = [];
    try {
      this.#include(file, { source: file.source, start: 0, end: 0 });
      return this.#output;
    } catch (thrown) {
      if (thrown instanceof Halted) return undefined;
      throw thrown;
    }
  }

  #include(file: SourceFile, at: Span): void {
    const block = this.#blocks.at(-1) ?? TOP_LEVEL;
    const macros = this.#inclusions.macrosOf(file);
    if (this.#inclusions.isRepeat(file, block, macros)) return;
    if (++this.#inclusionCount > MAX_INCLUSIONS) this.#halt(at, `${MAX_INCLUSIONS} included files`);
    if ((this.#tokenCount += file.tokens.length) > MAX_TOKENS) this.#halt(at, `${MAX_TOKENS} tokens`);

    const { tokens } = file;
    const conditionals = new Conditionals(this.reporter);
    for (let start = 0, end = 1; start < tokens.length && !this.reporter.full; start = end++) {
      const isDirective = startsDirective(tokens[start]);
      while (end < tokens.length && !(isDirective ? tokens[end]?.startsLine : startsDirective(tokens[end]))) end++;
      if (isDirective) this.#directive(file, tokens.slice(start + 1, end), conditionals);
      else if (conditionals.active) this.#emit(tokens.slice(start, end));
    }
    // An open comment swallows the rest of the file, even from a line that nobody reads.
    const last = tokens.at(-1);
    if (last?.text.startsWith('/*') && last !== this.#output.at(-1)) reportInvalid([last], this.reporter);
    else conditionals.endOfFile();
    this.#inclusions.record(file, block, macros);
  }

  #emit(tokens: readonly Token[]): void {
    for (const token of this.#expander.expand(tokens, 'text')) {
      this.#output.push(token);
      if (token.text === '{') this.#blocks.push(++this.#blockCount);
      else if (token.text === '}') this.#blocks.pop();
    }
  }

  #directive(file: SourceFile, [directive, ...rest]: readonly Token[], conditionals: Conditionals): void {
    if (!directive || conditionals.handle(directive, () => this.#holds(directive, rest)) || !conditionals.active)
      return;
    switch (directive.text) {
      case 'include':
        return this.#includeDirective(directive, rest);
      case 'define':
        return this.#onLine(rest, directive, (line) => define(line, this.#macros, this.reporter));
      case 'undef':
        return this.#onLine(rest, directive, (line) => void this.#macros.delete(line.word("a macro's name").text));
      case 'pragma':
        // The others, such as `prefix` and `keylist`, concern wire formats that are not the broker's.
        if (rest[0]?.text === 'once') this.#inclusions.neverAgain(file);
        return;
      case 'error':
      case 'warning':
        return this.reporter.report(
          directive,
          `${directive.text}-directive`,
          spell(rest).slice(0, LONGEST_QUOTED_TEXT),
        );
      default:
        // `# 12 "door.idl"` is what a C preprocessor leaves behind.
        if (directive.kind === 'number' || IGNORED_DIRECTIVES.has(directive.text)) return;
        this.reporter.report(directive, 'unknown-directive', directive.text.slice(0, LONGEST_QUOTED_TEXT));
    }
  }

  #holds(directive: Token, rest: readonly Token[]): boolean {
    const isDefined = (name: string): boolean => this.#macros.has(name);
    if (directive.text.endsWith('def')) {
      const name = this.#onLine(rest, directive, (line) => line.word("a macro's name"));
      return name !== undefined && isDefined(name.text) !== directive.text.endsWith('ndef');
    }
    const tokens = this.#expander.expand(rest, 'condition');
    return this.#onLine(tokens, directive, (line) => evaluateCondition(line, isDefined)) ?? false;
  }

  #includeDirective(directive: Token, rest: readonly Token[]): void {
    const written = spell(rest[0]?.kind === 'word' ? this.#expander.expand(rest, 'text') : rest);
    const [, quoted, angled] = /^(?:"([^"]+)"|<([^>]+)>)/.exec(written) ?? [];
    // Files written on Windows name folders with backslashes.
    const name = (quoted ?? angled)?.trim().replaceAll('\\', '/');
    const { source } = directive;
    const at = { source, start: (rest[0] ?? directive).start, end: (rest.at(-1) ?? directive).end };
    if (name === undefined) {
      const found = written ? `'${written.slice(0, LONGEST_QUOTED_TEXT)}'` : 'the end of the line';
      return this.reporter.report(at, 'expected', '"file" or <file>', found);
    }

    const path = this.files.find(name, source, quoted !== undefined);
    const shown = name.slice(0, LONGEST_QUOTED_TEXT);
    if (path === undefined) {
      if (ORB_FILE.test(basename(name))) return this.reporter.report(at, 'orb-not-found', shown);
      return this.reporter.report(at, 'include-not-found', shown, this.files.suggestFolder(name, source));
    }
    // Files may include each other if one has a guard, which stops them by the second time round.
    const lastVisit = this.#including.lastIndexOf(directive);
    if (lastVisit > this.#including.indexOf(directive)) {
      const chain = [...this.#including.slice(lastVisit), directive];
      this.reporter.report(at, 'include-cycle', chain.map((line) => line.source.path).join(' → '));
      throw new Halted();
    }
    if (this.#including.length >= MAX_NESTING) {
      this.reporter.report(at, 'too-deep', MAX_NESTING);
      throw new Halted();
    }
    const file = readFile(this.files, path, this.reporter);
    if (!file) return;
    this.#including.push(directive);
    this.#include(file, at);
    this.#including.pop();
  }

  #onLine<T>(tokens: readonly Token[], before: Span, parse: (line: Cursor) => T): T | undefined {
    const line = new Cursor(tokens, tokens.at(-1) ?? before, this.reporter, 'line');
    const outcome = line.attempt(() => ({ result: parse(line) }));
    // A cursor keeps quiet about an invalid token, and these never reach the parser.
    if (!outcome) reportInvalid(tokens, this.reporter);
    return outcome?.result;
  }

  #halt(at: Span, limit: string): never {
    this.reporter.report(at, 'too-much-input', limit);
    throw new Halted();
  }
}

export function readFile(files: SourceFiles, path: string, reporter: Reporter): SourceFile | undefined {
  try {
    const file = files.read(path);
    const { text, stray } = file.source;
    const damaged = stray.test(text) ? file.tokens.find((token) => stray.test(token.text)) : undefined;
    if (!damaged) return file;
    reporter.report(damaged, 'not-utf-8');
  } catch (thrown) {
    reporter.report(path, 'unreadable-file', fileFailure(thrown));
  }
  return undefined;
}

function startsDirective(token: Token | undefined): boolean {
  return token !== undefined && token.startsLine && token.text === '#';
}

function spell(tokens: readonly Token[]): string {
  return tokens.map(({ text, spaced }, index) => (spaced && index > 0 ? ` ${text}` : text)).join('');
}
