import type { Declaration, Doc } from '../model.js';
import { allowsOmissions } from '../omissions.js';

export const ROLES = ['StubC', 'SkelS', 'StubS', 'SkelC'] as const;
export type Role = (typeof ROLES)[number];
/** Marks a type as a sender gives it. No IDL name has a `$`, so this can clash with none. */
export const INPUT = '$Input';
/** Tells a declaration's exports apart. That without a suffix has a value; the others are only types. */
export type Suffix = Role | typeof INPUT | '';

const JAVASCRIPT_WORDS = `arguments await break case catch class const continue debugger default delete do else enum eval
  export extends false finally for function if implements import in instanceof interface let new null package private
  protected public return static super switch this throw true try typeof var void while with yield`;
const TYPESCRIPT_WORDS = `abstract accessor any as asserts async bigint boolean declare from global infer intrinsic is
  keyof namespace never number object of out readonly satisfies string symbol type undefined unique unknown using`;
/** Those that generated code uses, and those that a transpiler to CommonJS does. */
const GLOBALS = 'Infinity Map NaN Promise Record Set Uint8Array Object Symbol globalThis exports module require';

const UNAVAILABLE = new Set(`${JAVASCRIPT_WORDS} ${TYPESCRIPT_WORDS} ${GLOBALS}`.split(/\s+/));

/** `Busy` inside the interface `Door` is `Door_Busy`. */
export function exportName({ owners, name }: Declaration): string {
  return [...owners, name].join('_');
}

export function suffixesOf(declaration: Declaration): readonly Suffix[] {
  if (declaration.kind === 'interface') return ['', ...ROLES];
  return allowsOmissions(declaration) ? ['', INPUT] : [''];
}

/** The names that are bound in one file. No IDL name contains `$`, so those made here never displace a user's. */
export class Bindings {
  readonly #taken = new Set<string>();

  /** `qualifier` is put before a name that is taken, to say whose this one is. */
  bind(wanted: string, qualifier?: readonly string[]): string {
    let name = UNAVAILABLE.has(wanted) ? `${wanted}$` : wanted;
    if (qualifier && this.#taken.has(name)) name = `${qualifier.join('$')}$${wanted}`;
    while (this.#taken.has(name)) name += '$';
    this.#taken.add(name);
    return name;
  }
}

// Lays generated code out roughly as a formatter would.

const LINE_COLUMNS = 120;
/** Leaves room for what stands before an object on its line. */
const INLINE_OBJECT_COLUMNS = 72;

export function indent(text: string): string {
  return text.replace(/^(?=.)/gm, '  ');
}

/** One item a line, each ended by `terminator`. */
export function block(items: readonly string[], terminator: string): string {
  return items.length === 0 ? '{}' : `{\n${indent(items.map((item) => item + terminator).join('\n'))}\n}`;
}

/** On one line if that is short, otherwise as a block. */
export function braces(items: readonly string[], separator: ',' | ';', columns = INLINE_OBJECT_COLUMNS): string {
  const inline = `{ ${items.join(`${separator} `)} }`;
  return items.length > 0 && inline.length <= columns && !inline.includes('\n') ? inline : block(items, separator);
}

/** `head(a, b)tail`, or one item a line if that is too long for a line that is indented once. */
export function list(head: string, items: readonly string[], tail: string): string {
  const inline = head + items.join(', ') + tail;
  const fits = inline.split('\n').every((line) => line.length < LINE_COLUMNS - 2);
  if (fits && !items.some((item) => item.includes('\n'))) return inline;
  return `${head}\n${indent(items.map((item) => `${item},`).join('\n'))}\n${tail}`;
}

export function documented(doc: Doc, code: string): string {
  return doc.length === 0 ? code : `${docComment(doc)}\n${code}`;
}

export function docComment(doc: Doc): string {
  const lines = doc.map(commentText);
  return lines.length === 1
    ? `/** ${lines[0]} */`
    : `/**\n${lines.map((line) => ` * ${line}`.trimEnd()).join('\n')}\n */`;
}

/** Users' text can neither end the comment or the line that holds it, reorder it, nor instruct a tool that reads it. */
export function commentText(text: string): string {
  return text
    .replace(/(?!\t)[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, ' ')
    .replaceAll('*/', '*\\/')
    .replace(/@(?=ts-|jsx|internal)/gi, '@\\')
    .replace(/(?<=source(?:Mapping)?URL)=/g, '\\=');
}

const ESCAPES = new Map([
  ["'", "\\'"],
  ['\\', '\\\\'],
  ['\n', '\\n'],
  ['\r', '\\r'],
  ['\t', '\\t'],
]);

/** A string literal. Unassigned characters stay as they are, because which those are depends on the Node.js version. */
export function quoted(text: string): string {
  const escape = (character: string): string =>
    ESCAPES.get(character) ?? `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return `'${text.replace(/['\\\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]|(?<=source(?:Mapping)?URL)=/gu, escape)}'`;
}
