import type { RE2JS } from 're2js';

type Automaton = ReturnType<RE2JS['re2']>['lazyDFA'];

/** Enough for the patterns that people write, so that any number of those never make one another forget. */
const OWN_BYTES = 8 * 1024;
const SHARED_BYTES = 32 * 2 ** 20;

/** Those that use more than their own share. Weak, so that a closed subscription's pattern can go. */
let borrowers: WeakRef<Automaton>[] = [];
let borrowedBytes = 0;

/**
 * The engine remembers the states that texts have led it through, up to 8 MiB for each pattern. This makes all the
 * patterns of the process share one budget instead. Forgetting states costs only time.
 */
export function testWithinBudget(engine: RE2JS, text: string): boolean {
  const program = engine.re2();
  const before = borrowedBy(program.lazyDFA);
  const fits = engine.test(text);
  const growth = borrowedBy(program.lazyDFA) - before;
  if (growth <= 0) return fits;
  if (before === 0) borrowers.push(new WeakRef(program.lazyDFA));
  borrowedBytes += growth;
  if (borrowedBytes <= SHARED_BYTES) return fits;
  for (const borrower of borrowers) borrower.deref()?.clearCache();
  [borrowers, borrowedBytes] = [[], 0];
  return fits;
}

/** There is no automaton until a text needs one. */
function borrowedBy(automaton: Automaton | null): number {
  return automaton === null ? 0 : Math.max(0, automaton.stateBudget - automaton.memBudget - OWN_BYTES);
}
