import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { addCompileCommand } from '../../src/cli/compile.js';
import { reportFailure } from '../../src/cli/failure.js';

let folder: string;
beforeEach(() => void (folder = mkdtempSync(join(tmpdir(), 'eidl-'))));
afterEach(() => rmSync(folder, { recursive: true }));

function save(name: string, content: string | Uint8Array): string {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

async function esperantoCompile(...args: string[]) {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  try {
    const program = new Command().exitOverride();
    addCompileCommand(program);
    await program.parseAsync(['compile', '--out', folder, ...args], { from: 'user' }).catch((thrown) => {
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
    [[folder], /^.*it is a folder\.\n$/],
    [[source, '--out', source], /^error: Cannot write .*is a file, not a folder\.\n$/],
  ] as const) {
    expect(await esperantoCompile(...args)).toEqual({ exitCode: 1, stderr: expect.stringMatching(reason) });
  }
});

test.each(['utf8', 'utf16le', 'latin1'] as const)('a file saved as %s keeps its comments', async (encoding) => {
  await esperantoCompile(save('a.eidl', Buffer.from('/// Größe\r\nstruct A {};', encoding)));
  expect(readFileSync(join(folder, 'a.ts'), 'utf8')).toContain('/** Größe */');
});
