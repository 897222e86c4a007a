import { expect, test } from 'vitest';
import { Matcher, typed } from '../../shared/match/index.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { EsperantoError } from '../../shared/base/errors.js';

function dice(seed: number) {
  let state = seed;
  const below = (limit: number) => {
    state = (state + 0x6d2b79f5) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * limit);
  };
  const oneOf = <T>(...choices: T[]) => choices[below(choices.length)];
  const some = <T>(most: number, make: () => T) => Array.from({ length: 1 + below(most) }, make);
  return { below, oneOf, some };
}
type Dice = ReturnType<typeof dice>;

interface Workload {
  filter(): string;
  event(): Record<string, unknown>;
}

const BIG = [2n ** 53n - 1n, 2n ** 53n, 2n ** 53n + 1n, 2n ** 53n + 2n, 2n ** 63n - 2n, 2n ** 63n - 1n];
const ODD_DOUBLES = [0, -0, NaN, Infinity, -Infinity, 5e-324, -5e-324, 1e308, 2 ** 53, 2 ** 63, 3.0000000000000004];
const ODD_LITERALS = ['-0.0', '5e-324', '1e308', '9007199254740992.0', '(1.0/0)', '(-1.0/0)', '(0.0/0)'];

/** Every construct of the language, on few enough values that boundaries are hit all the time. */
function anything({ below, oneOf, some }: Dice, names: string[]): Workload {
  const name = () => oneOf(...names);
  const word = () => Array.from({ length: below(4) }, () => oneOf('a', 'b', 'a', 'b', 'B', 'é')).join('');
  const small = () => below(13) - 4;
  const big = () => oneOf(...BIG) * oneOf(1n, -1n);
  const number = () => oneOf(small(), small(), `${small()}L`, small() / 2, big(), oneOf(...ODD_LITERALS));
  const scalar = () => oneOf(number(), number(), `"${word()}"`, oneOf('true', 'false'));
  const text = () => oneOf(name(), name(), name(), `${oneOf('fold-case', 'decompose')}(${name()})`);
  const order = () => oneOf('<', '<=', '>', '>=');
  const leaf = () =>
    oneOf(
      () => `${name()} ${oneOf('==', '==', '!=')} ${scalar()}`,
      () => `${name()} ${order()} ${number()}`,
      () => `${number()} ${order()} ${name()}`,
      (of = name(), low = small()) => `${of} ${oneOf('>', '>=')} ${low} && ${of} ${oneOf('<', '<=')} ${low + below(6)}`,
      () => `equals(${name()}, ${some(5, () => oneOf(scalar(), scalar(), scalar(), name()))})`,
      () => `${oneOf('begins-with', 'ends-with', 'contains')}(${text()}, ${some(2, () => `"${word()}"`)})`,
      () => `wildcard(${text()}, "${word()}${oneOf('*', '?', '[ab]', '[!a]', '\\a', '')}${word()}")`,
      () => `regex(${text()}, "${oneOf('^', '^a', '')}a${word()}${oneOf('*', '?', '{0}', '|b', '$', '')}")`,
      () => `${oneOf('exists', 'exists', 'require', 'int32', 'int64', 'real64', 'string', 'opaque', 'nan')}(${name()})`,
      () => `${oneOf(name(), `${name()} + ${name()}`, `6 / ${name()}`, `size(${name()})`)} ${order()} ${small()}`,
      () => `${text()} ${oneOf('==', '!=')} ${oneOf(name(), `"${word()}"`)}`,
    )();
  const predicate = (depth: number): string => {
    if (depth === 0 || below(5) === 0) return below(4) === 0 ? `!(${leaf()})` : leaf();
    const operands = [predicate(depth - 1), ...some(2, () => predicate(depth - 1))].map((each) => `(${each})`);
    return `${oneOf('', '', '', '!')}(${operands.join(oneOf(' && ', ' && ', ' && ', ' || ', ' || ', ' ^^ '))})`;
  };
  const value = () =>
    oneOf<unknown>(
      ...[small(), small() / 2, BigInt(small()), typed('long', small()), big(), oneOf(...ODD_DOUBLES)],
      ...[word(), word(), word(), below(2) === 0],
      typed('fixed', String(oneOf(small() / 2, big(), `${small()}.00000000000000000001`))),
      oneOf<unknown>(null, undefined, new Uint8Array(2), [1], {}, 10n ** 400n, typed('long long', big())),
    );
  return {
    filter: () => predicate(below(4)),
    event: () => ({
      s: oneOf<unknown>({ x: value(), t: { y: value() } }, { 't.y': value() }, value()),
      ...Object.fromEntries(
        names.filter((each) => below(each.includes('.') ? 2 : 9) > 0).map((each) => [each, value()]),
      ),
    }),
  };
}

