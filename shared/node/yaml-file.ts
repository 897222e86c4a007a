import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
  type Alias,
  type Document,
  type YAMLError,
} from 'yaml';
import type { z } from 'zod';
import { EsperantoError, messageOf, quote } from '../base/errors.js';

const PRIVATE_KEY = 'PRIVATE KEY-----';
const QUOTE_STARS = 'Check the anchors and aliases, and put quotes around text that starts with "*".';
const QUOTE_BANGS = 'YAML takes a "!" at the start of a value for a tag. Put single quotes around the whole value.';

export type KeyPath = readonly PropertyKey[];

/** Something wrong at one key. The message continues a sentence that starts with the key. */
export class Mistake extends Error {
  readonly path: KeyPath;

  constructor(path: KeyPath, message: string) {
    super(message);
    this.path = path;
  }
}

/**
 * Checks YAML text against a schema, and hands its contents to `build`, which may throw a `Mistake` too. Each error is
 * one line that names the file, the line and the key. `noun` says what the file holds. Every scalar is text; `typedAt`
 * reads a key again with YAML's own numbers and booleans, for values that have no schema. `located` words a mistake
 * without throwing it.
 */
export function parseYaml<Contents, Result>(
  text: string,
  { file, noun, schema }: { file: string; noun: string; schema: z.ZodType<Contents> },
  build: (
    contents: Contents,
    typedAt: (path: KeyPath) => unknown,
    located: (mistake: Mistake) => EsperantoError,
  ) => Result,
): Result {
  const lineCounter = new LineCounter();
  const errorAt = (offset: number, message: string): EsperantoError => {
    const line = Math.max(1, lineCounter.linePos(offset).line);
    return new EsperantoError('invalid_argument', `${file}:${line}: ${message}`.replace(/\p{Cc}+/gu, ' '));
  };
  const plain = withPlainLayout(text);
  const document = parseDocument(plain, {
    lineCounter,
    schema: 'failsafe',
    merge: true,
    prettyErrors: false,
    logLevel: 'error',
  });
  // Errors quote the text, and would put the key of a file given to the wrong flag in a log.
  const holdsKey = plain.includes(PRIVATE_KEY);
  if (holdsKey && outsideCredentials(plain, document).includes(PRIVATE_KEY))
    throw errorAt(0, `This file holds a private key. Give a ${noun} in YAML.`);
  if (/^\s*```/.test(plain)) throw errorAt(0, 'This file starts with a Markdown fence. Remove the lines with "```".');
  const [syntax] = document.errors;
  if (holdsKey && syntax !== undefined)
    throw errorAt(syntax.pos[0], 'This is not valid YAML. Check the indentation, brackets and quotes.');
  const stray = strayAliasIn(document);
  // An unquoted "*" as a key also breaks the syntax of what follows it.
  if (syntax !== undefined && syntax.pos[0] <= (stray?.range?.[0] ?? Infinity))
    throw errorAt(syntax.pos[0], adviceOn(syntax, noun));
  if (stray !== undefined) {
    throw errorAt(stray.range?.[0] ?? 0, `${quote(`*${stray.source}`)} names no anchor. ${QUOTE_STARS}`);
  }
  const tagged = taggedIn(document);
  if (tagged !== undefined) throw errorAt(tagged, QUOTE_BANGS);
  let typed: unknown;
  const typedAt = (path: KeyPath): unknown =>
    path.reduce(
      // A list of one may be written without its brackets.
      (value, key) => (typeof key === 'number' && !Array.isArray(value) ? value : Reflect.get(Object(value), key)),
      (typed ??= contentsOf(parseDocument(plain, { merge: true, logLevel: 'silent' }))),
    );
  const located = ({ path, message }: Mistake): EsperantoError =>
    errorAt(offsetOf(document, path), `${nameOf(path) || `The ${noun}`} ${message}`);
  try {
    return build(validate(contentsOf(document), schema), typedAt, located);
  } catch (thrown) {
    throw thrown instanceof Mistake ? located(thrown) : thrown;
  }
}

/** Text copied from a web page is laid out with no-break spaces. Those inside a value belong to it. */
function withPlainLayout(text: string): string {
  const spaced = text.replaceAll('\u00a0', ' ');
  if (spaced === text) return text;
  let [plain, done] = ['', 0];
  visit(parseDocument(spaced, { schema: 'failsafe', logLevel: 'silent' }), {
    Scalar(_, { range }) {
      const [start, end] = range ?? [done, done];
      plain += spaced.slice(done, start) + text.slice(start, end);
      done = end;
    },
  });
  return plain + spaced.slice(done);
}

/** The text without the values of its `credentials` keys, which may be the text of a credentials file. */
function outsideCredentials(text: string, document: Document): string {
  let [rest, from] = ['', 0];
  visit(document, {
    Pair(_, { key, value }) {
      if (!isScalar(key) || key.value !== 'credentials' || !isScalar(value) || !value.range) return;
      rest += text.slice(from, value.range[0]);
      from = value.range[1];
    },
  });
  return rest + text.slice(from);
}

function adviceOn({ code, message }: YAMLError, noun: string): string {
  if (code === 'TAB_AS_INDENT') return 'A tab is used to indent. Use spaces.';
  if (code === 'DUPLICATE_KEY') return 'This key is given twice. Keep one.';
  if (code === 'MULTIPLE_DOCS') return `A second YAML document starts here. Keep one ${noun} in a file.`;
  const remedy = code === 'BAD_ALIAS' ? QUOTE_STARS : 'Check the indentation, brackets and quotes.';
  return `This is not valid YAML: ${message}. ${remedy}`;
}

/** The first unquoted pattern like `*.open`, which YAML takes for an alias. */
function strayAliasIn(document: Document): Alias | undefined {
  const anchors = new Set<string | undefined>();
  let stray: Alias | undefined;
  visit(document, {
    Node(_, node) {
      if (!isAlias(node)) anchors.add(node.anchor);
      else if (!anchors.has(node.source) && /[.@/:*]/.test(node.source)) stray ??= node;
    },
  });
  return stray;
}

/** Where an unquoted filter starts with "!". YAML reads `! open` as `open`, and `!open && n > 1` as `n > 1`. */
function taggedIn(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Scalar(_, { tag, range }) {
      if (tag?.startsWith('!') === true) offset ??= range?.[0] ?? 0;
    },
  });
  return offset;
}

