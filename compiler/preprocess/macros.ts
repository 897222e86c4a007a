import type { Reporter } from '../diagnostics.js';
import type { Cursor } from '../parse/cursor.js';
import { NO_DOC, type Token, tokenize } from '../parse/lexer.js';
import { placeOf, Source } from '../source.js';

const REST_PARAMETER = '__VA_ARGS__';

export interface Macro {
  readonly name: Token;
  /** Absent unless it is function-like. `...` is `REST_PARAMETER`. */
  readonly parameters: readonly string[] | undefined;
  readonly body: readonly Token[];
  /** Equal for two definitions that mean the same. */
  readonly spelling: string;
}

/** Carries out a `#define`, from after that word. */
export function define(line: Cursor, macros: Map<string, Macro>, reporter: Reporter): void {
  if (line.at('defined')) line.failExpecting("a macro's name");
  const name = line.word("a macro's name");
  const parameters = !line.token.spaced && line.accept('(') ? parseParameters(line) : undefined;
  const body: Token[] = [];
  while (line.token.kind !== 'end') body.push(line.next());
  const loose = [body[0], body.at(-1)].find((token) => token?.text === '##');
  if (loose) line.fail(loose, 'macro-misused', name.text, "needs something on each side of '##'");

  const spelling = `${parameters ? `(${parameters.join()})` : ''} ${body.map(({ text }) => text).join(' ')}`;
  const earlier = macros.get(name.text);
  if (earlier && earlier.spelling !== spelling) {
    reporter.report(name, 'macro-redefined', name.text, placeOf(earlier.name));
  }
  macros.set(name.text, { name, parameters, body, spelling });
}

function parseParameters(line: Cursor): string[] {
  const parameters = new Set<string>();
  while (!line.accept(')')) {
    if (parameters.has(REST_PARAMETER)) line.failExpecting("')'");
    if (parameters.size > 0) line.expect(',', "',' or ')'");
    if (parameters.has(line.token.text)) line.failExpecting('a parameter with a name of its own');
    parameters.add(line.accept('...') ? REST_PARAMETER : line.word('a parameter name').text);
  }
  return [...parameters];
}

const MAX_DEPTH = 200;
/** In characters, counting each step on the way. */
const MAX_EXPANSION = 250_000;
const MAX_TOTAL_EXPANSION = 4_000_000;

/** Ends the preprocessing, after a limit has been passed and reported. */
export class Halted extends Error {}

/** The macros whose expansion made a token, innermost first. None of them is expanded in it again. */
interface Origin {
  readonly name: string;
  readonly outer: Origin | undefined;
  readonly depth: number;
}

interface Piece {
  readonly token: Token;
  readonly origin?: Origin | undefined;
  /** It has been passed over once, and so is never expanded. */
  readonly inert?: boolean | undefined;
}

/** The pieces still to be read: what macros have produced, and then the rest of the text. */
class Input {
  /** The next piece is the last. */
  readonly #produced: Piece[] = [];
  #index = 0;

  constructor(private readonly tokens: readonly Token[]) {}

  peek(): Token | undefined {
    return this.#produced.at(-1)?.token ?? this.tokens[this.#index];
  }

