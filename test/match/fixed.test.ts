import { expect, test } from 'vitest';
import { joinValueOf } from '../../tools/correlate/patterns.js';
import { defineInterface, filter, typed, wire } from '../../device/index.js';
import { Matcher } from '../../shared/match/index.js';
import { excludes } from '../../shared/match/language/exclusion.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { hubAndRobot } from '../compiler/generated.js';

const fixed = (text: string) => typed('fixed', text);
const LONG = '123456789012345678.91';

test.each([
  ['price > 10', '12.50', true],
  ['price > 10', '9.99', false],
  ['price > 10', '10.00', false],
  ['price > 10', '10.00000000000000000001', true],
  ['price < -10', '-10.00000000000000000001', true],
  ['price != 10', '10.00000000000000000001', true],
  ['price == 10', '10.00000000000000000001', false],
  ['price > 10 && price < 10.000000000000002', '10.000000000000001', true],
  ['price == 0.1 && price >= 0.1 && price <= 0.1', '0.10', true],
  ['price == 12.5 && equals(price, 1, 1.25e1)', '012.50', true],
  ['price == 0', '-0.00', true],
  [`price == ${LONG}`, LONG, true],
  [`price >= ${LONG}`, '123456789012345678.90', false],
  [`-price == -(${LONG})`, LONG, true],
  ['price > 9007199254740992', '9007199254740992.5', true],
  ['price < 1.0 / 0 && price != 0.0 / 0', LONG, true],
  ['price * 1.1 == 11 && price + 0.2 - 10 == 0.2', '10.00', true],
  ['price / -3 * 3 == -10 && 1 / price < 0.11', '10.00', true],
  ['price / 0 > 0 || !(price / 0 > 0)', '1', false],
  ['price % 2 == 1', '9007199254740993.00', true],
  ['price % 2 == 1 || price % 2 != 1', '1.5', false],
  [`price${' * price'.repeat(12)} > 1e220`, LONG, true],
  ['about(price, 12, 1)', '12.50', true],
  ['price == "12.50" || string(price)', '12.50', false],
])('%s for the fixed %s is %s, in the evaluator and in the index', (text, price, expected) => {
  const [event, matcher] = [{ price: fixed(price) }, new Matcher()];
  matcher.add(1, text);
  expect([parseFilter(text).test(event), matcher.match(event).length > 0]).toEqual([expected, expected]);
});

test('a fixed compares with other attributes, inside a sequence, and with a placeholder', () => {
  const event = { a: fixed('0.10'), b: fixed('0.1'), c: 0.1, all: typed('sequence<fixed>', ['1.0', LONG]) };
  const holds = (text: string) => parseFilter(text).test(event);
  expect(holds('a == b && a == c')).toBe(true);
  expect(holds(filter`some(all, it == ${fixed(`00${LONG}`)})`)).toBe(true);
  expect(holds(filter`some(all, it == ${fixed('123456789012345678.92')})`)).toBe(false);
  expect(holds(filter`some(all, equals(it, ${event.all})) && a < ${fixed('9'.repeat(31))}`)).toBe(true);
});

test.each([
  ['price == 0.1', 'price != 0.10000000000000000001'],
  ['price > 0.09999999999999999999', 'price < 0.1'],
])('a link that passes %s is not taken to rule out %s', (link, wish) => {
  expect(excludes([parseFilter(link)], parseFilter(wish))).toBe(false);
});

test('a correlation joins a fixed with the numbers that equal it, and with no other', () => {
  const joins = (...values) => new Set(values.map((price) => joinValueOf({ price }, ['price']))).size;
  expect(joins(fixed('12.50'), fixed('12.5'), 12.5)).toBe(1);
  expect(joins(fixed('9007199254740993.0'), 9007199254740993n)).toBe(1);
  expect(joins(fixed(LONG), fixed('123456789012345678.92'), Number(LONG))).toBe(3);
});

test('a listener filters a fixed parameter by its value, and is told not to quote it', async () => {
  const Till = defineInterface('shop.Till', { sold: { kind: 'notify', in: { price: wire.fixed(5, 2) } } });
  const { hub, robot } = await hubAndRobot();
  const heard = [];
  const listen = (where) => robot.listen(Till, '*', { sold: ({ price }) => heard.push(price) }, { where });
  await expect(listen('price == "12.50"')).rejects.toThrow('Compare it with a number, without quotes');
  await listen('price > 10 && price != 11.5');
  const { clients } = await hub.serve(Till, 'till', {});
  for (const price of ['9.99', '10', '11.50', '10.01']) await clients.sold({ price }, { until: 'consumed' });
  expect(heard).toEqual(['10.01']);
});
