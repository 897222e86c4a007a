/** UTF-16 code units in a filter's text. */
export const MAX_FILTER_LENGTH = 65_536;
/** Parentheses, calls and prefix operators inside one another. */
export const MAX_FILTER_DEPTH = 64;
/** Binary arithmetic and bit operators in one filter. A chain of them is a deep tree without any parentheses. */
export const MAX_ARITHMETIC_OPERATORS = 256;
/** UTF-16 code units in one regular expression or glob. */
export const MAX_PATTERN_LENGTH = 1024;
/** The weight of all regular expressions and globs in one filter: see `weightOf` in patterns.ts. */
export const MAX_PATTERN_WEIGHT = 10_000;
/** Names, literals, operators and calls inside all the `some`s of a filter. */
export const MAX_QUANTIFIED_TERMS = 1024;
/** Items of one event that one `some` looks at. */
export const MAX_QUANTIFIED_ITEMS = 50_000;
