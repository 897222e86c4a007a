import { CHECK_WARNINGS, checkMessages } from './check/messages.js';
import { EMIT_WARNINGS, emitMessages } from './emit/messages.js';
import { parseMessages } from './parse/messages.js';

/** Everything the compiler can say. A key is the diagnostic's code, which tools may rely on; the wording may change. */
export const messages = {
  'unreadable-file': (reason: string) => `Cannot read this file: ${reason}.`,
  'too-many-errors': (limit: number) => `Stopped after ${limit} errors. Fix those and compile again.`,
  'empty-file': () => 'This file declares nothing, so it generates nothing.',
  ...parseMessages,
  ...checkMessages,
  ...emitMessages,
};

export type MessageCode = keyof typeof messages;
export type MessageArguments = { [Code in MessageCode]: Parameters<(typeof messages)[Code]> };

/** Codes that do not stop the output from being generated. */
export const WARNINGS: ReadonlySet<MessageCode> = new Set(['empty-file', ...CHECK_WARNINGS, ...EMIT_WARNINGS]);
