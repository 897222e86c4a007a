import { CHECK_WARNINGS, checkMessages } from './check/messages.js';
import { EMIT_WARNINGS, emitMessages } from './emit/messages.js';
import { PARSE_WARNINGS, parseMessages } from './parse/messages.js';
import { PREPROCESS_WARNINGS, preprocessMessages } from './preprocess/messages.js';

/** Everything the compiler can say. A key is the diagnostic's code, which tools may rely on; the wording may change. */
export const messages = {
  'unreadable-file': (reason: string) => `Cannot read this file: ${reason}.`,
  'not-utf-8': () => 'This file is not UTF-8 text. Save it as UTF-8.',
  'too-many-errors': (limit: number) => `Stopped after ${limit} errors. Fix those and compile again.`,
  'too-many-warnings': (limit: number) => `Only the first ${limit} warnings are shown.`,
  'empty-file': () => 'This file declares nothing, so it generates nothing.',
  ...preprocessMessages,
  ...parseMessages,
  ...checkMessages,
  ...emitMessages,
};

export type MessageCode = keyof typeof messages;
export type MessageArguments = { [Code in MessageCode]: Parameters<(typeof messages)[Code]> };

/** Codes that do not stop the output from being generated. */
export const WARNINGS: ReadonlySet<MessageCode> = new Set([
  'empty-file',
  ...PREPROCESS_WARNINGS,
  ...PARSE_WARNINGS,
  ...CHECK_WARNINGS,
  ...EMIT_WARNINGS,
]);
