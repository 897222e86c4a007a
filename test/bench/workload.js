// The call that every system under test carries: `reqres long foo(in string op)`.

export const ARGUMENT_BYTES = 64;
const DIGITS = 9;
const LOWEST = 10 ** (DIGITS - 1);
const DISTINCT = 9 * LOWEST;

const numberAt = (position) => LOWEST + (position % DISTINCT);

/** The server's side. Its answer depends on the argument, so a mixed-up or cut-short call shows. */
export function foo(op) {
  return Number(op.slice(-DIGITS)) + op.length;
}

/** A function from a call's position to its argument. */
export function argumentsOf(bytes) {
  const padding = 'x'.repeat(bytes - DIGITS);
  return (position) => padding + numberAt(position);
}

/** The client's side: makes each call with a new argument, and throws if the answer is wrong. */
export function checkedCaller(call, bytes = ARGUMENT_BYTES) {
  const argumentAt = argumentsOf(bytes);
  let calls = 0;
  return async () => {
    const position = calls++;
    const answer = await call(argumentAt(position));
    if (answer !== numberAt(position) + bytes) throw new Error(`Call ${position} got the wrong answer, ${answer}.`);
  };
}

/** The reader's side of one-way calls: throws unless each is the next that was sent. Returns how many have come. */
export function checkedReader() {
  const argumentAt = argumentsOf(ARGUMENT_BYTES);
  let received = 0;
  return (op) => {
    if (op !== argumentAt(received)) throw new Error(`Message ${received} was due, and ${op} came.`);
    return ++received;
  };
}
