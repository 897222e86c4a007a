// The call that every system under test carries: `reqres long foo(in string op)`.

export const ARGUMENT_BYTES = 64;
const DIGITS = 9;
const LOWEST = 10 ** (DIGITS - 1);
const DISTINCT = 9 * LOWEST;

/** The server's side. Its answer depends on the argument, so a mixed-up or cut-short call shows. */
export function foo(op) {
  return Number(op.slice(-DIGITS)) + op.length;
}

/** The client's side: makes each call with a new argument, and throws if the answer is wrong. */
export function checkedCaller(call, bytes = ARGUMENT_BYTES) {
  const padding = 'x'.repeat(bytes - DIGITS);
  let calls = 0;
  return async () => {
    const number = LOWEST + (calls++ % DISTINCT);
    const answer = await call(padding + number);
    if (answer !== number + bytes) throw new Error(`Call ${number} got the wrong answer, ${answer}.`);
  };
}
