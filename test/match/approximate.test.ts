import { expect, test } from 'vitest';
import { wire } from '../../device/index.js';
import { interval, Matcher, typed } from '../../shared/match/index.js';
import { checkAgainst } from '../../shared/match/language/check-names.js';
import { excludes } from '../../shared/match/language/exclusion.js';
import { parseFilter } from '../../shared/match/language/filter.js';

function degreeOf(text: string, event, threshold = 0) {
  const matcher = new Matcher();
  matcher.add(1, text, { threshold });
  return matcher.rank(event)[0]?.degree ?? 0;
}

test.each([
  ['about(x, 75, 10)', 77, 0.8],
  ['about(x, 75, 10)', 85, 0],
  ['about(x, 75, 10)', typed('short', 70), 0.5],
  ['about(x, 75, 10)', '75', 0],
  ['about(x, 75, 10)', interval(60, 90), 1],
  ['about(x, 75, 10)', { low: 80n, high: typed('long', 99), unit: 'm2' }, 0.5],
  ['about(x, 75, 10)', { low: 80, high: 70 }, 0],
  ['at-most(x, 1000, 200)', -Infinity, 1],
  ['at-most(x, 1000, 200)', 1050, 0.75],
  ['at-least(x, 3, 2)', interval(0, 2), 0.5],
  ['about(x, 0, 2) && about(x, 10, 2)', interval(1, 10), 0.5],
  ['about(x, 75, 10) && x > 70', 77, 0.8],
  ['about(x, 75, 10) || x > 70', 77, 1],
  ['!about(x, 75, 10)', 77, 0.2],
  ['about(x, 75, 10) ^^ about(x, 70, 10)', 77, 0.7],
  ['about(x, 75, 10) || y == 1', 77, 0.8],
  ['about(x, 75, 10) && y == 1', 77, 0],
  ['!about(y, 75, 10)', 77, 0],
  ['x < 9 || !(x < 9)', interval(1, 2), 0],
  ['x.high < 9', interval(1, 2), 1],
])('%s of %o is %d', (text, x, degree) => {
  expect(degreeOf(text, { x })).toBe(degree);
});

test.each([
  ['a degree of latitude', [0, 0], [1, 0], 111_195],
  ['across the date line', [0, 179.5], [0, -179.5], 111_195],
  ['the date line by its other name', [10, 180], [10, -180], 0],
  ['over the pole', [89.5, 0], [89.5, 180], 111_195],
  ['the pole by another longitude', [-90, 0], [-90, 77], 0],
  ['an interval across the date line', [0, -178], [0, interval(179, 181)], 111_195],
])('near measures %s', (_, [lat0, lon0], [lat, lon], distance) => {
  const degree = degreeOf(`near(lat, lon, ${lat0}, ${lon0}, 200000)`, { lat, lon }, distance === 0 ? 1 : 0);
  expect((1 - degree) * 200_000).toBeCloseTo(distance, 0);
});

test('a place that is off the globe is neither near nor far', () => {
  const text = 'near(lat, lon, 0, 0, 3e7) || !near(lat, lon, 0, 0, 1)';
  expect([degreeOf(text, { lat: 91, lon: 0 }), degreeOf(text, { lat: 0, lon: 181 })]).toEqual([0, 0]);
});

test('a degree that equals the threshold matches', () => {
  for (let x = 0; x < 10; x++) expect(degreeOf('about(x, 0, 10)', { x }, (10 - x) / 10)).toBe((10 - x) / 10);
  expect(degreeOf('about(x, 0, 10)', { x: 5.001 }, 0.5)).toBe(0);
});

test('rank puts the best first, and equals in the order of adding', () => {
  const matcher = new Matcher();
  for (const id of ['c', 'a', 'b', 'c']) matcher.add(id, 'about(x, 0, 2)');
  matcher.add('crisp', 'x == 1', { threshold: 1 });
  matcher.add('choosy', 'about(x, 0, 2)', { threshold: 0.6 });
  const halves = ['a', 'b', 'c'].map((id) => ({ id, degree: 0.5 }));
  expect(matcher.rank({ x: 1 })).toEqual([{ id: 'crisp', degree: 1 }, ...halves]);
  expect(matcher.match({ x: 1 }).sort()).toEqual(['a', 'b', 'c', 'crisp']);
});

test.each([
  ['about(x, 75)', 'column 1: about takes 3 arguments, not 2. Write about(x, centre, spread).'],
  ['at-most(x, 75, 0)', 'column 16: spread in at-most(x, bound, spread) is out of range. Give a number above 0'],
  ['about(x, "75", 1)', 'column 10: about works on numbers, not on a string'],
  ['about(x, 0.0 / 0, 1)', 'Give a finite number'],
  ['near(lat, lon, 151.2, -33.9, 500)', 'column 16: lat0 in near(lat, lon, lat0, lon0, metres) is out of range'],
  ['about(1, 2, 3)', 'only constants'],
  ['some(rooms, about(size, 9, 2))', 'column 13: some() is true or false, so it cannot hold about()'],
  ['at_most(x, 1, 1)', 'at-most'],
])('%s is refused', (text, message) => {
  expect(() => parseFilter(text)).toThrow(message);
});

test('a bad threshold or interval is refused, and changes nothing', () => {
  const matcher = new Matcher();
  matcher.add(1, 'x == 1');
  for (const options of [{ threshold: 80 }, { threshold: NaN }, { threshold: '0.5' }, { treshold: 0.5 }, 0.5, null]) {
    expect(() => matcher.add(1, 'x == 2', options)).toThrow('threshold');
  }
  expect(matcher.match({ x: 1 })).toEqual([1]);
  expect(() => interval(2, 1)).toThrow('the lower first');
});

test('a where may measure a parameter that is a number or an interval, and no other', () => {
  const range = wire.struct('Range', { low: wire.double, high: wire.long });
  const parameters = new Map(Object.entries({ n: wire.long, range, zone: wire.string }));
  const check = (text: string) => () => checkAgainst(parseFilter(text), [parameters], 'Alarms');
  expect(check('about(range, n, 2) && near(n, range, 0, 0, 9)')).not.toThrow();
  expect(check('about(zone, 1, 2)')).toThrow('used as a number');
  expect(check('about(n, range, 2)')).toThrow('used as a number');
});

test('a link filter withholds a graded subscription only if no interval could pass both', () => {
  const isWithheld = (link: string) => excludes([parseFilter(link)], parseFilter('about(x, 10, 1)'));
  expect(['x < 5', '!exists(x)', 'at-most(x, 0, 1)', 'x < 9.5'].map(isWithheld)).toEqual([true, true, false, false]);
});
