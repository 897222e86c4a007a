/** What the checker can say. */
export const checkMessages = {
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
};

export const CHECK_WARNINGS: readonly (keyof typeof checkMessages)[] = [];
