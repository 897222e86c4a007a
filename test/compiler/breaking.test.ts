import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Command } from 'commander';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { addBreakingCommand } from '../../tools/cli/compiler-commands.js';
import { findBreakingChanges } from '../../compiler/index.js';
import { ByteWriter } from '../../shared/base/bytes.js';
import { defineInterface, wire } from '../../device/index.js';

function compare(old: string, latest: string) {
  const result = findBreakingChanges([{ path: 'new.eidl', text: latest }], {
    against: [{ path: 'old.eidl', text: old }],
  });
  expect(result.diagnostics).toEqual([]);
  return result;
}

/** Each change as who starts the exchange, its code and its path. Warnings are in brackets. */
function changes(old: string, latest: string): string[] {
  return compare(old, latest).changes.map(({ severity, direction, code, path }) => {
    const text = `${direction.split('-to-')[0]} ${code} ${path}`.trim();
    return severity === 'error' ? text : `(${text})`;
  });
}

test.each([
  ['void f(in long a, in long b);', 'void f(in long b, in long a);', []],
  ['void f();', 'void f(@optional in long a, @default(1) in long b, @optional out long c);', []],
  ['void f();', 'void f(in long a);', ['old-caller missing-field a']],
  ['void f(in long a);', 'void f(in long b);', ['old-caller missing-field b', 'new-caller missing-field a']],
  ['void f(@optional in long a);', 'void f(in long a);', ['old-caller missing-field a']],
  ['void f(@default(1) in long a);', 'void f(in long a);', ['(old-program proto-retyped a)']],
  ['void f(@optional in long a);', 'void f();', ['(old-caller ignored-field a)']],
  ['void f();', 'long f();', ['new-caller missing-field returnValue']],
  ['void f(out long a);', 'void f();', ['old-caller missing-field a']],
  ['void f(in short a);', 'void f(in long a);', ['new-caller may-not-fit a']],
  ['short f();', 'long f();', ['old-caller may-not-fit returnValue']],
  ['void f(in long a);', 'void f(in string a);', ['old-caller changed-type a', 'new-caller changed-type a']],
  ['notify void f();', 'notify void f(in long a);', ['old-server missing-field a']],
  ['solres void f(out long a);', 'solres void f();', ['old-server missing-field a']],
  ['void f();', 'oneway void f();', ['old-caller changed-kind', 'new-caller changed-kind']],
  ['void f(); void g();', 'void f();', ['old-caller removed-method']],
  ['void f();', 'void f(); notify void g();', ['(new-server added-method)']],
  ['attribute long x;', 'readonly attribute long x;', ['old-caller removed-method']],
  ['void f();', 'exception E {}; void f() raises (E);', ['(old-caller unknown-exception)']],
  [
    'exception E {}; void f() raises (E);',
    'exception E { long n; }; void f() raises (E);',
    ['new-caller missing-field n'],
  ],
])('from %s to %s', (old, latest, expected) => {
  expect(changes(`interface I { ${old} };`, `interface I { ${latest} };`)).toEqual(expected);
});

test.each([
  ['struct T { long a; };', 'struct S { long a; }; typedef S T;', []],
  ['enum T { A, B };', 'enum T { B, @value(7) A };', []],
  ['enum T { A };', 'enum T { A, B };', ['new-caller unknown-member t']],
  ['enum T { A, B };', 'enum T { A };', ['old-caller unknown-member t']],
  ['enum T { @default_literal A };', 'enum T { @default_literal A, B };', ['(new-caller unknown-member t)']],
  ['bitmask T { A };', 'bitmask T { B, A };', ['(new-caller unknown-flag t)']],
  ['bitset T { bitfield<3> a; };', 'bitset T { bitfield<4> a; };', ['new-caller may-not-fit t.a']],
  ['typedef map<string, long> T;', 'typedef map<string, short> T;', ['old-caller may-not-fit t.values()[]']],
  ['typedef string T;', 'valuetype T string;', ['new-caller may-be-null t']],
  ['typedef long T;', 'typedef any T;', ['new-caller changed-type t']],
  [
    'interface A {}; interface B : A {}; typedef B T;',
    'interface A {}; typedef A T;',
    ['new-caller changed-reference t'],
  ],
  ['struct T { sequence<T> all; };', 'struct T { sequence<T> all; long n; };', ['old-caller missing-field t.n']],
  [
    'union T switch (long) { case 1: long a; };',
    'union T switch (long) { case 1: long a; case 2: long b; };',
    ['(old-caller claimed-label t)', '(new-caller unknown-case t)'],
  ],
  [
    'union T switch (long) { case 1: long a; default: long z; };',
    'union T switch (long) { case 1: long a; case 2: long b; default: long z; };',
    ['old-caller changed-case t', 'new-caller changed-case t'],
  ],
  [
    'union T switch (boolean) { case TRUE: short a; case FALSE: long b; };',
    'union T switch (boolean) { case TRUE: long a; default: long b; };',
    ['new-caller may-not-fit t.a'],
  ],
])('an argument that goes from %s to %s', (old, latest, expected) => {
  const use = 'interface I { void f(in T t); };';
  expect(changes(old + use, latest + use)).toEqual(expected);
});

