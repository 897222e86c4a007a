export const emitMessages = {
  'export-collision': (name: string, file: string, other: string) =>
    `This and the declaration at ${other} would both be exported as '${name}' from '${file}'. Rename one of them.`,
  'renamed-file': (wanted: string, given: string, reason: string) =>
    `This goes to '${given}' and not to '${wanted}', ${reason}. Import it from there, or rename it.`,
};

export const EMIT_WARNINGS: readonly (keyof typeof emitMessages)[] = ['renamed-file'];
