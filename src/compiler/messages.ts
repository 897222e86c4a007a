/** Everything the compiler can say. A key is the diagnostic's code, which tools may rely on; the wording may change. */
export const messages = {
  'unreadable-file': (reason: string) => `Cannot read this file: ${reason}.`,
  'too-many-errors': (limit: number) => `Stopped after ${limit} errors. Fix those and compile again.`,
  'empty-file': () => 'This file declares nothing, so it generates nothing.',

  'invalid-character': (character: string) =>
    `The character ${character} can stand only in a comment. Names are made of ASCII letters, digits and '_'.`,
  'unterminated-comment': () => "This comment never ends. Close it with '*/'.",
  expected: (wanted: string, found: string) => `Expected ${wanted}, but found ${found}.`,
  'too-deep': (limit: number) => `This is nested more than ${limit} levels deep. Flatten it.`,
  unsupported: (feature: string, remedy?: string) =>
    `This compiler does not support OMG IDL's ${feature}.${remedy ? ` ${remedy}.` : ''}`,

  'reserved-name': (name: string, reason: string) => `'${name}' cannot be used here: ${reason}. Rename it.`,
  'duplicate-name': (name: string, first: string) => `'${name}' is already declared at ${first}. Rename one of them.`,
  'unknown-name': (name: string) => `'${name}' is not declared. Check its spelling, or pass the file that declares it.`,
  'used-before-declared': (name: string, place: string) =>
    `'${name}' is used before its declaration at ${place}. Move the declaration up, or pass its file first.`,
  'wrong-kind': (name: string, actual: string, wanted: string) =>
    `'${name}' is ${actual}, but ${wanted} is needed here.`,
  'duplicate-raises': (name: string) => `'${name}' is already in this list. Remove the repeat.`,
  'no-reply': (kind: string, fault: string, twoWayKind: string) =>
    `A ${kind} method gets no reply, so it cannot ${fault}. Remove that, or make the method ${twoWayKind}.`,

  'export-collision': (name: string, file: string, other: string) =>
    `This and the declaration at ${other} would both be exported as '${name}' from '${file}'. Rename one of them.`,
  'file-collision': (file: string, other: string) =>
    `The output files '${file}' and '${other}' differ only in case, which many file systems ignore. ` +
    'Rename a module or the source file.',
};

export type MessageCode = keyof typeof messages;
export type MessageArguments = { [Code in MessageCode]: Parameters<(typeof messages)[Code]> };

/** Codes that do not stop the output from being generated. */
export const WARNINGS: ReadonlySet<MessageCode> = new Set(['empty-file']);
