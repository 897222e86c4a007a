import { expect, test } from 'vitest';
import { Matcher } from '../../shared/match/index.js';
import { excludes } from '../../shared/match/language/exclusion.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { concerns, wantedOf } from '../../shared/match/language/interest.js';

const order = {
  qty: 9,
  tags: ['new', 'urgent'],
  items: [
    { sku: 'a', qty: 1, parts: [{ n: 1 }] },
    { sku: 'b', qty: 5 },
  ],
};

function matches(text: string, attributes: Record<string, unknown>): boolean {
  const matcher = new Matcher();
  matcher.add(1, text);
  return matcher.match(attributes).length === 1;
}

test.each([
  ['some(items, sku == "b" && qty > 2)', true],
  ['some(items, sku == "a" && qty > 2)', false],
  ['some(items, qty == 9)', false],
  ['some(items, some(parts, n == 1) && sku == "a")', true],
  ['some(tags, it == "urgent")', true],
  ['!some(items, colour == "red")', true],
  ['!some(missing, true) && !some(qty, true)', true],
])('%s is %s of an order', (text, expected) => expect(matches(text, order)).toBe(expected));

test("quench and link filters do not take an item's field for an attribute", () => {
  const filter = parseFilter('some(items, qty == 5)');
  expect(wantedOf(filter, 'qty').any).toBe(true);
  expect([concerns(filter, ['items']), concerns(filter, ['qty'])]).toEqual([true, false]);
  expect(excludes([parseFilter('qty == 9')], filter)).toBe(false);
  expect(excludes([parseFilter('!exists(qty)')], filter)).toBe(false);
});

test('past its allowance of items, some is neither true nor false, and starts afresh at the next event', () => {
  const rows = (count: number) => ({ rows: [{ cells: Array(count - 1).fill(0) }, { cells: [1] }] });
  const text = 'some(rows, some(cells, it == 1))';
  const filter = parseFilter(text);
  expect([filter.test(rows(50_001)), filter.test(rows(50_000))]).toEqual([false, true]);
  expect(matches(`!${text}`, rows(50_001))).toBe(false);
});

test('a malformed or oversized some is refused', () => {
  expect(() => parseFilter('some(items)')).toThrow('column 6: some takes the name of a sequence and a condition');
  expect(() => parseFilter('some(a, about(n, 1, 2))')).toThrow('cannot hold about()');
  expect(() => parseFilter(Array(400).fill('some(a, n > 1)').join(' || '))).toThrow('more than 1024 terms');
});
