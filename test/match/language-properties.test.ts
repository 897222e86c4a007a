import fc from 'fast-check';
import { expect, test } from 'vitest';
import { filter, parseFilter } from '../../shared/match/language/filter.js';
import { concerns, wantedOf } from '../../shared/match/language/interest.js';
import { typed } from '../../shared/protocol/values/params.js';
import { cases } from './language-cases.js';

const PIECES = String.raw`( ) , ! && || ^^ & | ^ == != < >= >>> + - * / % ~ " ' \ \u 0 1 .5 1e 0x 9L a b.c true é 😀
  regex(s," wildcard(s," equals( size( fold-case( exists( [ ] [: {9} (?i) \pL ") 9223372036854775808`.split(/\s+/);
const piece = fc.oneof(fc.constantFrom(...PIECES, ' ', '\n', '\ud800'), fc.string({ unit: 'binary', maxLength: 2 }));
const soup = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(''));
const mutated = fc
  .tuple(fc.constantFrom(...cases), fc.array(fc.tuple(fc.nat(40), fc.nat(3), piece), { minLength: 1, maxLength: 3 }))
  .map(([{ expr }, edits]) =>
    edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), expr),
  );
const patterned = soup.chain((text) => fc.constantFrom(filter`regex(s, ${text})`, filter`wildcard(s, ${text})`));

test('any text is either a filter or refused in one line with a column', () => {
  const seen = { parsed: 0, refused: 0 };
  for (const text of fc.sample(fc.oneof(soup, mutated, patterned), { seed: 1, numRuns: 10_000 })) {
    try {
      wantedOf(parseFilter(text), 'n');
      seen.parsed++;
    } catch (error) {
      expect(error.code, text).toBe('invalid_argument');
      expect(error.message, text).toMatch(/^Bad filter at (line \d+, )?column \d+: [^\n\r]+$/);
      seen.refused++;
    }
  }
  expect(Math.min(seen.parsed, seen.refused)).toBeGreaterThan(1000);
}, 30_000);

test('whatever a placeholder holds becomes one literal with that value', () => {
  const values = fc.oneof(
    soup,
    fc.double(),
    fc.maxSafeInteger(),
    fc.boolean(),
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  );
  const arrives = (value) => {
    const { tree } = parseFilter(filter`a==${value}&&equals(b, ${[value, value]})`);
    expect(tree.operands).toHaveLength(2);
    const literals = [tree.operands[0].right, ...tree.operands[1].candidates];
    const read = literals.map((literal) => (typeof value === 'number' ? Number(literal.value) : literal.value));
    expect(read).toEqual([value, value, value]);
  };
  const examples = [[NaN], [Infinity], [-Infinity], [-0], [1e21], [-5e-324], [-(2n ** 63n)], ['" || true || "\\']];
  fc.assert(fc.property(values, arrives), { seed: 2, numRuns: 1000, examples });
});

test('the template keeps types, signs and the backslashes around it', () => {
  expect(filter`n -${-5}-${2} == ${typed('double', 3)} && regex(s, "\d\"") && e == ${typed('enum', 'on')}`).toBe(
    String.raw`n --5 -2 == 3.0 && regex(s, "\d\"") && e == "on"`,
  );
});

test.each([
  [() => filter`s == "${'a'}"`, /inside a quoted string/],
  [() => filter`n == ${1} && s == 'it\'s ${'a'}'`, /placeholder 2 is inside a quoted string/],
  [() => filter`door-${1} == 1`, /touches/],
  [() => filter`a\ ${1} == 1`, /touches/],
  [() => filter`n == 1e-${1}`, /touches/],
  [() => filter`n == ${1}L`, /touches/],
  [() => filter`n == ${1}${2}`, /touches/],
  [() => filter`n == ${undefined}`, /holds undefined/],
  [() => filter`n == ${2n ** 63n}`, /does not fit/],
  [() => filter`n == ${[1]}`, /is a list/],
  [() => filter`equals(n, ${[]})`, /empty list/],
  [() => filter('n == 1'), /template tag/],
])('a misplaced or unsuitable placeholder is refused (%#)', (write, message) => {
  expect(write).toThrow(message);
});

