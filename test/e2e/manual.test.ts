import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { findPython, grpcObstacle } from '../support/grpc-tools.js';
import { blocksOf, followPage, followReadme, openShell } from '../support/manual.js';
import { namespaceObstacle } from '../support/namespaces.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const obstacle = namespaceObstacle();

/** Stands in for installing the packed package, which needs a registry. `npm run test:install` does that. */
function link(folder: string) {
  const { bin } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  mkdirSync(join(folder, 'node_modules/.bin'), { recursive: true });
  symlinkSync(ROOT, join(folder, 'node_modules/esperanto-broker'));
  symlinkSync(join(ROOT, bin.esperanto), join(folder, 'node_modules/.bin/esperanto'));
  for (const path of ['node_modules/.bin/esbuild', 'node_modules/better-sqlite3'])
    symlinkSync(join(ROOT, path), join(folder, path));
}

test("the tutorial's commands work as printed", { timeout: 180_000 }, async ({ skip }) => {
  if (obstacle) skip(obstacle);
  const folder = scratchFolder();
  await followPage('docs/guides/tutorial.md', folder, () => link(folder));
  expect(readFileSync(join(folder, 'report.html'), 'utf8')).toContain('1. Once: held');
});

test("the README's commands and code work as printed", { timeout: 180_000 }, async ({ skip }) => {
  if (obstacle) skip(obstacle);
  const folder = scratchFolder();
  await followReadme(folder, () => link(folder));
});

/** Makes `python3` the one that has gRPC, as activating a virtual environment would. */
function activatePython() {
  const folder = scratchFolder();
  const python = execFileSync(findPython(), ['-c', 'import sys; print(sys.executable)'], { encoding: 'utf8' }).trim();
  writeFileSync(join(folder, 'python3'), `#!/bin/sh\nexec '${python}' "$@"\n`, { mode: 0o755 });
  vi.stubEnv('PATH', folder + delimiter + process.env.PATH);
}

test('the guide to Python and C++ works as printed', { timeout: 600_000 }, async ({ skip }) => {
  const lack = obstacle ?? grpcObstacle('python') ?? grpcObstacle('cpp');
  if (lack) skip(lack);
  const folder = scratchFolder();
  link(folder);
  activatePython();
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  await followPage('docs/guides/python-and-cpp.md', folder);
});

test('the Python starter delivers parcels, and all of it stops at Ctrl-C', { timeout: 180_000 }, async ({ skip }) => {
  const lack = obstacle ?? grpcObstacle('python');
  if (lack) skip(lack);
  const folder = scratchFolder();
  link(folder);
  activatePython();
  const shell = await openShell(folder);
  await shell.type('npx esperanto init . --language python');
  await shell.type('npm start &');
  await shell.sees('taking P1 to 1 Mill Lane');
  await shell.sees('van-1@north delivered P1');
  await shell.type('kill -INT -- -$! && while kill -0 -- -$! 2>/dev/null; do sleep 0.1; done');
});

test('the program in the page on overload works as printed', async ({ skip }) => {
  if (obstacle) skip(obstacle);
  const folder = scratchFolder();
  link(folder);
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  expect(blocksOf('docs/operations/overload.md').map(({ language }) => language)).toEqual(['js', 'sh', 'text']);
  await followPage('docs/operations/overload.md', folder);
});

const FOLLOWED_ABOVE = ['tutorial.md', 'python-and-cpp.md'];
const guides = readdirSync(join(ROOT, 'docs/guides')).filter(
  (name) => name.endsWith('.md') && !FOLLOWED_ABOVE.includes(name),
);

test.for(guides)('the program in the guide %s works as printed', async (guide, { skip }) => {
  if (obstacle) skip(obstacle);
  const folder = scratchFolder();
  link(folder);
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  const page = `docs/guides/${guide}`;
  expect(blocksOf(page).map(({ language }) => language)).toEqual(expect.arrayContaining(['js', 'sh', 'text']));
  await followPage(page, folder);
});
