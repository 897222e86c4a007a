import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compile, formatDiagnostic } from '../../compiler/index.js';

const compileText = (text: string) => compile([{ path: 'a.eidl', text }]);

/** Each diagnostic as its code and the text above its carets. */
function faults(text: string): string[] {
  return compileText(text).diagnostics.map(({ code, location }) => {
    const from = (location?.column ?? 1) - 1;
    return `${code} ${location?.lineText.slice(from, from + location.length) ?? ''}`.trim();
  });
}

test('an error shows the file, line, column and source line, and nothing is generated', () => {
  const { ok, outputs, diagnostics } = compileText(
    'struct Position {};\r\ninterface I {\r\n\tvoid go(in Postion to);\r\n};',
  );
  expect({ ok, outputs }).toEqual({ ok: false, outputs: [] });
  expect(diagnostics.map(formatDiagnostic)).toEqual([
    "a.eidl:3:13: error unknown-name: 'Postion' is not declared. Did you mean 'Position'?\n" +
      '  3 | \tvoid go(in Postion to);\n' +
      '    | \t           ^^^^^^^',
  ]);
});

describe.each(['oneway', 'notify'])('a %s method has no reply', (kind) => {
  test.each([
    ['long f()', 'long'],
    ['void f(out long a)', 'out'],
    ['void f(inout long a)', 'inout'],
    ['void f() raises (E)', 'E'],
  ])('so %s is refused', (method, culprit) => {
    expect(faults(`exception E {}; interface I { ${kind} ${method}; };`)).toEqual([`no-reply ${culprit}`]);
  });
});

test.each([
  ['struct A {}; enum A { X };', 'duplicate-name A'],
  ['struct A {}; module A { };', 'duplicate-name A'],
  ['struct A { long x; string x; };', 'duplicate-name x'],
  ['enum A { X, X };', 'duplicate-name X'],
  ['interface I { void f(); notify void f(); };', 'duplicate-name f'],
  ['interface I { void f(in long a, out long a); };', 'duplicate-name a'],
  ['exception E {}; interface I { void f() raises (E, ::E); };', 'duplicate-raises ::E'],
  ['struct A { Lost x, y; };', 'unknown-name Lost'],
  ['module m { struct A {}; }; struct B { A a; };', 'unknown-name A'],
  ['struct A { B b; }; struct B {};', 'used-before-declared B'],
  ['typedef A A;', 'used-before-declared A'],
  ['struct A {}; interface I { void f() raises (A); };', 'wrong-kind A'],
  ['exception E {}; struct A { E e; };', 'wrong-kind E'],
  ['module m {}; typedef m T;', 'wrong-kind m'],
  ['interface I { void f(out long returnValue); };', 'reserved-name returnValue'],
  ['interface I { long f(inout long returnValue); };', 'reserved-name returnValue'],
  ['interface I { void then(); };', 'reserved-name then'],
  ['interface I { void constructor(); };', 'reserved-name constructor'],
  ['exception then {};', 'reserved-name then'],
  ['exception E { @optional string message; };', 'renamed-field message'],
  ['exception E { string constructor; };', 'renamed-field constructor'],
  ['struct $A {};', 'reserved-name $A'],
  ['struct A { long $x; };', 'reserved-name $x'],
  ['struct default {};', 'reserved-name default'],
  ['struct string {};', 'reserved-name string'],
  ['interface I {}; struct IStubC {};', 'export-collision IStubC'],
  ['struct X {}; module a { struct X {}; };', 'export-collision X'],
  ['interface I { void f(long a); };', 'expected long'],
  ['interface I { oneway f(in long a); };', 'expected f'],
  ['interface I { onewy void f(); };', 'expected onewy'],
  ['struct A { void x; };', 'expected void'],
  ['enum A {};', 'expected }'],
  ['module m { struct A {};', 'expected'],
  ['struct A {}; };', 'expected }'],
  ['struct A { long größe; };', 'invalid-character öß'],
  ['struct A { /* long x; };', 'unterminated-comment /*'],
])('%s gives just %s', (text, fault) => {
  expect(faults(text)).toEqual([fault]);
});

