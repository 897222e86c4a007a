/** What the preprocessor can say. */
export const preprocessMessages = {
  'include-not-found': (name: string, folder?: string) =>
    `Cannot find '${name}'. ${folder ? `Add -I ${folder}, where it is` : 'Check its spelling, or add its folder with -I'}.`,
  'no-include-folder': () => 'There is no such folder to look for includes in. Check the path given with -I.',
  'orb-not-found': (name: string) =>
    `Cannot find '${name}', so it is left out. CORBA::TypeCode is built in; for the rest of CORBA, add its folder with -I.`,
  'include-cycle': (chain: string) =>
    `These files include each other without end: ${chain}. Remove one #include, or add '#pragma once'.`,
  'too-much-input': (limit: string) => `With this the input passes ${limit}. Compile fewer files at once.`,
  'unknown-directive': (name: string) => `'#${name}' is not a directive. Check its spelling; comments start with '//'.`,
  'unmatched-conditional': (directive: string, fault: string) => `This #${directive} ${fault}.`,
  'invalid-condition': (reason: string) => `This condition has no value: ${reason}.`,
  'error-directive': (text: string) => `#error ${text}`.trim(),
  'warning-directive': (text: string) => `#warning ${text}`.trim(),
  'macro-redefined': (name: string, first: string) =>
    `This replaces the definition of '${name}' at ${first}. Put '#undef ${name}' first, or guard it with #ifndef.`,
  'macro-misused': (name: string, fault: string) => `The macro '${name}' ${fault}.`,
  'runaway-macro': (name: string, excess: string) => `The macro '${name}' ${excess}. Simplify it.`,
};

export const PREPROCESS_WARNINGS: readonly (keyof typeof preprocessMessages)[] = [
  'no-include-folder',
  'orb-not-found',
  'warning-directive',
  'macro-redefined',
];
