import fc from 'fast-check';
import { expect, test } from 'vitest';
import { filter, parseFilter } from '../../shared/match/language/filter.js';

test('a glob with only stars matches what its regular expression matches', () => {
  const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
  const agree = (glob: string, s: string) => {
    const expected = new RegExp(`^${glob.replaceAll('*', '.*')}$`, 'su').test(s);
    expect(parseFilter(filter`wildcard(s, ${glob})`).test({ s })).toBe(expected);
  };
  fc.assert(fc.property(textOf('a', 'b', '😀', '*', '*'), textOf('a', 'a', 'b', '😀', '\n'), agree), {
    seed: 1,
    numRuns: 3_000,
  });
});
