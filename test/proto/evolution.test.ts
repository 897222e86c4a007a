import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compile, findBreakingChanges } from '../../compiler/index.js';
import { numberOf } from '../../compiler/proto/numbers.js';
import { mapModel } from '../../tools/agent/mapping/index.js';
import { modelFrom } from './arbitraries.js';

const compiled = (text: string) => compile([{ path: 'a.eidl', text }], { target: 'proto' });
const numbersIn = (text: string) =>
  Object.fromEntries([...compiled(text).outputs[0].text.matchAll(/(\w+) = (\d+);/g)].map(([, name, n]) => [name, +n]));

/** Two names with one hash. */
const TWINS = ['f9427', 'f13223'];

describe('a number', () => {
  test('is the same in every release', () => {
    expect(numbersIn('struct P { long x; long color; }; enum E { OPEN }; interface I { long f(); };')).toEqual({
      x: 31773853,
      color: 0x0fa5dd70,
      E_UNSPECIFIED: 0,
      E_OPEN: numberOf({ name: 'OPEN' }),
      return_value: 37545383,
    });
  });

  test('stays as members are added, removed and reordered, in a base too', () => {
    const names = fc.shuffledSubarray([...'abcdefgh'], { minLength: 2 });
    const version = ([first, ...rest]: string[]) =>
      numbersIn(`struct Base { long ${first}; }; struct S : Base { long ${rest.join(', ')}; };
        enum E { ${[first, ...rest].map((name) => `m${name}`).join(', ')} };`);
    const all = version([...'abcdefgh']);
    fc.assert(
      fc.property(names, (some) => void expect(all).toMatchObject(version(some))),
      { seed: 18, numRuns: 20 },
    );
  });

  test('is the @id, unless proto3 forbids that', () => {
    const numbers = numbersIn(`struct S { @id(1) long a; @id(0) long b; @id(19000) long c; @id(1 << 30) long d; };
      enum E { @id(2) A }; bitmask M { @id(3) B }; union U switch (long) { case 0: @id(4) long e; };
      interface I { void f(@id(5) in long g); };`);
    const hashed = Object.fromEntries([...'bcd'].map((name) => [name, numberOf({ name })]));
    expect(numbers).toMatchObject({ a: 1, E_A: 2, M_B: 3, e: 4, g: 5, ...hashed });
  });

  test('that two members share is an error, for the agent too, and an @id mends it', () => {
    const [a, b] = TWINS;
    const clashing = `struct S { long ${a}; long ${b}; };`;
    expect(compiled(clashing)).toMatchObject({ ok: false, diagnostics: [{ code: 'proto-number-clash' }] });
    expect(() => mapModel(modelFrom(clashing))).toThrow('Give the newer one an unused @id');
    expect(compile([{ path: 'a.eidl', text: clashing }]).ok).toBe(true);
    expect(compiled(`struct S { long ${a}; @id(1) long ${b}; };`).ok).toBe(true);
  });
});

test('names that look alike keep their fields when they are reordered', () => {
  expect(numbersIn('struct S { long fooBar; long foo_bar; };')).toEqual(
    numbersIn('struct S { long foo_bar, fooBar; };'),
  );
});

describe('breaking', () => {
  const changes = (old: string, latest: string) =>
    findBreakingChanges([{ path: 'new.eidl', text: latest }], {
      against: [{ path: 'old.eidl', text: old }],
    }).changes.filter(({ direction }) => direction === 'old-program-to-new-agent');
  /** Warnings are in brackets. */
  const summary = (old: string, latest: string) =>
    changes(old, latest).map(({ severity, code, path }) =>
      severity === 'error' ? `${code} ${path}` : `(${`${code} ${path}`.trim()})`,
    );

  test.each([
    ['void f(in long a, in long b);', 'void f(@optional in long c, in long b, in long a);', []],
    ['void f(in long a);', 'void f(@id(1) in long a);', ['proto-renumbered a']],
    ['void f(in long x);', 'void f(@id(31773853) in long x);', []],
    ['solres void f(@id(1) out long a);', 'solres void f(@id(2) out long a);', ['proto-renumbered a']],
    ['void f(@optional @id(1) in long a);', 'void f(@optional @id(1) in long b);', ['proto-reused-number b']],
    [
      `void f(in long ${TWINS[0]});`,
      `void f(in long ${TWINS[0]}, @optional in long ${TWINS[1]});`,
      [`proto-reused-number ${TWINS[1]}`],
    ],
    ['enum E { A }; void f(in E e);', 'enum E { @id(1) A }; void f(in E e);', ['proto-renumbered e.A']],
    [
      'struct S { long a; }; void f(in map<string, sequence<S> > all);',
      'struct T { @id(1) long a; }; typedef sequence<T> Ts; void f(in map<string, Ts> all);',
      ['proto-renumbered all.a'],
    ],
    [
      'exception E { long n; }; void f() raises (E);',
      'exception E { @id(1) long n; }; void f() raises (E);',
      ['proto-renumbered E.n'],
    ],
    ['void f(in long a);', 'void f(@default(5) in long a);', ['(proto-retyped a)']],
    ['void f(in long a);', 'void f(@default(0) in long a);', []],
    ['void f(in sequence<long> a);', 'void f(@default("(1)") in sequence<long> a);', ['(proto-retyped a)']],
    ['void f(in sequence<long> a);', 'void f(@default("[]") in sequence<long> a);', []],
    ['void f(@max(9) in short a);', 'void f(@max(9) @min(-32768) in long long a);', ['(proto-retyped a)']],
    ['void f(in long a);', 'void f(in string a);', []],
    ['void get_x();', 'void get_x(); void GetX();', ['(proto-renamed)']],
    ['struct S { long a; }; void f();', 'struct S { @id(1) long a; }; void f();', ['(proto-renumbered S.a)']],
  ])('from %s to %s', (old, latest, expected) => {
    expect(summary(`interface I { ${old} };`, `interface I { ${latest} };`)).toEqual(expected);
  });

  test('says which @id keeps the number, also where types are all there is', () => {
    expect(changes('struct P { long x; };', 'struct P { @id(1) long x; };')).toMatchObject([
      {
        severity: 'error',
        subject: 'P',
        queued: false,
        message: "'P.x' had the number 31773853 in the .proto file, and has 1. Give it @id(31773853).",
      },
    ]);
  });

  test('notices an exception that moves to the package which modules in a circle share', () => {
    const old =
      'module a { struct S {}; exception E {}; interface I { void f() raises (E); }; }; module b { struct T { a::S s; }; };';
    expect(summary(old, `${old} module a { struct U { b::T t; }; };`)).toEqual(['(proto-renamed E)']);
  });
});