test.each([
  ['const octet N = 255 + 1;', 'out-of-range 255 + 1'],
  ['const unsigned long N = -1;', 'out-of-range -1'],
  ['const long long N = 1 << 63;', 'out-of-range 1 << 63'],
  ['const long N = 1 << 65;', 'out-of-range 65'],
  ['const float F = 1e39;', 'out-of-range 1e39'],
  ['const string<2> S = "abc";', 'out-of-range "abc"'],
  ['typedef fixed<4, 2> Price; const Price P = 1.234d;', 'out-of-range 1.234d'],
  ['const long N = 1 / 0; const long M = N + 1; typedef long A[M];', 'division-by-zero 0'],
  ['const double D = 1e308 * 10;', 'overflow 1e308 * 10'],
  ['const double D = 1.5 % 2;', 'bad-operand 1.5 % 2'],
  ['const string S = -"a";', 'bad-operand -"a"'],
  ['const long N = "3";', 'wrong-value "3"'],
  ['const long N = 1.5;', 'wrong-value 1.5'],
  ['enum A { X }; enum B { Y }; const A C = Y;', 'wrong-value Y'],
  ['enum A { X }; enum B { X }; const A C = B::X;', 'wrong-value B::X'],
  ['const long N = N;', 'used-before-declared N'],
  ['struct S {}; const long N = S;', 'wrong-kind S'],
  ['const long N = 1; const long N = 2;', 'duplicate-name N'],
  ['typedef long T; typedef short T;', 'duplicate-name T'],
  ['struct A { long x[0], y; };', 'out-of-range 0'],
  ['struct A { sequence<long, -1> x, y; };', 'out-of-range -1'],
  ['typedef fixed<32, 2> F;', 'out-of-range 32'],
  ['typedef fixed<4, 5> F;', 'out-of-range 5'],
  ['struct A { fixed x, y; };', 'fixed-needs-digits fixed'],
  ['union U switch (float) { case 1: long a; };', 'wrong-kind float'],
  ['union U switch (long) { case 2: long a; case 1 + 1: long b; };', 'duplicate-label 1 + 1'],
  ['union U switch (long) { default: long a; default: long b; };', 'duplicate-label default'],
  ['union U switch (octet) { case 256: long a; };', 'out-of-range 256'],
  ['enum E { @value(1) A, @value(1) B };', 'duplicate-value B'],
  ['enum E { @default_literal A, @default_literal B };', 'bad-annotation @default_literal'],
  ['@bit_bound(2) bitmask M { A, B, C };', 'out-of-range C'],
  ['bitset B { bitfield<9, octet> a; };', 'out-of-range 9'],
  ['bitset B { bitfield<40> a, b; };', 'out-of-range B'],
  ['struct A { @default(300) octet x; };', 'out-of-range 300'],
  ['struct A { @default("(1, 2)") long x[3]; };', 'out-of-range "(1, 2)"'],
  ['struct A { @default long x; };', 'bad-annotation @default'],
  ['struct A { @optinal long x; };', 'misspelt-annotation @optinal'],
  ['interface I { @lease("soon") void f(); };', 'bad-annotation "soon"'],
  ['interface I { @lease("30") void f(); };', 'bad-annotation "30"'],
  ['interface I { @lease(30) void f(); };', 'bad-annotation 30'],
  ['interface I { @lease(30s) void f(); };', 'bad-annotation @lease(30s)'],
  ['interface I { @lease("0s") void f(); };', 'bad-annotation "0s"'],
  ['interface I { @lease void f(); };', 'bad-annotation @lease'],
  ['interface I { @lease(LOST) void f(); };', 'unknown-name LOST'],
  ['interface I { @priority(hihg) void f(); };', 'bad-annotation hihg'],
  ['interface I { @priority(1) void f(); };', 'bad-annotation 1'],
  ['interface I { @priority void f(); };', 'bad-annotation @priority'],
  ['interface I { @priorty(high) void f(); };', 'misspelt-annotation @priorty(high)'],
  ['@priority(high) interface I { void f(); };', 'bad-annotation @priority(high)'],
  ['interface I { @laese("1s") void f(); };', 'misspelt-annotation @laese("1s")'],
  ['interface I { void f(@lease("1s") in long a); };', 'bad-annotation @lease("1s")'],
  ['module m { @lease("1s") interface I { void f(); }; };', 'bad-annotation @lease("1s")'],
  ['struct A { @lease("1s") long x, y; };', 'bad-annotation @lease("1s")'],
  ['struct A { @range(min = 2, max = 1) long x; };', 'bad-annotation @range(min = 2, max = 1)'],
  ['typedef @max(5) long T; struct A { @min(6) T x; };', 'bad-annotation @min(6)'],
  ['struct A { @range(0, 9) long x; };', 'bad-annotation @range(0, 9)'],
  ['struct A { @max long x; };', 'bad-annotation @max'],
  ['struct A { @max(256) octet x; };', 'out-of-range 256'],
  ['struct A { @min("0") long x; };', 'wrong-value "0"'],
  ['struct A { @max(8) string x; };', 'bad-annotation @max(8)'],
  ['struct A { @max(8) sequence<A> x; };', 'bad-annotation @max(8)'],
  ['struct A { @max(8) Lost x; };', 'unknown-name Lost'],
  ['@max(8) struct A { long x; };', 'bad-annotation @max(8)'],
  ['enum E { @max(8) A };', 'bad-annotation @max(8)'],
  ['interface I { @max(8) void f(); };', 'bad-annotation @max(8)'],
  ['struct A { sequence<@lease("1s") long> x; };', 'bad-annotation @lease("1s")'],
  ['struct A { @rnage(min = 0, max = 1) long x; };', 'misspelt-annotation @rnage(min = 0, max = 1)'],
  ['struct A { @max(8) @default(9) long x; };', 'out-of-range 9'],
  ['struct A { @min(1) @default("(1, 0)") long x[2]; };', 'out-of-range "(1, 0)"'],
  ['@default(9) typedef long T; struct A { @max(8) T x; };', 'out-of-range x'],
  ['@max(8) const long N = 9;', 'out-of-range 9'],
  ['@max(100) const fixed N = 100.5d;', 'out-of-range 100.5d'],
  ['union U switch (@max(8) long) { case 9: long a; };', 'out-of-range 9'],
  ['typedef @max(1) long T; typedef @max(2) long T;', 'duplicate-name T'],
  ['struct A { A inner; };', 'endless-type inner'],
  ['struct B; struct A { B b[2]; }; struct B { A a; };', 'endless-type a'],
  ['struct A; union A switch (long) { case 1: long a; };', 'duplicate-name A'],
  ['struct A { long x; }; struct B : A { long x; };', 'duplicate-name x'],
  ['struct A : A {};', 'incomplete-base A'],
  ['interface A; interface B : A {};', 'incomplete-base A'],
  ['struct A {}; interface B : A {};', 'wrong-kind A'],
  ['interface A {}; interface B : A, ::A {};', 'duplicate-base ::A'],
  ['interface A { void f(); }; interface B : A { void f(); };', 'duplicate-name f'],
  ['interface A { attribute long x; }; interface B : A { attribute long x; };', 'duplicate-name x'],
  ['interface A { void f(); }; interface B { void f(); }; interface C : A, B {};', 'inherited-clash C'],
  ['interface A { enum T {X}; }; interface B { enum T {X}; }; interface C : A, B { T f(); };', 'ambiguous-name T'],
  ['native Handle;', 'cannot-cross Handle'],
  ['local interface L {};', 'cannot-cross L'],
  ['valuetype V { void f(); };', 'cannot-cross V'],
  ['struct Lost; typedef sequence<Lost> All;', 'cannot-cross Lost'],
])('%s gives just %s', (text, fault) => {
  expect(faults(text)).toEqual([fault]);
});