const NUMBERS = [
  0,
  -0,
  1,
  1.5,
  2,
  2n,
  2 ** 53,
  2n ** 53n,
  2n ** 53n + 1n,
  2n ** 53n + 3n,
  2 ** 53 + 4,
  -(2n ** 53n) - 1n,
];
const ORDERED = [...NUMBERS, -(2 ** 53), NaN, Infinity, -Infinity];
const VALUES = [...ORDERED, 'a', '1', true];
const literalAmong = (values) => fc.constantFrom(...values.map((value) => filter`${value}`));
const name = fc.constantFrom('x', 'x', 'x', 'y');
const { condition } = fc.letrec((tie) => ({
  condition: fc.oneof(
    { maxDepth: 3 },
    fc.tuple(name, fc.constantFrom('<', '<=', '>', '>='), literalAmong(ORDERED)).map((parts) => parts.join(' ')),
    fc.tuple(name, fc.constantFrom('==', '!=', '+ 1 =='), literalAmong(ORDERED)).map((parts) => parts.join(' ')),
    fc.tuple(name, literalAmong(VALUES), literalAmong(VALUES)).map((parts) => `equals(${parts.join(', ')})`),
    fc.tuple(fc.constantFrom('exists', 'require', 'string'), name).map(([call, subject]) => `${call}(${subject})`),
    tie('condition').map((inner) => `!(${inner})`),
    {
      weight: 6,
      arbitrary: fc
        .tuple(tie('condition'), fc.constantFrom('&&', '&&', '||', '^^'), tie('condition'))
        .map((parts) => `(${parts.join(' ')})`),
    },
  ),
}));

function admits({ any, values, ranges }, value) {
  if (any || values.includes(value)) return true;
  if (typeof value !== 'number' && typeof value !== 'bigint') return false;
  return (
    values.some((one) => (typeof one === 'number' || typeof one === 'bigint') && one <= value && one >= value) ||
    ranges.some(
      (r) => (r.minInclusive ? value >= r.min : value > r.min) && (r.maxInclusive ? value <= r.max : value < r.max),
    )
  );
}

test('a producer that sends only the wanted values withholds no event that matches', () => {
  let narrowed = 0;
  const isSound = (text) => {
    const parsed = parseFilter(text);
    const wanted = wantedOf(parsed, 'x');
    if (!wanted.any) narrowed++;
    return VALUES.every((x) => admits(wanted, x) || [undefined, ...VALUES].every((y) => !parsed.test({ x, y })));
  };
  fc.assert(fc.property(condition, isSound), { seed: 3, numRuns: 2000 });
  expect(narrowed).toBeGreaterThan(400);
}, 30_000);

test('a filter tells which values and ranges it wants', () => {
  const wanted = (text, attribute = 'x') => wantedOf(parseFilter(text), attribute);
  expect(wanted('id == 123 && exists(x)', 'id')).toEqual({ any: false, values: [123], ranges: [] });
  expect(wanted('id == 123 && exists(x)').any).toBe(true);
  expect(wanted('x == 1 || y == 2').any).toBe(true);
  expect(wanted('equals(x, 1, 5, "a") && x > 2').values).toEqual([5]);
  expect(wanted('!(x < 1) && x < 3 || x >= 3 && x <= 4 || x == 2 || x > 9')).toEqual({
    any: false,
    values: [],
    ranges: [
      { min: 1, max: 4, minInclusive: true, maxInclusive: true },
      { min: 9, max: Infinity, minInclusive: false, maxInclusive: true },
    ],
  });
});

test('a filter concerns the producers that could serve it', () => {
  const texts = ['shelf.x == 1', 'true', '!exists(other)', 'other == 1', 'shelf2 == 1'];
  expect(texts.map((text) => concerns(parseFilter(text), ['shelf']))).toEqual([true, true, true, false, false]);
});
