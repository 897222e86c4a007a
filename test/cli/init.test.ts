import { mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { writeStarter } from '../../tools/cli/init-actions.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const manifestOf = (folder: string) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

test('a starter in a new folder depends on the copy that wrote it, and says to install it', () => {
  const folder = join(scratchFolder(), "deep/o'hare fleet");
  const { files, next } = writeStarter(folder);
  expect(readdirSync(folder).sort()).toEqual(files.map((file) => file.replace('/', '')).sort());
  const source = manifestOf(folder).dependencies['esperanto-broker'];
  expect(resolve(folder, source.replace('file:', ''))).toBe(realpathSync(ROOT));
  expect(next).toEqual([`cd '${folder.replace("'", "'\\''")}'`, 'npm install', 'npm start']);
});

test('a Python starter has its services, and says how to install gRPC', () => {
  const folder = scratchFolder();
  const { files, next } = writeStarter(folder, 'python');
  expect(readdirSync(folder).sort()).toEqual(files.map((file) => file.replace('/', '')).sort());
  expect(readFileSync(join(folder, 'gen/fleet/v1/fleet.proto'), 'utf8')).toContain('service DepotListenerService');
  expect(next.slice(-2)).toEqual([expect.stringContaining('pip install -r requirements.txt'), 'npm start']);
});

test('a package.json as Windows saves it keeps its own entries, and a .gitignore is left alone', () => {
  const folder = scratchFolder();
  const own = { name: 'mine', scripts: { start: 'mine' }, devDependencies: { 'esperanto-broker': 'file:x.tgz' } };
  writeFileSync(join(folder, 'package.json'), `\ufeff${JSON.stringify(own)}\r\n`);
  writeFileSync(join(folder, '.gitignore'), 'secret\n');
  mkdirSync(join(folder, 'node_modules/esperanto-broker'), { recursive: true });
  expect(writeStarter(folder).next).not.toContain('npm install');
  expect(manifestOf(folder)).toMatchObject({
    ...own,
    type: 'module',
    scripts: { start: 'mine', compile: expect.any(String) },
  });
  expect(manifestOf(folder).dependencies).toEqual({});
  expect(readFileSync(join(folder, '.gitignore'), 'utf8')).toBe('secret\n');
});

test.each([
  ['server.js', 'mine', /already holds "server.js". Name a new folder/],
  ['package.json', '{ "name": ', /Cannot read .*package.json.*Mend it/],
  ['package.json', '[]', /not the manifest of a package/],
])('a folder with %s as %s is refused and left as it was', (name, text, message) => {
  const folder = scratchFolder();
  writeFileSync(join(folder, name), text);
  expect(() => writeStarter(folder)).toThrow(message);
  expect(readdirSync(folder)).toEqual([name]);
  expect(() => writeStarter(join(folder, name))).toThrow(/Cannot write the starter/);
});
