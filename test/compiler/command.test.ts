import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Command } from 'commander';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { addCheckCommand, addCompileCommand } from '../../tools/cli/compiler-commands.js';
import { reportFailure } from '../../tools/cli/terminal.js';
import { watch } from '../../compiler/compile.js';

let folder: string;
beforeEach(() => void (folder = mkdtempSync(join(tmpdir(), 'eidl-'))));
afterEach(() => rmSync(folder, { recursive: true }));

function save(name: string, content: string | Uint8Array): string {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const esperantoCompile = (...args: string[]) => esperanto('compile', '--out', folder, ...args);

async function esperanto(...args: string[]) {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  try {
    const program = new Command().exitOverride();
    addCompileCommand(program);
    addCheckCommand(program);
    await program.parseAsync(args, { from: 'user' }).catch((thrown) => {
      process.exitCode = reportFailure(thrown);
    });
    return { exitCode: process.exitCode ?? 0, stderr: write.mock.calls.map(([text]) => text).join('') };
  } finally {
    process.exitCode = undefined;
    write.mockRestore();
  }
}

test('files compile together, and one named twice counts once', async () => {
  const types = save('types.eidl', 'module geo { struct Point { double x; }; };');
  const door = save('door.eidl', 'interface Door { geo::Point where(); };');
  expect(await esperantoCompile(types, door, types, '--target', 'js')).toEqual({ exitCode: 0, stderr: '' });
  expect(readdirSync(folder).sort()).toEqual(['door.d.ts', 'door.eidl', 'door.js', 'geo.d.ts', 'geo.js', 'types.eidl']);
});

test('a mistake in one file leaves the output of all as it was', async () => {
  const good = save('good.eidl', 'struct A {};');
  await esperantoCompile(good);
  const before = readFileSync(join(folder, 'good.ts'), 'utf8');
  save('good.eidl', 'struct B {};');
  const result = await esperantoCompile(good, save('bad.eidl', 'struct C { D d; };'));
  expect(result).toEqual({ exitCode: 1, stderr: expect.stringContaining('bad.eidl:1:12: error unknown-name') });
  expect(readFileSync(join(folder, 'good.ts'), 'utf8')).toBe(before);
});

test('recompiling touches a file only if it has changed', async () => {
  const source = save('a.eidl', 'struct A {};');
  const output = join(folder, 'a.ts');
  await esperantoCompile(source);
  utimesSync(output, 0, 0);
  await esperantoCompile(source);
  expect(statSync(output).mtimeMs).toBe(0);
  await esperantoCompile(save('a.eidl', 'struct B {};'));
  expect(readFileSync(output, 'utf8')).toContain('export const B');
});

test('a hand-written file is never replaced', async () => {
  const mine = save('b.ts', 'export const mine = 1;');
  const result = await esperantoCompile(save('a.eidl', 'struct A {}; module b { struct B {}; };'));
  expect(result).toEqual({ exitCode: 1, stderr: expect.stringContaining('b.ts: it is not a generated file') });
  expect(readFileSync(mine, 'utf8')).toBe('export const mine = 1;');
  expect(readdirSync(folder).sort()).toEqual(['a.eidl', 'b.ts']);
});

test('a path that cannot be used gives one line that says why', async () => {
  const source = save('a.eidl', 'struct A {};');
  for (const [args, reason] of [
    [[join(folder, 'lost.eidl')], /^.*lost\.eidl: .*it does not exist\.\n$/],
    [[source, '--out', source], /^error: Cannot write .*is a file, not a folder\.\n$/],
  ] as const) {
    expect(await esperantoCompile(...args)).toEqual({ exitCode: 1, stderr: expect.stringMatching(reason) });
  }
});

const sample = readFileSync(new URL('everything.idl', import.meta.url), 'utf8');

test.each([
  ['a BOM', Buffer.from(`\uFEFF${sample}`)],
  ['CRLF', Buffer.from(sample.replaceAll('\n', '\r\n'))],
  ['UTF-16', Buffer.from(`\uFEFF${sample}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${sample}`, 'utf16le').swap16()],
  ['a stray byte in a comment', Buffer.concat([Buffer.from('// caf\xe9\n', 'latin1'), Buffer.from(sample)])],
])('a file saved with %s compiles alike, named or included', async (_, bytes) => {
  const generated = async (...args: string[]) => {
    expect((await esperantoCompile(...args)).exitCode).toBe(0);
    const text = readFileSync(join(folder, 'depot.ts'), 'utf8');
    rmSync(join(folder, 'depot.ts'));
    return text;
  };
  const plain = await generated(save('a.idl', sample));
  expect(plain).toContain('Größe, façade and señal.');
  expect(await generated(save('a.idl', bytes))).toBe(plain);
  expect(await generated(save('b.idl', '#include "a.idl"'))).toBe(plain);
});

test.each([
  ['a string in Windows-1252', Buffer.from('// caf\xe9\nconst string SIGN = "\x80";', 'latin1'), '2:21'],
  ['UTF-16 without a BOM', Buffer.from('struct A {};', 'utf16le'), '1:2'],
])('a file with %s is refused at that place, named or included', async (_, bytes, place) => {
  const path = save('a.idl', bytes);
  for (const input of [path, save('b.idl', '#include "a.idl"')]) {
    const { exitCode, stderr } = await esperanto('check', input);
    expect(exitCode).toBe(1);
    expect(stderr.match(/^.* error .*$/gm)).toEqual([
      `${path}:${place}: error not-utf-8: This file is not UTF-8 text. Save it as UTF-8.`,
    ]);
  }
});

test('-I and -D reach the preprocessor, and a missing -I is suggested', async () => {
  save('geo/msg/Point.idl', '#if WIDE\nstruct Point { REAL x; };\n#endif');
  const pose = save('geo/msg/Pose.idl', '#include "geo/msg/Point.idl"\nstruct Pose { Point at; };');
  expect(await esperanto('check', pose)).toEqual({ exitCode: 1, stderr: expect.stringContaining(`Add -I ${folder},`) });
  expect(await esperanto('check', pose, `-I${folder}`, '-DWIDE', '-D', 'REAL=double')).toEqual({
    exitCode: 0,
    stderr: '',
  });
  expect(await esperanto('check', pose, '-D', 'a b')).toEqual({
    exitCode: 2,
    stderr: expect.stringContaining('"a b"'),
  });
  expect(readdirSync(folder)).toEqual(['geo']);
});

test('a file may be both named and included, in either order', async () => {
  const [a, b] = [save('a.idl', 'struct A {};'), save('b.idl', '#include "a.idl"\nstruct B { A a; };')];
  expect(await esperanto('check', a, b)).toEqual({ exitCode: 0, stderr: '' });
  expect(await esperanto('check', b, a)).toEqual({ exitCode: 0, stderr: '' });
});

test('--json prints one diagnostic a line, on stdout', async () => {
  const file = save('a.idl', 'struct A { Lost a; };\nstruct B { long; };');
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const result = await esperanto('check', file, '--json');
  const lines = write.mock.calls
    .map(([text]) => text)
    .join('')
    .trimEnd()
    .split('\n');
  write.mockRestore();
  expect(result).toEqual({ exitCode: 1, stderr: '' });
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { severity: 'error', code: 'unknown-name', file, location: { line: 1, column: 12 } },
    { severity: 'error', code: 'expected', file, location: { line: 2, column: 16 } },
  ]);
});

