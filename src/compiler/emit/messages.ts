/** What laying out the output can say. */
export const emitMessages = {
  'export-collision': (name: string, file: string, other: string) =>
    `This and the declaration at ${other} would both be exported as '${name}' from '${file}'. Rename one of them.`,
  'file-collision': (file: string, other: string) =>
    `The output files '${file}' and '${other}' differ only in case, which many file systems ignore. ` +
    'Rename a module or the source file.',
};

export const EMIT_WARNINGS: readonly (keyof typeof emitMessages)[] = [];