/** Boxes and half-planes of every size, whose bounds drift so that the index meets values beyond all it has seen. */
function ranges({ below, oneOf, some }: Dice, unit: number): Workload {
  let reach = 4;
  const at = () => (below(2 * reach) - reach) * unit;
  const range = (name = oneOf('x', 'y', 'z'), low = at(), high = low + below(4 ** below(5)) * unit) =>
    oneOf(
      `${name} >= ${low} && ${name} <= ${high}`,
      `${name} > ${low} && ${name} < ${high}`,
      `!(${name} < ${low} || ${name} >= ${high})`,
      `${oneOf('', '!')}(${name} ${oneOf('<', '<=', '>', '>=')} ${low})`,
    );
  return {
    filter: () => {
      if (below(20) === 0) reach++;
      return some(3, () => range()).join(' && ');
    },
    event: () => ({ x: at(), y: below(10) === 0 ? NaN : at(), z: below(10) === 0 ? undefined : at() }),
  };
}

/** Decimals on, between and beside neighbouring doubles, in literals and in `fixed` values. */
function decimals({ oneOf, some }: Dice): Workload {
  const near = [
    ['9.999999999999998', '9.9999999999999999', '10.0', '10.00000000000000000001', '10.000000000000001'],
    ['10.0000000000000019', '10.000000000000002', '10.0000000000000021', '10.000000000000004', '0.1', '0.0'],
    ['9007199254740992.0', '9007199254740992.5', '9007199254740993', '9007199254740994', '10'],
  ].flat();
  const number = () => oneOf('', '', '-') + oneOf(...near);
  const leaf = () =>
    `${oneOf('', '', '!')}(${oneOf('x', 'x', 'y')} ${oneOf('<', '<=', '>', '>=', '==', '!=')} ${number()})`;
  const value = () => oneOf<unknown>(typed('fixed', number()), typed('fixed', number()), Number(number()));
  return { filter: () => some(3, leaf).join(oneOf(' && ', ' && ', ' || ')), event: () => ({ x: value(), y: value() }) };
}

/** Grows, churns and drains a matcher, comparing it with the evaluator all the way. */
function expectAgreement({ below }: Dice, workload: Workload, ids: number) {
  const matcher = new Matcher<number>();
  const model = new Map<number, { text: string; filter: ReturnType<typeof parseFilter> }>();
  let matches = 0;
  const add = (id: number) => {
    const text = workload.filter();
    try {
      model.set(id, { text, filter: parseFilter(text) });
    } catch (error) {
      if (!(error instanceof EsperantoError)) throw error;
      return expect(() => matcher.add(id, text)).toThrow(error.message);
    }
    matcher.add(id, text);
  };
  const remove = (id: number) => expect(matcher.remove(id)).toBe(model.delete(id));
  const compare = () => {
    const event = workload.event();
    const found = matcher.match(event);
    const unexplained = new Set(found);
    expect(unexplained.size).toBe(found.length);
    const wrong = [...model].filter(([id, { filter }]) => filter.test(event) !== unexplained.delete(id));
    if (wrong.length > 0) expect({ event, wrong: wrong[0][1].text }).toEqual({ event: 'agreed on' });
    expect([unexplained.size, matcher.size]).toEqual([0, model.size]);
    matches += found.length;
  };
  const phases = [add, () => (below(2) === 0 ? add : remove)(below(ids)), remove];
  for (const step of phases) {
    for (let id = 0; id < ids; id++) {
      step(id);
      if (id % 25 === 0) compare();
    }
  }
  expect(matches).toBeGreaterThan(ids);
  expect(matcher.size).toBe(0);
}

const FIRST_SEED = Number(process.env.MATCHER_SEED ?? 1);

test.each([
  { names: ['a'] },
  { names: ['a', 'b', 'c'] },
  { names: ['a', 's', 's.x', 's.t.y'] },
  { names: [...'abcdefghijklmnopqr', 's.x', 's.t.y', 's.t'] },
])('the index agrees with the evaluator on any filters over $names', ({ names }) => {
  const random = dice(FIRST_SEED + names.length);
  expectAgreement(random, anything(random, names), 1200);
});

test.each([1, 0.1, 1e-300, 1e290])('the index agrees with the evaluator on ranges in units of %d', (unit) => {
  const random = dice(FIRST_SEED);
  expectAgreement(random, ranges(random, unit), 2000);
});

test('the index agrees with the evaluator on decimals that are finer than doubles', () => {
  const random = dice(FIRST_SEED);
  expectAgreement(random, decimals(random), 2000);
});
