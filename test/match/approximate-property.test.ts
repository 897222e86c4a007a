import { expect, onTestFinished, test, vi } from 'vitest';
import { interval, Matcher } from '../../shared/match/index.js';
import { excludes } from '../../shared/match/language/exclusion.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { wantedOf } from '../../shared/match/language/interest.js';
import { Node } from '../../shared/match/tree/node.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { generator, metres } from './plain-degrees.js';

/** Two ways of working out a great circle round differently. */
const ROUNDING = 1e-7;

test('the index ranks as a plain evaluator does, while filters come and go', () => {
  const make = generator(seededRandom(1, 'rank'));
  const [matcher, all] = [new Matcher<number>(), new Map()];
  const add = (id: number) => {
    const [filter, threshold] = [make.filter(), make.threshold()];
    matcher.add(id, filter.text, { threshold });
    all.delete(id);
    all.set(id, { ...filter, threshold, unindexed: parseFilter(filter.text, threshold) });
  };
  for (let id = 0; id < 900; id++) add(id);
  let partial = 0;
  for (let round = 0; round < 60; round++) {
    add(round * 7);
    expect(matcher.remove(899 - round)).toBe(all.delete(899 - round));
    const event = make.event();
    const expected = [];
    for (const [id, { text, range, threshold, unindexed }] of all) {
      const [[plain], degree] = [range(event), unindexed.degreeOf(event)];
      const agrees =
        Math.abs(degree - plain) < ROUNDING
          ? plain > threshold - ROUNDING || degree < ROUNDING
          : degree === 0 && plain < threshold + (text.includes('near') ? ROUNDING : 0);
      if (!agrees) expect({ text, threshold, event, degree }).toEqual({ text, threshold, event, degree: plain });
      if (degree > 0) expected.push({ id, degree });
    }
    expect(JSON.stringify(matcher.rank(event))).toBe(JSON.stringify(expected.sort((a, b) => b.degree - a.degree)));
    partial += expected.filter(({ degree }) => degree < 1).length;
  }
  expect(partial).toBeGreaterThan(2_000);
});

test('a box is as near as the nearest of its points', () => {
  const random = seededRandom(2, 'boxes');
  const between = (low: number, high: number) => low + random.fraction() * (high - low);
  for (let round = 0; round < 40; round++) {
    const [lat0, lon0, south, west] = [between(-90, 90), between(-180, 180), between(-90, 50), between(-180, 180)];
    const samples = Array.from({ length: 21 * 21 }, (_, n) =>
      metres(south + 2 * (n % 21), west + 2 * Math.floor(n / 21), lat0, lon0),
    );
    const event = { lat: interval(south, south + 40), lon: interval(west, west + 40) };
    const distance = (1 - parseFilter(`near(lat, lon, ${lat0}, ${lon0}, 3e7)`).degreeOf(event)) * 3e7;
    // Every point of the box is within 158 km of a sample.
    expect(Math.min(...samples) - distance).toSatisfy((excess) => excess > -1 && excess < 158_000);
  }
});

test('quench names every value that matches, and no event passes two filters that are said to exclude each other', () => {
  const make = generator(seededRandom(3, 'reasoning'));
  const events = Array.from({ length: 80 }, make.event);
  let [proofs, narrowed] = [0, 0];
  for (let round = 0; round < 400; round++) {
    const filter = parseFilter(make.filter(round % 3).text, make.threshold());
    const matching = events.filter((event) => filter.test(event));
    for (const name of filter.names) {
      const { any, values, ranges } = wantedOf(filter, name);
      const isNamed = (value) =>
        values.includes(Number(value)) || ranges.some(({ min, max }) => value >= min && value <= max);
      const exact = matching.map((event) => event[name]).filter((value) => ['number', 'bigint'].includes(typeof value));
      if (!any && !exact.every(isNamed)) expect.fail(`${filter.text} wants more of ${name}`);
      narrowed += any ? 0 : exact.length;
    }
    for (const link of [make.filter(0), make.filter(0), make.filter(1)].map(({ text }) => parseFilter(text))) {
      if (!excludes([link], filter)) continue;
      proofs++;
      expect(
        matching.filter((event) => link.test(event)),
        `${link.text} with ${filter.text}`,
      ).toEqual([]);
    }
  }
  expect(proofs).toBeGreaterThan(10);
  expect(narrowed).toBeGreaterThan(1_000);
});

const COUNT = 2_000;
const [latOf, lonOf] = [(n: number) => Math.floor(n / 40) * 3 - 75, (n: number) => (n % 40) * 9 - 180];
const near = (n: number) => `near(lat, lon, ${latOf(n)}, ${lonOf(n)}, 5000)`;

test.each([
  [
    'about',
    (n) => `about(x, ${n}, 2)`,
    0,
    [
      [{ x: 700 }, 3],
      [{ x: interval(700, 710) }, 13],
    ],
  ],
  ['about with a threshold', (n) => `about(x, ${n}, 4096)`, 0.999, [[{ x: 700 }, 9]]],
  [
    'at-most',
    (n) => `at-most(x, ${n}, 2)`,
    0,
    [
      [{ x: 1995 }, 6],
      [{ x: interval(1995, 3000) }, 6],
    ],
  ],
  [
    'at-least',
    (n) => `at-least(x, ${n}, 2)`,
    0,
    [
      [{ x: 4 }, 6],
      [{ x: interval(-9, 4) }, 6],
    ],
  ],
  ['a negation', (n) => `!at-most(x, ${n}, 2)`, 0, [[{ x: 4 }, 4]]],
  [
    'near',
    near,
    0,
    [
      [{ lat: 0, lon: 9 }, 1],
      [{ lat: 0, lon: 179.99 }, 1],
      [{ lat: interval(0, 3), lon: interval(9, 18) }, 4],
      [{ lat: 0, lon: interval(179, 181) }, 1],
    ],
  ],
])('%s looks at few of 2,000 filters', (_, textOf, threshold, cases) => {
  const matcher = new Matcher();
  for (let n = 0; n < COUNT; n++) matcher.add(n, textOf((n * 611) % COUNT), { threshold });
  const scan = vi.spyOn(Node.prototype, 'scan');
  onTestFinished(() => scan.mockRestore());
  for (const [event, matches] of cases) {
    scan.mockClear();
    // The index reads an attribute once, and so does each filter that is evaluated.
    const [[name, value]] = Object.entries(event);
    const get = vi.fn(() => value);
    expect(matcher.rank(Object.defineProperty({ ...event }, name, { get }))).toHaveLength(matches);
    expect(get.mock.calls.length - 1).toBeLessThanOrEqual(event.lon?.high > 180 ? 40 : matches + 2);
    expect(scan.mock.contexts.reduce((rows, node) => rows + node.rowCount, 0)).toBeLessThan(COUNT / 10);
  }
});
