/** Everything the compiler can say. A key is the diagnostic's code, which tools may rely on; the wording may change. */
export const messages = {
  'unreadable-file': (reason: string) => `Cannot read this file: ${reason}.`,
  'not-utf-8': () => 'This file is not UTF-8 text. Save it as UTF-8.',
  'too-many-errors': (limit: number) => `Stopped after ${limit} errors. Fix those and compile again.`,
  'too-many-warnings': (limit: number) => `Only the first ${limit} warnings are shown.`,
  'empty-file': () => 'This file declares nothing, so it generates nothing.',

  // The preprocessor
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

  // The parser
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

  // The checker
  'reserved-name': (name: string, reason: string) => `'${name}' cannot be used here: ${reason}. Rename it.`,
  'renamed-field': (name: string, instead: string) =>
    `A JavaScript Error has its own '${name}', which this field cannot replace, so the field is called '${instead}'.`,
  'duplicate-name': (name: string, first: string) => `'${name}' is already declared at ${first}. Rename one of them.`,
  'unknown-name': (name: string, suggestion?: string) =>
    `'${name}' is not declared. ` +
    (suggestion ? `Did you mean '${suggestion}'?` : 'Check its spelling, or include the file that declares it.'),
  'ambiguous-name': (name: string, one: string, other: string) =>
    `'${name}' is inherited twice, from ${one} and from ${other}. Say which, as in 'Base::${name}'.`,
  'used-before-declared': (name: string, place: string) =>
    `'${name}' is used before its declaration at ${place}. Move the declaration up, or pass its file first.`,
  'wrong-kind': (name: string, actual: string, wanted: string) =>
    `'${name}' is ${actual}, but ${wanted} is needed here.`,
  'duplicate-raises': (name: string) => `'${name}' is already in this list. Remove the repeat.`,
  'no-reply': (kind: string, fault: string, twoWayKind: string) =>
    `A ${kind} method gets no reply, so it cannot ${fault}. Remove that, or make the method ${twoWayKind}.`,

  'incomplete-base': (name: string) => `'${name}' is not defined yet, so nothing can inherit from it. Define it first.`,
  'duplicate-base': (name: string) => `'${name}' is already a base here. Remove the repeat.`,
  'inherited-clash': (name: string, one: string, other: string) =>
    `This would inherit two members called '${name}', from ${one} and from ${other}. Rename one of them.`,
  'too-many-bases': (limit: number) => `This inherits from more than ${limit} declarations in all. Flatten it.`,
  'endless-type': (name: string) =>
    `'${name}' contains itself through this field, so no value of it would end. Make it a sequence or @optional.`,
  'fixed-needs-digits': () => "Only a constant can be a bare 'fixed'. Give digits and scale, as in 'fixed<9, 2>'.",

  'wrong-value': (actual: string, wanted: string) => `This is ${actual}, but ${wanted} is needed here.`,
  'out-of-range': (value: string, what: string, range: string) => `${value} does not fit: ${what} takes ${range}.`,
  'bad-operand': (operator: string, actual: string) => `'${operator}' cannot be applied to ${actual}.`,
  'division-by-zero': () => 'This divisor is zero.',
  overflow: () => 'This comes to more than any type can hold.',

  'duplicate-label': (label: string, first: string) => `The label ${label} is already used at ${first}. Remove one.`,
  'duplicate-value': (value: number, other: string) => `The number ${value} is also that of '${other}'.`,
  'bad-annotation': (name: string, fault: string) => `@${name} ${fault}.`,
  'misplaced-annotation': (name: string) =>
    `@${name} has no effect on a method or its return value. Put it on an 'in' or 'out' parameter.`,
  'misspelt-annotation': (name: string, suggestion: string) =>
    `@${name} is unknown, so it has no effect. Did you mean @${suggestion}?`,

  'cannot-cross': (name: string, what: string) =>
    `'${name}' is ${what}, so it cannot cross the wire. It compiles, but a call that uses it fails.`,
  'context-ignored': () => "A call carries no 'context'. Pass what the method needs as parameters.",

  // The emitter
  'export-collision': (name: string, file: string, other: string) =>
    `This and the declaration at ${other} would both be exported as '${name}' from '${file}'. Rename one of them.`,
  'renamed-file': (wanted: string, given: string, reason: string) =>
    `This goes to '${given}' and not to '${wanted}', ${reason}. Import it from there, or rename it.`,
  'proto-number-clash': (name: string, other: string, number: number) =>
    `'${name}' and '${other}' would both have the number ${number} in a .proto file. Give the newer one an unused @id.`,
};

export type MessageCode = keyof typeof messages;
export type MessageArguments = { [Code in MessageCode]: Parameters<(typeof messages)[Code]> };

/** Codes that do not stop the output from being generated. */
export const WARNINGS: ReadonlySet<MessageCode> = new Set([
  'empty-file',
  'no-include-folder',
  'orb-not-found',
  'warning-directive',
  'macro-redefined',
  'unknown-escape',
  'skipped',
  'renamed-field',
  'duplicate-value',
  'misplaced-annotation',
  'misspelt-annotation',
  'cannot-cross',
  'context-ignored',
  'renamed-file',
]);