test('watching follows an included file as it appears, breaks and is mended', async () => {
  const main = save('a.idl', '#include "later/b.idl"\nstruct A { B b; };');
  const results = watch([main], {});
  const codes = async () => (await results.next()).value.diagnostics.map(({ code }) => code);
  expect(await codes()).toEqual(['include-not-found']);
  save('later/b.idl', 'struct B { long; };');
  expect(await codes()).toEqual(['expected']);
  save('later/b.idl', 'struct B { long x; };');
  expect(await codes()).toEqual([]);
  rmSync(main);
  expect(await codes()).toEqual(['unreadable-file']);
});

test('a folder stands for the files under it, and compiling one of them alone warns of what is dropped', async () => {
  const point = save('ros/geo/Point.idl', 'module geo { struct Point { double x; }; };');
  save('ros/geo/Size.idl', 'module geo { struct Size { double x; }; };');
  const quiet = { exitCode: 0, stderr: '' };
  expect(await esperanto('check', join(folder, 'ros'))).toEqual(quiet);
  expect(await esperantoCompile(point, '--target', 'js')).toEqual(quiet);
  expect(await esperantoCompile(join(folder, 'ros'), '--target', 'js')).toEqual(quiet);
  expect(readFileSync(join(folder, 'geo.js'), 'utf8')).toContain('export const Size');
  expect(await esperantoCompile(point, '--target', 'js')).toEqual({
    exitCode: 0,
    stderr: expect.stringMatching(/^.*geo\.js: warning dropped-source: .* from Size\.idl\. .*\n$/),
  });
});

test('a folder without sources is refused', async () => {
  expect((await esperanto('check', folder)).stderr).toContain('has no .eidl or .idl file');
});

test('watching a folder notices a new file, and outlasts its being empty', async () => {
  const first = save('a.idl', 'struct A {};');
  const results = watch([folder], {});
  const paths = async () => (await results.next()).value.outputs.map(({ path }) => path);
  expect(await paths()).toEqual(['a.ts']);
  const second = save('b.idl', 'struct B {};');
  expect(await paths()).toEqual(['a.ts', 'b.ts']);
  for (const file of [first, second]) rmSync(file);
  expect(await paths()).toEqual([]);
  save('c.idl', 'struct C {};');
  expect(await paths()).toEqual(['c.ts']);
});
