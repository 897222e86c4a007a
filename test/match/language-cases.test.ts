import { expect, test } from 'vitest';
import { parseFilter } from '../../shared/match/language/filter.js';
import { cases } from './language-cases.js';

test.each(cases.filter((one) => one.expect !== 'error'))('$expr is $expect ($basis)', (one) => {
  expect(parseFilter(one.expr).test(one.attributes)).toBe(one.expect);
});

test.each(cases.filter((one) => one.expect === 'error'))('$expr is refused ($basis)', ({ expr }) => {
  expect(() => parseFilter(expr)).toThrow(/^Bad filter at column \d+: .+\. .+[.?…]$/);
});
