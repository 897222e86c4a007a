import { expect, test } from 'vitest';
import { checkAgainst } from '../../shared/match/language/check-names.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { typed } from '../../shared/protocol/values/params.js';
import { wire } from '../../shared/protocol/values/wire.js';

test.each([
  ['flag == true', { flag: true }, true],
  ['flag != true', { flag: 1 }, false],
  ['true', {}, true],
  ['\\true == 1', { true: 1 }, true],
  ['size == 3 && größe == 4', { size: 3, größe: 4 }, true],
  ['!exists(a) && !exists(toString) && !exists(__proto__)', { a: null }, true],
  ['shelf.x == 1', { shelf: { x: 1 } }, true],
  ['shelf.x == 1', { 'shelf.x': 2, shelf: { x: 1 } }, false],
  ['exists(list.length) || exists(n.value)', { list: [1], n: typed('long', 1) }, false],
  ['state == "open"', { state: typed('enum', 'open') }, true],
  ['int32(a) && int64(b) && real64(c)', { a: typed('short', 1), b: typed('unsigned long', 1), c: 1 }, true],
  ['id == 9007199254740993', { id: 9007199254740992n }, false],
  ['id == -9223372036854775808L', { id: -(2n ** 63n) }, true],
  ['n >> 32 == 0 && n % 2 == 1 && n / 2 == 2.5', { n: 5 }, true],
  ['n << 33 == 2', { n: typed('long', 1) }, true],
  ['n != 1 && !(n < 1)', { n: NaN }, true],
  ['a == 1 ^^ true', { a: 2 }, true],
  ['fold-case(a) == "strasse" && fold-case(b) != "i"', { a: 'STRAẞE', b: 'ı' }, true],
  ['s == "\\u00e9\\n"', { s: 'é\n' }, true],
  ['wildcard(s, "a.?[!x][]-]*(")', { s: 'a.😀y]\n(' }, true],
  ['wildcard(s, "a.c", "b")', { s: 'abc' }, false],
  ['wildcard(s, "a")', { s: 'a\n' }, false],
  ['\ufeffa == 1\r\n&&\u00a0b == 2', { a: 1, b: 2 }, true],
])('%s of %o is %s', (text, attributes, expected) => {
  expect(parseFilter(text).test(attributes)).toBe(expected);
});

test.each([
  ['floor = 7', 'column 7: = is not an operator. Use ==.'],
  ['a > 1 & b > 2', 'column 7: & works on the bits of numbers. Use && between conditions.'],
  ['a == "x" | b == 2', /column 10: .*Use \|\| between/],
  ['exists(a) & !exists(b)', /column 11: .*Use && between/],
  ['a == 1 AND b == 2', /column 8: .*Use &&/],
  ['1 < n < 9', /column 7: comparisons do not chain/],
  ['"😀" == s && door', /column 13: "door" is a name, not a condition/],
  ['a == 1 &&\n  b == "x', /line 2, column 8: this string never ends/],
  ['s == “x”', /column 6: .*straight quotes/],
  ['beginswith(s, "a")', /column 1: .*Did you mean "begins-with"\?/],
  ['regex(s, "a", "(a)\\1")', /column 15: .*RE2/],
  ['wildcard(s, "[a")', /column 13: .*no \]/],
  ['n == 1 / 0', /column 8: .*by zero/],
  ['false', /always false/],
  [7, /The filter is 7\. Give a string/],
])('%j is refused with its place and a hint', (text, message) => {
  expect(() => parseFilter(text)).toThrow(message);
});

test.each([
  ['length', `s == "${'x'.repeat(65_536)}"`, /longer than 65536/],
  ['parentheses', '('.repeat(30_000), /more than 64 deep/],
  ['negations', '!'.repeat(30_000), /more than 64 deep/],
  ['signs', '-'.repeat(30_000), /more than 64 deep/],
  ['calls', 'size('.repeat(10_000), /more than 64 deep/],
  ['arithmetic', 'a+'.repeat(30_000), /more than 256 arithmetic/],
  ['pattern length', `regex(s, "${'a'.repeat(1025)}")`, /longer than 1024/],
  ['repetition', `regex(s, "(${'a'.repeat(900)}){1000}")`, /weigh more/],
  ['number of patterns', `wildcard(s${', "a*"'.repeat(201)})`, /weigh more/],
])('a filter beyond the limit on %s is refused', (_limit, text, message) => {
  expect(() => parseFilter(text)).toThrow(message);
});

test('a flat list of thousands of alternatives is within the limits', () => {
  const filter = parseFilter(Array.from({ length: 4000 }, (_, id) => `id == ${id}`).join(' || '));
  expect([filter.test({ id: 3999 }), filter.test({ id: 4000 })]).toEqual([true, false]);
});

test('patterns that would keep a backtracking engine busy for ever give their answer', () => {
  const filter = parseFilter(`regex(s, "^(a+)+$") || wildcard(s, "${'*a'.repeat(30)}")`);
  expect(filter.test({ s: `${'a'.repeat(20_000)}!` })).toBe(false);
});

test('constants are folded, junctions flattened and names listed once', () => {
  const { tree, names } = parseFilter('(2 * 3 < n && true) && (shelf.x == n && 1 < 2)');
  expect(tree).toMatchObject({ kind: 'and', operands: [{ operator: '>', right: { value: 6 } }, { operator: '==' }] });
  expect(names).toEqual(['n', 'shelf.x']);
});

test('an event whose getter throws does not match', () => {
  const event = Object.defineProperty({}, 'a', { get: () => JSON.parse('{') });
  expect(parseFilter('exists(a)').test(event)).toBe(false);
});

const methods = [
  { zone: wire.string, state: wire.enumeration('State', ['open', 'shut']), level: wire.octet, id: wire.longLong },
  { zone: wire.long, shelf: wire.struct('Shelf', { row: wire.float }), tag: wire.octets, lit: wire.boolean },
].map((parameters) => new Map(Object.entries(parameters)));

test.each([
  'zone == "A" || zone > 3',
  'equals(state, "open", "shut") && begins-with(state, "o") && level == 255.0 && id == 7',
  'shelf.row == 0.5 && exists(shelf) && size(tag) > 2 && lit == true',
  'true',
])('%s suits the interface', (text) => {
  expect(() => checkAgainst(parseFilter(text), methods, 'Alarms')).not.toThrow();
});

test.each([
  ['level > 1 && zoen == 1', 'column 14: "zoen" is not a parameter of Alarms. Did you mean "zone"?'],
  ['shelf.rwo > 1', 'Did you mean "shelf.row"?'],
  ['state == "opne"', /column 10: .*never equals "opne"\. Did you mean "open"\?/],
  ['equals(state, "open", "ajar")', /column 23: .*Use one of open, shut/],
  ['state == open', /column 10: .*member in quotes/],
  ['level == "3"', /column 1: "level" has type octet in Alarms, but is used as a string/],
  ['level == 256', /never equals 256/],
  ['id == 1.5', /never equals 1.5/],
  ['shelf.row == 0.1', /Test a range/],
  ['state > 1', /used as a number/],
  ['contains(level, "1")', /used as a string/],
  ['lit == 1', /true or false/],
  ['shelf == 1', /has type Shelf/],
])('%s does not suit the interface', (text, message) => {
  expect(() => checkAgainst(parseFilter(text), methods, 'Alarms')).toThrow(message);
});
