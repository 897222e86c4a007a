export const numbers = (from: number, count: number) => Array.from({ length: count }, (_, index) => from + index);

/** Writes 1, 2, 3, 7, 8 as `1-3 7-8`, so that a failure shows what went missing, repeated or astray in one line. */
export function runsOf(values: number[]) {
  const runs: { first: number; last: number }[] = [];
  for (const value of values) {
    const run = runs.at(-1);
    if (run?.last === value - 1) run.last = value;
    else runs.push({ first: value, last: value });
  }
  return runs.map(({ first, last }) => `${first}-${last}`).join(' ');
}
