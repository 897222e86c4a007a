// What publishers and compiled XPaths agree on. Events and filters are stored, so a change needs a new `TREE` name.
import { NAME_PART, NAME_START } from '../../shared/match/language/lexer.js';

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