test('the verdict on a changed type is what the runtime does with its extreme values', () => {
  const types = [
    ['boolean', wire.boolean, [true]],
    ['octet', wire.octet, [0, 255]],
    ['int8', wire.int8, [-128, 127]],
    ['short', wire.short, [-32768, 32767]],
    ['long', wire.long, [-(2 ** 31), 2 ** 31 - 1]],
    ['uint32', wire.unsignedLong, [2 ** 32 - 1]],
    ['int64', wire.longLong, [-(2n ** 63n), 2n ** 63n - 1n]],
    ['float', wire.float, [0.5, 3e38]],
    ['double', wire.double, [0.5, 1e300]],
    ['fixed<5, 2>', wire.fixed(5, 2), ['-999.99']],
    ['fixed<12, 2>', wire.fixed(12, 2), ['-9999999999.99']],
    ['char', wire.char, ['ÿ']],
    ['wchar', wire.wchar, ['😀']],
    ['string<3>', wire.boundedString(3), ['abc']],
    ['string', wire.string, ['abcd']],
    ['Word', wire.enumeration('Word', ['NO', 'YES']), ['NO', 'YES']],
    ['sequence<octet>', wire.octets, [new Uint8Array([0, 1, 255])]],
    ['sequence<short, 2>', wire.sequence(wire.short, 2), [[], [-32768, 1]]],
    ['Pair', wire.array(wire.short, 2), [[-32768, 1]]],
    ['Object', wire.reference('Object'), [null, 'hub@north/dispatch']],
  ];
  const idl = (type) => `enum Word { NO, YES }; typedef short Pair[2]; interface I { void f(in ${type} a); };`;
  const method = (a) => defineInterface('I', { f: { kind: 'reqres', in: { a } } }).methods.get('f');
  for (const [sentName, sent, samples] of types) {
    for (const [readName, read] of types) {
      const arrives = samples.every((a) => {
        const writer = new ByteWriter();
        method(sent).writeArguments(writer, { a });
        try {
          return Boolean(method(read).readArguments(writer.finish()));
        } catch {
          return false;
        }
      });
      const isSafe = !compare(idl(sentName), idl(readName)).changes.some(({ queued }) => queued);
      expect(isSafe, `${sentName} read as ${readName}`).toBe(arrives);
    }
  }
});

test('inheritance: a change in a base is told once, and a method cannot move', () => {
  const old = 'interface A { void f(); void g(); }; interface B : A { void h(); };';
  const subjects = (latest: string) => [...new Set(compare(old, latest).changes.map((c) => `${c.subject} ${c.code}`))];
  expect(subjects(old.replace('f()', 'f(in long a)'))).toEqual(['A.f missing-field']);
  expect(subjects(old.replace(' : A', ''))).toEqual(['B.f removed-method', 'B.g removed-method']);
  expect(subjects(old.replace('B', 'C'))).toEqual(['B removed-interface']);
  expect(subjects('interface A { void f(); void g(); void h(); }; interface B : A {};')).toEqual([
    'A.h added-method',
    'B.h moved-method',
  ]);
});

test('types that no method uses break only where there are no methods', () => {
  const old = 'struct Inner { long a; }; struct Outer { Inner inner; };';
  const latest = old.replace('long a;', 'long a, b;');
  const methods = 'interface I { void f(); };';
  expect(changes(old, latest)).toEqual(['old-writer missing-field Inner.b']);
  expect(changes(old + methods, latest + methods)).toEqual(['(old-writer missing-field Inner.b)']);
});

test('a change at the end of a long chain of types is found', () => {
  const chain = Array.from({ length: 5000 }, (_, n) => `struct S${n + 1} { S${n} s; };`).join('\n');
  const idl = (type: string) => `struct S0 { ${type} x; };\n${chain}\ninterface I { void f(in S5000 s); };`;
  expect(compare(idl('long'), idl('short')).changes).toMatchObject([{ code: 'may-not-fit', location: { line: 1 } }]);
});

