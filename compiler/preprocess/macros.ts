import type { Reporter } from '../diagnostics.js';
import type { Cursor } from '../parse/cursor.js';
import type { Token } from '../parse/lexer.js';
import { placeOf } from '../source.js';

export const REST_PARAMETER = '__VA_ARGS__';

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