test.each([
  ['struct A { number x; };', 'double'],
  ['struct A { bool x; };', 'boolean'],
  ['struct A { String x; };', 'string'],
  ['struct A { dobule x; };', 'double'],
  ['module geo { struct Point {}; }; typedef Point P;', 'geo::Point'],
  ['module geo { struct Point {}; }; typedef goe::Piont P;', 'geo::Point'],
  ['exception Jammed {}; struct Jamned {}; interface I { void f() raises (Jamed); };', 'Jammed'],
  ['const long LIMIT = 3; typedef long A[LIMT];', 'LIMIT'],
  ['module m { enum E { OPEN }; }; struct A { @default(OPNE) m::E e; };', 'OPEN'],
  ['interface A { typedef long Count; }; interface B : A { Cuont f(); };', 'Count'],
])('%s suggests %s', (text, meant) => {
  expect(compileText(text).diagnostics).toMatchObject([
    { code: 'unknown-name', message: expect.stringContaining(`Did you mean '${meant}'?`) },
  ]);
});

test('a chain of bases, or of constants that square each other, is cut short', () => {
  const lines = (line: (n: number) => string) => Array.from({ length: 300 }, (_, n) => line(n)).join('\n');
  expect(faults(`interface I0 {};\n${lines((n) => `interface I${n + 1} : I${n} {};`)}`)).toEqual([
    'too-many-bases I256',
  ]);
  const squares = `const double N0 = 2;\n${lines((n) => `const double N${n + 1} = N${n} * N${n};`)}`;
  expect(faults(squares)).toEqual(['overflow N9 * N9']);
});