describe('esperanto breaking', () => {
  let folder: string;
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'breaking-'));
    for (const [version, extra] of [
      ['old', ''],
      ['new', 'string unit;'],
    ]) {
      save(`${version}/inc/items.idl`, `struct Item { long count; ${extra} };`);
      save(
        `${version}/shop.eidl`,
        '#include <items.idl>\ninterface Shop { oneway void order(in sequence<Item> items); };',
      );
    }
    save('old/other.eidl', 'interface Other { void f(); };');
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  function save(name: string, text: string): void {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }

  async function esperantoBreaking(line: string) {
    const printed = { stdout: '', stderr: '' };
    const spies = ['stdout', 'stderr'].map((name) =>
      vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((printed[name] += text))),
    );
    const program = new Command().exitOverride();
    addBreakingCommand(program);
    try {
      const words = line.split(' ').map((word) => (word.startsWith('-') ? word : join(folder, word)));
      await program.parseAsync(['breaking', ...words], { from: 'user' });
      return { ...printed, exitCode: process.exitCode ?? 0 };
    } finally {
      process.exitCode = undefined;
      for (const spy of spies) spy.mockRestore();
    }
  }

  test.each([
    'new/shop.eidl --against old',
    'new/shop.eidl --against old/shop.eidl',
    '--against old/shop.eidl new/shop.eidl',
  ])("%s reads the old version's own includes", async (line) => {
    const { stdout, exitCode } = await esperantoBreaking(`${line} -I new/inc --json`);
    expect(exitCode).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({
      subject: 'Shop.order',
      path: 'items[].unit',
      direction: 'old-caller-to-new-server',
      queued: true,
      file: join(folder, 'new/inc/items.idl'),
    });
  });

  test.each([
    'ros/nav/msg/Path.idl --against ros0/nav/msg/Path.idl -I ros',
    'ros/nav --against ros0/nav -I ros',
    'ros/nav/msg/Path.idl --against ros0 -I ros',
    'ros/nav/msg/Path.idl --against checkout/ros/nav/msg/Path.idl -I ros',
  ])('%s finds the include folder in the old tree', async (line) => {
    for (const tree of ['ros', 'ros0', 'checkout/ros']) {
      save(`${tree}/geo/msg/Point.idl`, `struct Point { double x; ${tree === 'ros' ? 'double z;' : ''} };`);
      save(`${tree}/nav/msg/Path.idl`, '#include "geo/msg/Point.idl"\nstruct Path { Point end; };');
    }
    const outcome = await esperantoBreaking(line);
    expect(outcome).toEqual({
      stdout: expect.stringContaining('Point.z'),
      stderr: '1 breaking change.\n',
      exitCode: 1,
    });
  });

  test('an old version that has to read a new include gives no all-clear', async () => {
    rmSync(join(folder, 'old/inc'), { recursive: true });
    const { stderr } = await esperantoBreaking('new/shop.eidl --against old/shop.eidl -I new/inc');
    expect(stderr).toMatch(/items\.idl: warning shared-include: .*\n1 warning\.\n$/);
  });

  test('a type with no counterpart is told of, unless it was compared through another', async () => {
    save('a.idl', 'struct Gone { long x; }; struct Inner { long x; }; struct Outer { Inner i; };');
    save('b.idl', 'struct Renamed { long x; }; struct Outer { Renamed i; };');
    const outcome = await esperantoBreaking('b.idl --against a.idl');
    expect(outcome).toEqual({
      stdout: expect.stringContaining('warning removed-type: Gone'),
      stderr: '1 warning.\n',
      exitCode: 0,
    });
  });

  test('two folders are compared whole', async () => {
    const { stdout, stderr } = await esperantoBreaking('new --against old -I new/inc');
    expect(stdout).toContain('error removed-interface: Other, old caller to new server, and queued tuples:');
    expect(stderr).toBe('2 breaking changes.\n');
  });

  test('the same version breaks nothing', async () => {
    const outcome = await esperantoBreaking('old/other.eidl --against old/other.eidl');
    expect(outcome).toEqual({ stdout: '', stderr: 'Nothing breaks.\n', exitCode: 0 });
  });

  test('a version that cannot be read is a failure, not a pass', async () => {
    const outcome = await esperantoBreaking('old/other.eidl --against lost.eidl');
    expect(outcome).toMatchObject({ stderr: expect.stringContaining('unreadable-file'), exitCode: 1 });
    mkdirSync(join(folder, 'empty'));
    await expect(esperantoBreaking('old/other.eidl --against empty')).rejects.toThrow(/no \.eidl or \.idl file/);
  });
});
