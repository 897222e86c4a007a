/** What the parser can say. */
export const parseMessages = {
  'invalid-character': (character: string) =>
    `The character ${character} can stand only in a comment or a string. ` +
    "Names are made of ASCII letters, digits and '_'.",
  'unterminated-comment': () => "This comment never ends. Close it with '*/'.",
  'unterminated-literal': (quote: string) => `This text does not end on its line. Close it with ${quote}.`,
  'invalid-literal': (reason: string) => `This literal cannot be read: ${reason}.`,
  'unknown-escape': (escape: string) =>
    `'${escape}' is not an escape, so its backslash is dropped. Write '\\\\' for a backslash.`,
  expected: (wanted: string, found: string) => `Expected ${wanted}, but found ${found}.`,
  'not-idl': (habit: string, remedy: string) => `IDL has no ${habit}. Write ${remedy}.`,
  'too-deep': (limit: number) => `This is nested more than ${limit} levels deep. Flatten it.`,
  'too-long': (limit: number) => `This expression has more than ${limit} operators. Split it.`,
  unsupported: (feature: string, remedy?: string) =>
    `This compiler does not support OMG IDL's ${feature}.${remedy ? ` ${remedy}.` : ''}`,
  skipped: (what: string, remedy: string) => `This ${what} is skipped, and generates nothing. ${remedy}.`,
};

export const PARSE_WARNINGS: readonly (keyof typeof parseMessages)[] = ['unknown-escape', 'skipped'];