test('one run reports every mistake once, in reading order', () => {
  const text = `interface I {
    oneway long a();
    void b(in long)
    ;
    void c()
    void then();
  }
  struct S { long x; long x; };`;
  const found = compileText(text).diagnostics.map(({ code, location }) => `${location?.line} ${code}`);
  expect(found).toEqual([
    '2 no-reply',
    '3 expected',
    '5 expected',
    '6 reserved-name',
    '7 expected',
    '8 duplicate-name',
  ]);
});

test('a duplicate in a second file points back at the first', () => {
  const { diagnostics } = compile([
    { path: 'a.eidl', text: 'module m {\n  struct A {};\n};' },
    { path: 'b.eidl', text: 'module m { struct A {}; };' },
  ]);
  expect(diagnostics).toMatchObject([{ file: 'b.eidl', message: expect.stringContaining('a.eidl:2:10') }]);
});

test('a file with nothing in it compiles, with a warning', () => {
  expect(compileText('// soon\n')).toMatchObject({
    ok: true,
    diagnostics: [{ severity: 'warning', code: 'empty-file' }],
  });
});

test('deep nesting and floods of mistakes end in a short report', () => {
  expect(faults('module m { '.repeat(20_000) + '};'.repeat(20_000))).toEqual(['too-deep {']);
  expect(faults(`typedef ${'sequence<'.repeat(20_000)}`)).toEqual(['too-deep sequence']);
  const { diagnostics } = compileText('\x1b;'.repeat(5_000));
  expect(diagnostics).toHaveLength(101);
  expect(diagnostics.at(-1)?.code).toBe('too-many-errors');
  for (const shown of diagnostics.map(formatDiagnostic)) {
    expect(shown.length).toBeLessThan(600);
    expect(shown).not.toContain('\x1b');
  }
});

test('a call with the wrong arguments says what it takes', () => {
  expect(() => compile('a.eidl' as never)).toThrow(/array of paths/);
  expect(() => compile([], { target: 'java' as never })).toThrow(/"java"\. Use "ts", "js" or "proto"/);
});

test('however a file is mangled, it compiles or gets a located error', () => {
  const pieces = readFileSync(new URL('warehouse.eidl', import.meta.url), 'utf8').split(/\b/);
  const edit = fc.tuple(fc.nat(pieces.length), fc.nat(3), fc.oneof(fc.constantFrom(...pieces), fc.string()));
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) => {
    const mangled = edits.reduce((all, [at, removed, piece]) => all.toSpliced(at, removed, piece), pieces);
    const { ok, outputs, diagnostics } = compileText(mangled.join(''));
    if (ok) return;
    expect(outputs).toEqual([]);
    expect(diagnostics.map(formatDiagnostic)[0]).toMatch(/^a\.eidl:\d+:\d+: error .*\n.*\n.*\^$/);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('@optional or @default on a method is said to have no effect', () => {
  const { ok, diagnostics } = compileText('interface I { @optional long f(); @default(1) long g(); };');
  expect(ok).toBe(true);
  expect(diagnostics.map(({ code }) => code)).toEqual(['misplaced-annotation', 'misplaced-annotation']);
});

test('a type may be called optional', () => {
  expect(faults('typedef long optional; struct A { optional a; };')).toEqual([]);
});

test('an include folder that does not exist is named, unless texts stand in it', () => {
  const { diagnostics } = compile([{ path: 'texts/a.eidl', text: 'struct A {};' }], {
    includePaths: ['lost', 'texts'],
  });
  expect(diagnostics).toMatchObject([{ severity: 'warning', code: 'no-include-folder', file: 'lost' }]);
});
