import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { blocksOf, followPage, followReadme } from '../support/manual.js';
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

const guides = readdirSync(join(ROOT, 'docs/guides')).filter((name) => name.endsWith('.md') && name !== 'tutorial.md');

test.for(guides)('the program in the guide %s works as printed', async (guide, { skip }) => {
  if (obstacle) skip(obstacle);
  const folder = scratchFolder();
  link(folder);
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  const page = `docs/guides/${guide}`;
  expect(blocksOf(page).map(({ language }) => language)).toEqual(expect.arrayContaining(['js', 'sh', 'text']));
  await followPage(page, folder);
});
