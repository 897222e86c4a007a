import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { followPage } from '../support/manual.js';
import { namespaceObstacle } from '../support/namespaces.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';
import { pack, run } from './packing.js';

const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');

const PROGRAM = `
import { connect } from 'esperanto-broker';
import * as compiler from 'esperanto-broker/compiler';
import { startMediator } from 'esperanto-broker/mediator';
import * as sim from 'esperanto-broker/sim';
import { Dispatch } from './gen/warehouse.js';

const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: 'data' });
const hub = await connect({ id: 'hub@north', mediators: [north.address] });
await hub.serve(Dispatch, 'dispatch', {
  reserve: ({ count }) => ({ returnValue: count + 1, shelf: { x: 3, y: 8 } }),
  report() {},
});
const dispatch = hub.stub(Dispatch, 'hub@north/dispatch');
const { returnValue, shelf } = await dispatch.reserve({ sku: 'bolt', count: 40 });
// @ts-expect-error The types are real, so a string is no count.
const refusal = await dispatch.reserve({ sku: 'bolt', count: 'two' }).catch((error) => error.code);
console.log(returnValue, shelf.y, refusal, Object.keys(compiler).length > 0, Object.keys(sim).length > 0);
await hub.close();
await north.close();
`;

/** Does what a new user does, in a folder outside the checkout. */
async function installAndUse(source: string) {
  const app = scratchFolder();
  const esperanto = (...args: string[]) => run(app, join(app, 'node_modules/.bin/esperanto'), ...args);
  const tsc = (...args: string[]) =>
    run(app, process.execPath, TSC, '--strict', '--target', 'es2022', '--types', 'node', ...args);
  writeFileSync(join(app, 'package.json'), '{ "private": true, "type": "module" }');
  writeFileSync(join(app, 'app.ts'), PROGRAM);
  copyFileSync(join(ROOT, 'examples/warehouse/warehouse.eidl'), join(app, 'warehouse.eidl'));

  await run(app, 'npm', 'install', '--no-audit', '--no-fund', source, '@types/node@20');
  expect(await esperanto('--version')).toMatch(/^\d+\.\d+\.\d+/);

  await esperanto('compile', 'warehouse.eidl', '--out', 'gen', '--target', 'ts');
  await tsc('--module', 'esnext', '--moduleResolution', 'bundler', '--noEmit', 'app.ts');
  await tsc('--module', 'nodenext', '--outDir', 'out', 'app.ts');
  expect(await run(app, process.execPath, 'out/app.js')).toBe('41 8 invalid_argument true true\n');

  await esperanto('compile', 'warehouse.eidl', '--out', 'js/gen', '--target', 'js');
  writeFileSync(join(app, 'js/app.ts'), PROGRAM);
  await tsc('--module', 'esnext', '--moduleResolution', 'bundler', '--noEmit', 'js/app.ts');
  await tsc('--module', 'nodenext', 'js/app.ts');
  expect(await run(app, process.execPath, 'js/app.js')).toBe('41 8 invalid_argument true true\n');
}

test('the command and the library work when installed from npm pack', async () => {
  await installAndUse(await pack());
});

test('the tutorial works from the packed package in an empty folder', async ({ skip }) => {
  const obstacle = namespaceObstacle();
  if (obstacle) skip(obstacle);
  const [packed, folder] = [await pack(), scratchFolder()];
  await followPage('docs/guides/tutorial.md', folder, () => run(folder, 'npm', 'install', packed));
});

test('the command and the library work when installed from a git URL, which takes the last commit', async () => {
  await installAndUse(`git+${pathToFileURL(ROOT)}`);
});
