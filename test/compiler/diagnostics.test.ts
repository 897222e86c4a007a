import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compile, formatDiagnostic } from '../../src/compiler/index.js';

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
    'struct Fine {};\r\ninterface I {\r\n\tvoid go(in Postion to);\r\n};',
  );
  expect({ ok, outputs }).toEqual({ ok: false, outputs: [] });
  expect(diagnostics.map(formatDiagnostic)).toEqual([
    "a.eidl:3:13: error unknown-name: 'Postion' is not declared. Check its spelling, or pass the file that declares it.\n" +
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
  ['module m { struct A {}; }; module n { module m {}; typedef m::A B; };', 'unknown-name m::A'],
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
  ['exception E { long message; };', 'reserved-name message'],
  ['exception E { string constructor; };', 'reserved-name constructor'],
  ['struct $A {};', 'reserved-name $A'],
  ['struct A { long $x; };', 'reserved-name $x'],
  ['struct default {};', 'reserved-name default'],
  ['struct string {};', 'reserved-name string'],
  ['interface I {}; struct IStubC {};', 'export-collision IStubC'],
  ['struct X {}; module a { struct X {}; };', 'export-collision X'],
  ['module m { struct X {}; }; module M { struct Y {}; };', 'file-collision Y'],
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
  ['#include "b.idl"\nstruct A { FromB b; };', '#include "b.idl"'],
  ['const long N = 3;', 'const'],
  ['union U switch (long) { case 1: long a; };', 'union'],
  ['interface I { readonly attribute long a; };', 'readonly'],
  ['interface B {}; interface I : B { void f(); };', ':'],
  ['interface I;', 'I'],
  ['interface I { void f(in I peer); };', 'I'],
  ['struct A { sequence<A> children; };', 'A'],
  ['struct A { long x[3]; };', '['],
  ['struct A { string<8> x; };', '<'],
  ['struct A { sequence<long, 8> x; };', ','],
  ['struct A { map<long, long> x; };', 'map'],
  ['struct A { any x; };', 'any'],
  ['struct A { int32 x; };', 'int32'],
  ['struct A { long double x; };', 'long'],
  ['struct A { @key long x; };', '@'],
  ['struct A { long __proto__; };', '__proto__'],
  ['typedef struct A { long x; } B;', 'struct'],
])('the OMG IDL in %j is refused as unsupported', (text, culprit) => {
  expect(faults(text)).toEqual([`unsupported ${culprit}`]);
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
  expect(() => compile([], { target: 'java' as never })).toThrow(/"java"\. Use "ts" or "js"/);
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
