/** What the lexer and the parser can say. */
export const parseMessages = {
  'invalid-character': (character: string) =>
    `The character ${character} can stand only in a comment. Names are made of ASCII letters, digits and '_'.`,
  'unterminated-comment': () => "This comment never ends. Close it with '*/'.",
  expected: (wanted: string, found: string) => `Expected ${wanted}, but found ${found}.`,
  'too-deep': (limit: number) => `This is nested more than ${limit} levels deep. Flatten it.`,
  unsupported: (feature: string, remedy?: string) =>
    `This compiler does not support OMG IDL's ${feature}.${remedy ? ` ${remedy}.` : ''}`,
};
