import { invalid } from '../../shared/base/errors.js';
import { NAME_PART, NAME_START } from '../../shared/match/language/lexer.js';
import { MAX_QUANTIFIED_ITEMS } from '../../shared/match/language/syntax.js';

export const MAX_DOCUMENT_BYTES = 2 * 1024 * 1024;
/** Each level takes two of the hundred that a tuple has. */
const MAX_DOCUMENT_DEPTH = 40;
/** Elements, attributes and runs of text. No more than `some` looks at, so an XPath is never cut short. */
const MAX_NODES = MAX_QUANTIFIED_ITEMS;
/** Each gives up to five of an event's 10,000 attributes. */
export const MAX_PATHS = 1900;
/** Characters in a path, which is repeated for each value found at it. */
export const MAX_PATH_LENGTH = 1024;
/** Characters of names and text in the flattened form, where a text counts again for each element around it. */
const MAX_FLATTENED_LENGTH = 12 * 1024 * 1024;

export const MAX_XPATH_LENGTH = 8192;
/** Predicates, parentheses and calls inside one another. */
export const MAX_XPATH_DEPTH = 32;

// What publishers and compiled XPaths agree on. Events and filters are stored, so a change needs a new `TREE` name.

export const FORMAT = 'document:format';
export const SOURCE = 'document:source';
/** The top nodes, as a sequence. */
export const TREE = 'document:tree1';
/** A struct with a field for each value at each path, since the index knows presence and not membership. */
export const VALUES = 'document:values1';

const KEY_LENGTH = 48;
const XPATH_NUMBER = /^[ \t\r\n]*-?(?:\d+(?:\.\d*)?|\.\d+)[ \t\r\n]*$/;
const NEEDS_BACKSLASH = new RegExp(`^[^${NAME_START}]|[^${NAME_PART}]`, 'gu');

/** XPath's `number()`: no plus sign, exponent, hex or infinity, and an empty text is NaN. */
export function numberOf(text: string): number {
  return XPATH_NUMBER.test(text) ? Number(text) : NaN;
}

/** The flattened name of a child. `:` and `=` start suffixes, and a leading `$` is reserved. */
export function pathTo(parent: string | undefined, name: string): string {
  const part = name.replace(/^\$|[%:=]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
  return parent === undefined ? part : `${parent}.${part}`;
}

/** The field of `VALUES` for a value. Equal values share one, and so may others: the tree has the last word. */
export function valueKey(path: string, value: string | number): string {
  const number = typeof value === 'number' ? value : numberOf(value);
  return `${path}=${Number.isNaN(number) ? wellFormed(String(value).slice(0, KEY_LENGTH)) : number}`;
}

/** A tuple cannot carry half of a surrogate pair. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, '\ufffd');
}

/** An attribute's name as a filter writes it. */
export function inFilter(name: string): string {
  return name.replace(NEEDS_BACKSLASH, '\\$&');
}

// The one shape that XML and JSON are both read into.

/** An element or an attribute. */
export interface DocumentNode {
  /** Without a prefix. */
  readonly name: string;
  readonly uri?: string | undefined;
  /** XPath's string-value: all the text inside it. */
  readonly text: string;
  readonly number: number;
  /** For hand-written filters. Only a node without children has one. */
  readonly value: string | number | bigint | boolean | undefined;
  readonly attributes: readonly DocumentNode[];
  readonly children: readonly DocumentNode[];
  /** Its own runs of text. */
  readonly texts: readonly string[];
}

/** Stops the reading of one document as soon as it passes a limit. */
export class DocumentBudget {
  #nodes = 0;
  #length = 0;

  constructor(readonly file: string) {}

  enter(depth: number): void {
    if (depth > MAX_DOCUMENT_DEPTH) this.refuse(`is nested more than ${MAX_DOCUMENT_DEPTH} deep`);
  }

  /** Counts a node, and the characters that it adds. */
  addNode(length: number): void {
    if (++this.#nodes > MAX_NODES) this.refuse(`has more than ${MAX_NODES} elements, attributes and texts`);
    this.addText(length);
  }

  addText(length: number): void {
    if ((this.#length += length) > MAX_FLATTENED_LENGTH)
      this.refuse(`has more than ${MAX_FLATTENED_LENGTH} characters once flattened`);
  }

  refuse(problem: string): never {
    throw invalid(`${this.file} ${problem}. Publish its parts as separate documents.`);
  }
}
