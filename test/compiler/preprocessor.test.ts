import { describe, expect, test } from 'vitest';
import { preprocess, read } from './reading.js';

const lines = (count: number, line: (n: number) => string) =>
  Array.from({ length: count }, (_, n) => line(n)).join('\n');

describe('macros', () => {
  test.each([
    ['#define N 4 * 2\nN', '4 * 2'],
    ['#define A B\n#define B 1\nA', '1'],
    ['#define A 1\nA\n#undef A\nA', '1 A'],
    ['#define A A + B\n#define B A\nA', 'A + A'],
    ['#define A 1\n"A" AA', '"A" AA'],
    ['  #  define A 1 \\\n + /* a\n b */ 2 // three\nA', '1 + 2'],
    ['lo\\\nng "a\\\nb"', 'long "ab"'],
    ['// C:\\\nkept', 'kept'],
    ['#define F (x)\nF', '( x )'],
    ['#define F(x, y) y x\nF((a, b),\n c) F', 'c ( a , b ) F'],
    ['#define F() 1\n#define G F\nG()', '1'],
    ['#define F(x) [x]\nF(F(1)) F()', '[ [ 1 ] ] [ ]'],
    ['#define SEQ(T) sequence<T> T##Seq\nSEQ(Pose)', 'sequence < Pose > PoseSeq'],
    ['#define J(a, b, c) x a##b##c\nJ(,,z) J(p,,r) J(,,)', 'x z x pr x'],
    ['#define N 3\n#define S(x) #x\n#define T(x) S(x)\nS(N + "q") T(N)', '"N + \\"q\\"" "3"'],
    ['#define E(n, ...) n { __VA_ARGS__ }\nE(e, A, B) E(f)', 'e { A , B } f { }'],
    ['#pragma prefix "omg.org"\n#pragma don\'t\n#\n# 7 "x.idl"\n#line 9\na', 'a'],
  ])('%j gives %s', (source, text) => {
    expect(preprocess(source)).toMatchObject({ text, faults: [] });
  });

  test('those given from outside come first, and a file can supply a default', () => {
    const source = '#ifndef N\n#define N 1\n#endif\nN';
    expect([preprocess(source).text, preprocess(source, { defines: { N: '2 + 3' } }).text]).toEqual(['1', '2 + 3']);
  });

  test('a mistake inside one is shown where it is used', () => {
    expect(read('#define BAD long long long\nstruct A {\n  BAD x; };').diagnostics).toMatchObject([
      { code: 'expected', location: { line: 3 } },
    ]);
  });

  test('doc comments survive them', () => {
    const source = '#define API\n#define REAL double\n/// One.\nAPI struct A {\n/// Two.\nREAL x; };';
    expect(read(source).definitions).toMatchObject([{ doc: ['One.'], fields: [{ doc: ['Two.'] }] }]);
  });
});

describe('conditionals', () => {
  test.each([
    'defined A && defined(A) && !defined B',
    'A == 2 && B == 0 && true',
    '1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 8 - 2 - 1 == 5',
    '1 << 40 > 0xFFFFFFFF && 8 >> 1 >= 4 && 010 <= 8L',
    '(6 & 3 | 8 ^ 1) == 11 && ~0 == -1 && 7 % 4 != 7 / 4',
    "'A' == 65",
    'B ? 1 / B : A ? 1 : 0',
    '!(B && 1 / B) || 1 / 0',
    'HAS_A',
  ])('%s is true', (condition) => {
    const source = (test: string) => `#define HAS_A defined(A)\n#if ${test}\nyes\n#else\nno\n#endif`;
    expect(preprocess(source(condition), { defines: { A: '2' } })).toMatchObject({ text: 'yes', faults: [] });
    expect(preprocess(source(`!(${condition})`), { defines: { A: '2' } })).toMatchObject({ text: 'no', faults: [] });
  });

  test('only the first true branch counts, and the others may hold anything', () => {
    const source =
      "#if 0\nit's ünread\n#bogus\n#if 1 +\n#error no\n#else\nx\n#endif\n#elif 1\na\n#elif 1 / 0\nb\n#else\nc\n#endif A";
    expect(preprocess(source)).toMatchObject({ text: 'a', faults: [] });
  });
});

