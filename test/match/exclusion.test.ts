import { expect, test } from 'vitest';
import { typed } from '../../device/index.js';
import { excludes } from '../../shared/match/language/exclusion.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';

test.each([
  ['level > 2', 'level <= 2 && unit == "a"', true],
  ['kind != "secret"', 'kind == "secret"', true],
  ['!exists(salary)', 'salary > 5 || begins-with(salary, "x")', true],
  ['begins-with(unit, "public-")', 'equals(unit, "vault", "safe")', true],
  ['a == 1 && b == 2', 'a == 2 || b == 1', true],
  ['level > 2', 'level < 2 || unit == "a"', false],
  ['!exists(a)', '!exists(a) && b == 1', false],
  ['int32(a)', 'a == 1.0', false],
  ['a / 2 == 0', 'a == 1.0', false],
  ['!(a < 5)', '!(a > 1)', false],
])('under %s, %s is excluded: %s', (link, subscription, expected) => {
  expect(excludes([parseFilter(link)], parseFilter(subscription))).toBe(expected);
});

test('no event satisfies two filters that are said to exclude each other', () => {
  const random = seededRandom(1, 'exclusion');
  const pick = (items) => items[Math.floor(random.fraction() * items.length)];
  const atoms = ['_ == 1', '_ != 1', '_ > 1', '_ <= 1', '_ < 0', 'equals(_, 0, 2L, "x")', '_ == "x"', '_ != "x"'];
  atoms.push('exists(_)', 'require(_)', 'int32(_)', 'nan(_)', '_ / 2 == 0', 'contains(_, "x")', '_ == true', 'a == b');
  atoms.push('_ == 9007199254740993L', '_ != 9007199254740992L', '1.0 / _ < 0');
  const text = (depth: number) => {
    const operator = depth === 0 ? '' : pick(['', '&&', '&&', '||', '^^', '!']);
    if (operator === '') return pick(atoms).replace('_', pick(['a', 'a', 'b']));
    return operator === '!' ? `!(${text(depth - 1)})` : `(${text(depth - 1)}) ${operator} (${text(depth - 1)})`;
  };
  const values = [undefined, -1, -0, 0, 1, 2, 1n, typed('long', 1), NaN, 2 ** 53, 2n ** 53n + 1n, 'x', 'y', true, {}];
  const events = values.flatMap((a) => values.map((b) => ({ a, b })));
  let proofs = 0;
  for (let round = 0; round < 1_500; round++) {
    const [link, subscription] = [parseFilter(text(2)), parseFilter(text(2))];
    if (!excludes([link], subscription)) continue;
    proofs++;
    const both = events.find((event) => link.test(event) && subscription.test(event));
    expect(both, `${link.text} with ${subscription.text}`).toBeUndefined();
  }
  expect(proofs).toBeGreaterThan(150);
});