  next(): Piece | undefined {
    if (this.#produced.length > 0) return this.#produced.pop();
    const token = this.tokens[this.#index++];
    return token && { token };
  }

  unshift(pieces: readonly Piece[]): void {
    for (const piece of pieces.toReversed()) this.#produced.push(piece);
  }
}

/** Replaces macros as C does. What a macro's body gives is placed where the macro is used, so errors point there. */
export class Expander {
  #spent = 0;
  #spentInTotal = 0;
  /** The macro in the text whose expansion is under way. */
  #use: Token | undefined;

  constructor(
    private readonly macros: ReadonlyMap<string, Macro>,
    private readonly reporter: Reporter,
  ) {}

  /** In a condition, the name after `defined` is left alone. */
  expand(tokens: readonly Token[], place: 'text' | 'condition'): readonly Token[] {
    if (this.macros.size === 0) return tokens;
    const output: Token[] = [];
    this.#rescan(new Input(tokens), place, 0, ({ token }) => output.push(token));
    return output;
  }

  #rescan(input: Input, place: 'text' | 'condition', argumentDepth: number, take: (piece: Piece) => void): void {
    let afterDefined = false;
    let orphanedDoc = NO_DOC;
    for (let piece = input.next(); piece; piece = input.next()) {
      // A doc comment outlives a macro that gives nothing, as in `/** A door. */ EXPORTED interface Door`.
      if (orphanedDoc.length > 0) piece = { ...piece, token: { ...piece.token, docBefore: orphanedDoc } };
      orphanedDoc = NO_DOC;
      const { token, origin } = piece;
      const macro = piece.inert ? undefined : this.macros.get(token.text);
      if (!macro || (macro.parameters && input.peek()?.text !== '(')) {
        take(piece);
        afterDefined = place === 'condition' && (token.text === 'defined' || (afterDefined && token.text === '('));
      } else if (afterDefined || comesFrom(origin, token.text)) {
        take({ token, inert: true });
        afterDefined = false;
      } else {
        if (!origin && argumentDepth === 0) [this.#use, this.#spent] = [token, 0];
        const inner = { name: token.text, outer: origin, depth: (origin?.depth ?? 0) + 1 };
        if (inner.depth + argumentDepth > MAX_DEPTH) this.#halt(token, `is nested more than ${MAX_DEPTH} levels deep`);
        const values = macro.parameters ? this.#readArguments(input, token, macro.parameters) : new Map<string, []>();
        const rescan = (value: readonly Piece[]): Piece[] => {
          const argument = new Input([]);
          argument.unshift(value);
          const output: Piece[] = [];
          this.#rescan(argument, place, argumentDepth + 1, (made) => output.push(made));
          return output;
        };
        const pieces = values ? this.#substitute(macro, token, values, rescan) : [];
        if (pieces.length === 0) orphanedDoc = token.docBefore;
        input.unshift(pieces.map((made, index) => inPlaceOf(token, made, inner, index, pieces.length)));
      }
    }
  }

  #readArguments(input: Input, use: Token, parameters: readonly string[]): Map<string, Piece[]> | undefined {
    const variadic = parameters.at(-1) === REST_PARAMETER;
    const values: Piece[][] = [[]];
    input.next();
    for (let open = 0; ;) {
      const piece = input.next();
      if (!piece) return void this.reporter.report(use, 'macro-misused', use.text, "lacks the ')' after its arguments");
      const { text } = piece.token;
      this.#charge(use, text);
      if (text === '(') open++;
      else if (text === ')' && open-- === 0) break;
      if (text === ',' && open === 0 && !(variadic && values.length === parameters.length)) values.push([]);
      else values.at(-1)?.push(piece);
    }
    const count = parameters.length === 0 && values.length === 1 && !values[0]?.length ? 0 : values.length;
    if (count === parameters.length || (variadic && count === parameters.length - 1)) {
      return new Map(parameters.map((name, index) => [name, values[index] ?? []]));
    }
    const wanted = `${parameters.length} argument${parameters.length === 1 ? '' : 's'}`;
    return void this.reporter.report(use, 'macro-misused', use.text, `takes ${wanted}, but is given ${count}`);
  }

  #substitute(
    { body }: Macro,
    use: Token,
    values: ReadonlyMap<string, readonly Piece[]>,
    rescan: (value: readonly Piece[]) => Piece[],
  ): Piece[] {
    const output: Piece[] = [];
    const placed = (token: Token): Piece => ({
      token: { ...token, source: use.source, start: use.start, end: use.end, docAfter: NO_DOC },
    });
    let leftIsEmpty = false;
    for (const [index, token] of body.entries()) {
      this.#charge(use, token.text);
      const [before, after] = [body[index - 1]?.text, body[index + 1]?.text];
      if (token.text === '##' || (token.text === '#' && values.has(after ?? ''))) continue;
      const value = values.get(token.text);
      const quoted = value && before === '#';
      const pastes = (quoted ? body[index - 2]?.text : before) === '##';

      let pieces: readonly Piece[];
      if (!value) pieces = [placed(token)];
      else if (quoted) pieces = [placed({ ...token, kind: 'string', text: stringify(value) })];
      else pieces = pastes || after === '##' ? value : rescan(value);
      if (value) for (const piece of pieces) this.#charge(use, piece.token.text);

      const left = pastes && !leftIsEmpty && pieces[0] ? output.pop() : undefined;
      if (left) pieces = [...paste(left.token, pieces[0]?.token).map(placed), ...pieces.slice(1)];
      if (left) this.#charge(use, left.token.text);
      for (const piece of pieces) output.push(piece);
      leftIsEmpty = pieces.length === 0 && (!pastes || leftIsEmpty);
    }
    return output;
  }

  #charge(at: Token, text: string): void {
    if ((this.#spent += text.length) > MAX_EXPANSION) this.#halt(at, `grows past ${MAX_EXPANSION} characters`);
    if ((this.#spentInTotal += text.length) > MAX_TOTAL_EXPANSION) {
      this.#halt(at, `brings the text made by macros past ${MAX_TOTAL_EXPANSION} characters`);
    }
  }

  #halt(at: Token, excess: string): never {
    const use = this.#use ?? at;
    this.reporter.report(use, 'runaway-macro', use.text, excess);
    throw new Halted();
  }
}

function comesFrom(origin: Origin | undefined, name: string): boolean {
  for (let link = origin; link; link = link.outer) if (link.name === name) return true;
  return false;
}

/** The pieces at the two ends of an expansion take over what surrounded the macro's name. */
function inPlaceOf(use: Token, { token, inert }: Piece, origin: Origin, index: number, count: number): Piece {
  if (index === 0) token = { ...token, startsLine: use.startsLine, spaced: use.spaced, docBefore: use.docBefore };
  if (index === count - 1 && use.docAfter.length > 0) token = { ...token, docAfter: use.docAfter };
  return { token, origin, inert };
}

function stringify(value: readonly Piece[]): string {
  const text = value.map(({ token }, index) => (index > 0 && token.spaced ? ' ' : '') + token.text).join('');
  return `"${text.replace(/["\\]/g, '\\$&')}"`;
}

function paste(left: Token, right: Token | undefined): Token[] {
  const tokens = tokenize(new Source(left.source.path, left.text + (right?.text ?? '')));
  return tokens.map((token, index) => ({ ...token, startsLine: false, spaced: index === 0 && left.spaced }));
}