describe('#include', () => {
  test('quotes look beside the file first, and angle brackets in the -I folders first', () => {
    const files = { 'b.idl': 'beside', 'one/b.idl': 'one', 'two/b.idl': 'two', 'two/sub/c.idl': 'c' };
    const source = '#include "b.idl"\n#include<b.idl> // why\n#define C "sub\\c.idl"\n#include C';
    expect(preprocess(source, { files, includePaths: ['one', 'two'] }).text).toBe('beside one c');
  });

  test('a file without a guard is read once, even by way of 2^30 paths', () => {
    const twice = (n: number) => `#include "${n}.idl"\n#include "./${n}.idl"\n`;
    const files = Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`${n}.idl`, twice(n + 1)]));
    const result = preprocess(twice(0), { files: { ...files, '30.idl': '#define N 1\nx N' } });
    expect(result).toMatchObject({ text: 'x 1', faults: [] });
  });

  test('but again inside other braces, or with other macros, unless it says #pragma once', () => {
    const source = '#include "b.idl"\n{\n#include "b.idl"\n}\n#define T long\n#include "b.idl"';
    expect(preprocess(source, { files: { 'b.idl': 'T' } }).text).toBe('T { T } long');
    expect(preprocess(source, { files: { 'b.idl': '#pragma once\nT' } }).text).toBe('T { }');
  });

  test('files with guards may include each other', () => {
    const guarded = (name: string, other: string) =>
      `#ifndef ${name}_\n#define ${name}_\n#include "${other}.idl"\n${name}\n#endif`;
    const files = { 'b.idl': guarded('b', 'a') };
    expect(preprocess(guarded('a', 'b'), { files })).toMatchObject({ text: 'b a', faults: [] });
    const lateGuard = '#include "b.idl"\n#ifndef a_\n#define a_\na\n#endif';
    expect(preprocess(lateGuard, { files })).toMatchObject({ text: 'a b', faults: [] });
  });

  test('files without them get an error that shows the circle', () => {
    expect(preprocess('#include "b.idl"', { files: { 'b.idl': '#include "a.idl"' } }).diagnostics).toMatchObject([
      { code: 'include-cycle', message: expect.stringContaining('a.idl → b.idl → a.idl') },
    ]);
  });

  test('each mistake is shown in its own file', () => {
    const { diagnostics } = read('#include "b.idl"\nstruct A { long; };', { files: { 'b.idl': '\n\n\nenum E {};' } });
    expect(diagnostics.map(({ file, location }) => `${file}:${location?.line}`)).toEqual(['a.idl:2', 'b.idl:4']);
  });

  test("a missing file stops the checking of names, unless it is the ORB's own", () => {
    expect(read('#include "b.idl"\nstruct A { B b; };').definitions).toBeUndefined();
    expect(read('#include <orb.idl>\nstruct A {};')).toMatchObject({
      definitions: [{ name: 'A' }],
      diagnostics: [{ severity: 'warning', code: 'orb-not-found' }],
    });
  });
});

test.each([
  ['#include "lost.idl"', 'include-not-found "lost.idl"'],
  ['#include lost.idl', 'expected lost.idl'],
  ['#inclde "b.idl"', 'unknown-directive inclde'],
  ["#error can't go on", 'error-directive error'],
  ['#warning old', 'warning-directive warning'],
  ['#ifdef A', 'unmatched-conditional ifdef'],
  ['#endif', 'unmatched-conditional endif'],
  ['#if 1\n#else\n#elif 1\n#endif', 'unmatched-conditional elif'],
  ['#if 1 / 0\n#endif', 'invalid-condition /'],
  ['#if 1.5\n#endif', 'invalid-condition 1.5'],
  ['#if 1 2\n#endif', 'expected 2'],
  ['#if ä\n#endif', 'invalid-character ä'],
  ['#if 0\n/* open\n#endif', 'unterminated-comment /*'],
  ['#define 1', 'expected 1'],
  ['#define A 1\n#define A 1\n#define A 2', 'macro-redefined A'],
  ['#define F(x) x\nF(1, 2)', 'macro-misused F'],
  ['#define F(x) x\nF(1', 'macro-misused F'],
  ['#define F(x) x ##', 'macro-misused ##'],
])('%j gives just %s', (source, fault) => {
  expect(preprocess(source).faults).toEqual([fault]);
});

test.each([
  ['doubles 60 times', `${lines(60, (n) => `#define M${n} M${n + 1} M${n + 1}`)}\nM0`, 'runaway-macro M0'],
  ['is 5,000 deep', `${lines(5_000, (n) => `#define M${n} M${n + 1}`)}\nM0`, 'runaway-macro M0'],
  ['nests its arguments', `#define F(x) x\n${'F('.repeat(5_000)}${')'.repeat(5_000)}`, 'runaway-macro F'],
  ['doubles a word', `#define P(x) x##x\n#define F(x) P(x)\n${'F('.repeat(60)}a${')'.repeat(60)}`, 'runaway-macro F'],
  ['is large and much used', `#define M ${'a'.repeat(10_000)}\n${'M '.repeat(1_000)}`, 'runaway-macro M'],
  ['stands for 5,000 brackets', `#define M ${'('.repeat(5_000)}\n#if M\n#endif`, 'too-deep M'],
])('a macro that %s is stopped', (_, source, fault) => {
  expect(preprocess(source).faults).toEqual([fault]);
});

test('includes that go too deep, or multiply, are stopped', () => {
  const chain = (count: number, text: (next: string) => string) =>
    Object.fromEntries(
      Array.from({ length: count + 1 }, (_, n) => [`${n}`, n < count ? text(`#include "${n + 1}"`) : '']),
    );
  const codes = (files: Record<string, string>) =>
    preprocess('#include "0"', { files }).diagnostics.map(({ code }) => code);
  expect(codes(chain(100, (next) => next))).toEqual(['too-deep']);
  expect(codes(chain(40, (next) => `{\n${next}\n}{\n${next}\n}`))).toEqual(['too-much-input']);
});
