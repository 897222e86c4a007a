import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterEach, expect, test, vi } from 'vitest';
import { Matcher, filter, typed } from '../../shared/match/index.js';
import { Node } from '../../shared/match/tree/node.js';

afterEach(() => vi.restoreAllMocks());

function matcherOf(count: number, filterFor: (id: number) => string) {
  const matcher = new Matcher();
  for (let id = 0; id < count; id++) matcher.add(id, filterFor(id));
  return matcher;
}

test('an id matches until it is replaced or removed', () => {
  const matcher = new Matcher();
  matcher.add(7, 'temp > -5');
  matcher.add('7', filter`room == ${'the "cold" one'}`);
  expect(matcher.match({ temp: typed('long', -2) })).toEqual([7]);
  expect(matcher.match({ room: 'the "cold" one' })).toEqual(['7']);

  matcher.add(7, 'temp > 0');
  expect([matcher.size, matcher.match({ temp: -2 }), matcher.match({ temp: 2 })]).toEqual([2, [], [7]]);
  expect([matcher.remove(7), matcher.remove(7), matcher.size]).toEqual([true, false, 1]);
  expect(matcher.match({ temp: 2 })).toEqual([]);
});

test('a bad filter is refused with its column, and the old one stays in force', () => {
  const matcher = matcherOf(1, () => 'temp > 0');
  expect(() => matcher.add(0, 'temp > > 1')).toThrow(
    expect.objectContaining({ code: 'invalid_argument', message: expect.stringContaining('column 8') }),
  );
  expect(matcher.match({ temp: 1 })).toEqual([0]);
});

test.each([null, undefined, 'temp', [1]])('matching %j is refused', (attributes) => {
  expect(() => new Matcher().match(attributes as never)).toThrow(expect.objectContaining({ code: 'invalid_argument' }));
});

test('a filter that can never be true is still held, and `true` matches an empty event', () => {
  const matcher = matcherOf(2, (id) => ['n > 2 && n < 1', 'true'][id]);
  expect([matcher.match({}), matcher.size, matcher.remove(0)]).toEqual([[1], 2, true]);
});

test('products of alternatives and chains of ^^ are not multiplied out', () => {
  const terms = Array.from({ length: 61 }, (_, n) => `(a${n} == 1 || b${n} == 1)`);
  const matcher = matcherOf(2, (id) => terms.join([' && ', ' ^^ '][id]));
  const event = Object.fromEntries(terms.flatMap((_, n) => Object.entries({ [`a${n}`]: 0, [`b${n}`]: 1 })));
  expect(matcher.match(event).sort()).toEqual([0, 1]);
  expect(matcher.match({ ...event, b60: 0 })).toEqual([]);
});

test('a long list keeps the conditions around it, however deep it lies', () => {
  const list = `equals(n, ${Array.from({ length: 500 }, (_, n) => n)})`;
  const matcher = matcherOf(1, () => `a > 0 && (z > 0 || b > 0 && (z > 1 || c > 0 && ${list}))`);
  const event = { a: 1, b: 1, c: 1, n: 499 };
  const changes = [{}, { a: 0 }, { b: 0 }, { c: 0 }, { n: 500 }];
  expect(changes.map((change) => matcher.match({ ...event, ...change }).length)).toEqual([1, 0, 0, 0, 0]);
});

test('a prefix longer than the index keeps is still compared in full', () => {
  const stem = 'x'.repeat(300);
  const matcher = matcherOf(2, (id) => `${['', '!'][id]}begins-with(s, "${stem}a")`);
  expect([matcher.match({ s: `${stem}ab` }), matcher.match({ s: `${stem}b` })]).toEqual([[0], [1]]);
});

test('ids of every kind are found again while their number grows and shrinks', () => {
  const ids = Array.from({ length: 12_000 }, (_, n) => [n, `id-${n}`, n + 0.5, BigInt(n), { n }][n % 5]);
  const matcher = new Matcher<unknown>();
  ids.forEach((id, n) => matcher.add(id, `n == ${n}`));
  expect(ids.filter((id, n) => matcher.match({ n })[0] !== id || !matcher.remove(id))).toEqual([]);
  expect(matcher.size).toBe(0);
});

test.each<[string, (id: number) => string, Record<string, unknown>, number]>([
  ['equality', (id) => `site == "hq" && user == "u${id}"`, { site: 'hq', user: 'u77' }, 1],
  ['sets', (id) => `equals(n, ${id}, ${id + 1})`, { n: 77 }, 2],
  ['rising thresholds', (id) => `t > ${1.7e12 + id * 1000}`, { t: 1.7e12 + 2500 }, 3],
  ['falling thresholds', (id) => `!(t >= ${-id})`, { t: -2.5 }, 3],
  ['nested ranges', (id) => `x >= ${-id} && x <= ${id}`, { x: 4997 }, 3],
  ['squares', (id) => `x > ${id % 70} && x < ${(id % 70) + 2} && y > ${id} && y < ${id + 9}`, { x: 8, y: 80 }, 1],
  ['prefixes', (id) => `begins-with(path, "site/building/floor/${id}/")`, { path: 'site/building/floor/77/a' }, 1],
  ['globs', (id) => `wildcard(host, "*.rack${id}.example")`, { host: 'a.rack77.example' }, 1],
  ['a name each', (id) => `levels.tank${id} > 1`, { levels: { tank77: 2 } }, 1],
  ['an excluded value', (id) => `status != "ok" && user != "u${id}"`, { status: 'ok', user: 'a' }, 0],
  ['exclusions from a missing name', (id) => `n != ${id}`, { m: 1 }, 0],
  ['one filter many times', () => 'n > 1 && s == "a"', { n: 1, s: 'a' }, 0],
])('of 5,000 filters on %s, an event is tried against few', (_, filterFor, event, matches) => {
  const matcher = matcherOf(5000, filterFor);
  const scan = vi.spyOn(Node.prototype, 'scan');
  expect(matcher.match(event)).toHaveLength(matches);
  const nodes = scan.mock.contexts as Node<unknown>[];
  expect(nodes.reduce((rows, node) => rows + 1 + node.rowCount, 0)).toBeLessThan(500);
});

test('removing filters gives their memory back, strings and names included', () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const usedBytes = () => (collect(), process.memoryUsage().heapUsed);
  const matcher = matcherOf(1, () => 'stays == 1');
  const empty = usedBytes();
  for (let id = 1; id <= 20_000; id++) matcher.add(id, `user == "u${id}" && t > ${id} || own.n${id} == 1`);
  const full = usedBytes();
  for (let id = 1; id <= 20_000; id++) matcher.remove(id);
  expect(usedBytes() - empty).toBeLessThan((full - empty) / 10);
  expect(matcher.match({ stays: 1 })).toEqual([0]);
});