function contentsOf(document: Document): unknown {
  try {
    return document.toJS();
  } catch (thrown) {
    throw new Mistake([], `cannot be read: ${messageOf(thrown)}. ${QUOTE_STARS}`);
  }
}

function validate<Contents>(contents: unknown, schema: z.ZodType<Contents>): Contents {
  const { data, error } = schema.safeParse(contents);
  if (error === undefined) return data;
  // A misspelt key also makes the right one missing, and is the better thing to hear about.
  const unknown = error.issues.find((issue) => issue.code === 'unrecognized_keys');
  if (unknown !== undefined) throw new Mistake([...unknown.path, ...unknown.keys.slice(0, 1)], unknown.message);
  const [first] = error.issues;
  throw new Mistake(first?.path ?? [], first?.message ?? 'is not valid.');
}

function nameOf(path: KeyPath): string {
  const parts = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    return /^[\w-]{1,40}$/.test(String(key)) ? `.${String(key)}` : `.${quote(String(key))}`;
  });
  return parts.join('').slice(1);
}

/** Where the key is written, or else the nearest thing that should hold it. */
function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    // A list of one may be written without its brackets.
    if (typeof key === 'number' && !isSeq(node)) continue;
    const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
    const marker = isSeq(node) ? node.get(key, true) : pair?.key;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair === undefined ? marker : pair.value;
  }
  return offset;
}
