import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths.js';

const pagesIn = (folder: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.md') && !path.includes('node_modules'))
    .map((path) => join(folder, path));

const PAGES = ['README.md', 'CHANGELOG.md', ...['docs', 'examples', 'shared', 'test'].flatMap(pagesIn)];

const proseOf = (page: string) => readFileSync(join(ROOT, page), 'utf8').replaceAll(/^```.*?^```$/gms, '');

/** A page's relative links and pictures, with paths from the root of the repository. */
function linksOf(page: string) {
  return [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    target: path === '' ? page : join(dirname(page), path),
    anchor,
  }));
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string) {
  return [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

test.for(PAGES)('every link in %s leads to a file, and to a heading if it names one', (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) =>
      !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test('the pages in the package link only to what is in the package', () => {
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const isPacked = (path: string) => ['README.md', ...files].some((entry) => `${path}/`.startsWith(`${entry}/`));
  const astray = PAGES.filter(isPacked).flatMap((page) =>
    linksOf(page).flatMap(({ target }) => (isPacked(target) ? [] : `${page}: ${target}`)),
  );
  expect(astray).toEqual([]);
});

test('the README lists every page of the manual', () => {
  const listed = linksOf('README.md').map(({ target }) => target);
  expect(listed).toEqual(expect.arrayContaining(pagesIn('docs')));
});
