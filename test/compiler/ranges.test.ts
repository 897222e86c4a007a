import { expect, test } from 'vitest';
import { descriptorOf } from '../../compiler/descriptor.js';
import { findMethod } from '../../tools/cli/call/call.js';
import { analyse } from '../../compiler/compile.js';
import { compile, findBreakingChanges } from '../../compiler/index.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import * as runtime from '../../device/index.js';

const source = (text: string) => [{ path: 'a.eidl', text }];
const withoutRanges = (text: string) => text.replace(/@(?:range|min|max)\([^)]*\)/g, '');

/** The method `I.f` as generated code has it, and as `esperanto call` has it. */
function methodsOf(text: string) {
  const { outputs, diagnostics } = compile(source(text), { target: 'js' });
  expect(diagnostics).toEqual([]);
  const code = outputs.find(({ path }) => path.endsWith('.js')).text.replace(/^import [^;]*;|^export /gm, '');
  const generated = new Function(...Object.keys(runtime), `${code}; return I;`)(...Object.values(runtime));
  const interpreted = descriptorOf(findMethod(analyse(source(text), {}).model, 'f', 'a.eidl'));
  return [generated, interpreted].map(({ methods }) => methods.get('f'));
}

const encode = (method, v) => encodeBody((writer) => method.writeArguments(writer, { v }));
const taking = (parameter: string, types = '') => `${types} interface I { void f(${parameter}); };`;
const holding = (type: string) => taking('in T v', type);
const member = (value) => ({ kind: 'a', discriminator: 1, value });

test.each([
  [taking('@range(min = -1, max = 1) in long v'), [-1, 1], [-2, 2], /v is -?2, but must be from -1 to 1\.$/],
  [taking('in @min(0) double v'), [0, Infinity], [-5e-324, NaN], 'must be at least 0.'],
  [taking('in @max(0.1) float v'), [Math.fround(0.1)], [0.1000001], 'must be at most 0.1.'],
  [taking('in @max(9007199254740992) int64 v'), [2n ** 53n], [2n ** 53n + 1n], 'at most 9007199254740992'],
  [
    taking('in @min(1.5) @max(10) fixed<31, 20> v'),
    [`10.${'0'.repeat(20)}`],
    [`10.${'0'.repeat(19)}1`, '1.4'],
    'from 1.5',
  ],
  [taking('in @max(N) T v', 'const long N = 8; typedef @range(min = 1, max = 9) long T;'), [1, 8], [0, 9], '1 to 8'],
  [taking('in @max(9) sequence<short> v'), [[], [9]], [[9, 10]], 'v[1] is 10'],
  [taking('in sequence<@max(9) short, 2> v'), [[9]], [[10]], 'v[0] is 10'],
  [taking('in @max(9) long v[1][1]'), [[[9]]], [[[10]]], 'v[0][0] is 10'],
  [taking('in long v @max(9) [1]'), [[9]], [[10]], 'v[0] is 10'],
  [taking('in sequence<T> v', 'typedef @max(9) octet T;'), [Uint8Array.of(9)], [Uint8Array.of(9, 10)], 'v[1] is 10'],
  [taking('in map<@min(1) long, @max(9) long> v'), [new Map([[1, 9]])], [new Map([[0, 9]]), new Map([[1, 10]])], 'at'],
  [taking('in @max(9) @optional long v'), [undefined, 9], [10], 'v is 10'],
  [holding('struct T { long x, @max(9) y; };'), [{ x: 10, y: 9 }], [{ x: 0, y: 10 }], 'v.y is 10'],
  [holding('@max(9) valuetype T long;'), [null, 9], [10], 'v is 10'],
  [holding('valuetype T { @max(9) public long x; };'), [{ x: 9 }], [{ x: 10 }], 'v.x is 10'],
  [holding('union T switch (long) { case 1: @max(9) long a; };'), [member(9)], [member(10)], 'v.value is 10'],
  [holding('bitset T { @max(9) bitfield<4> x; };'), [{ x: 9 }], [{ x: 10 }], 'v.x is 10'],
])('%s is enforced by the sender and by the receiver', (text, good, bad, message) => {
  const [careless] = methodsOf(withoutRanges(text));
  for (const method of methodsOf(text)) {
    for (const v of good) expect(method.readArguments(encode(method, v))).toEqual({ v });
    for (const v of bad) {
      expect(() => encode(method, v)).toThrow(message);
      const body = encode(careless, v);
      expect(() => method.readArguments(body)).toThrow(message);
    }
  }
});

test('a range on a method limits what it returns, and one on an attribute both of its methods', () => {
  for (const method of methodsOf('interface I { @max(9) long f(); };'))
    expect(() => encodeBody((writer) => method.writeResult(writer, 10))).toThrow('returnValue is 10');
  const { changes } = findBreakingChanges(source('interface I { @max(9) attribute long x; };'), {
    against: source('interface I { attribute long x; };'),
  });
  expect(changes.map(({ subject, code }) => `${subject} ${code}`)).toEqual([
    'I.get_x may-not-fit',
    'I.set_x may-not-fit',
  ]);
});

const EXTREMES = [
  ['long', -(2 ** 31), 2 ** 31 - 1],
  ['octet', 0, 255],
  ['@min(0) long', 0, 2 ** 31 - 1],
  ['@range(min = 0, max = 255) long', 0, 255],
  ['@range(min = 1, max = 99) int64', 1n, 99n],
  ['double', NaN, -1e308, 1e308, 0.5],
  ['float', NaN, -3e38, 3e38, 0.5],
  ['@max(99) double', -1e308, 99, 0.5],
  ['@range(min = 0, max = 0.1) double', 0, 0.1, 0.001],
  ['@range(min = 0, max = 0.1) float', 0, 0.1, 0.001],
  ['@range(min = 0, max = 255) float', 0, 255, 0.001],
  ['fixed<4, 2>', '-99.99', '99.99'],
  ['@range(min = 0.01, max = 99.99) fixed<9, 2>', '0.01', '99.99'],
] as const;

test('a changed range breaks exactly when the runtime refuses an extreme value', () => {
  const versions = EXTREMES.map(([type, ...values]) => {
    const text = taking(`in ${type} v`);
    return { type, values, text, method: methodsOf(text)[0] };
  });
  for (const old of versions) {
    for (const latest of versions) {
      const { changes } = findBreakingChanges(source(latest.text), { against: source(old.text) });
      const isRefused = old.values.some((v) => {
        const body = encode(old.method, v);
        try {
          return !latest.method.readArguments(body);
        } catch {
          return true;
        }
      });
      const breaks = changes.some(({ direction }) => direction === 'old-caller-to-new-server');
      expect(`${old.type} to ${latest.type}: ${breaks}`).toBe(`${old.type} to ${latest.type}: ${isRefused}`);
    }
  }
});

test('a narrowed range is told with both versions, also deep in a typedef', () => {
  const version = (max: number) => source(taking('in sequence<T> v', `typedef @max(${max}) long T;`));
  expect(findBreakingChanges(version(5), { against: version(9) }).changes).toMatchObject([
    {
      code: 'may-not-fit',
      path: 'v[]',
      queued: true,
      message: expect.stringMatching(/'@max\(9\) long'.*'@max\(5\) long'/),
    },
  ]);
});
