import { MAX_QUANTIFIED_ITEMS } from '../../shared/match/language/syntax.js';

export const MAX_DOCUMENT_BYTES = 2 * 1024 * 1024;
/** Each level takes two of the hundred that a tuple has. */
export const MAX_DOCUMENT_DEPTH = 40;
/** Elements, attributes and runs of text. No more than `some` looks at, so an XPath is never cut short. */
export const MAX_NODES = MAX_QUANTIFIED_ITEMS;
/** Each gives up to five of an event's 10,000 attributes. */
export const MAX_PATHS = 1900;
/** Characters in a path, which is repeated for each value found at it. */
export const MAX_PATH_LENGTH = 1024;
/** Characters of names and text in the flattened form, where a text counts again for each element around it. */
export const MAX_FLATTENED_LENGTH = 12 * 1024 * 1024;

export const MAX_XPATH_LENGTH = 8192;
/** Predicates, parentheses and calls inside one another. */
export const MAX_XPATH_DEPTH = 32;
