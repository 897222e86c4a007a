/** What the checker can say. */
export const checkMessages = {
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
};

export const CHECK_WARNINGS: readonly (keyof typeof checkMessages)[] = [
  'renamed-field',
  'duplicate-value',
  'misplaced-annotation',
  'misspelt-annotation',
  'cannot-cross',
  'context-ignored',
];
