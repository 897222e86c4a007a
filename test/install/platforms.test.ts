import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { COMMAND, ROOT } from '../support/paths.js';
import { startNode, startProgram } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';
import { pack, run } from './packing.js';

const OLDEST_NODE = 'nodejs=20.19';
const NEWEST_NODE = 'nodejs=26';
/** That of RHEL 8, and older than those of Ubuntu 20.04 and Debian 11. */
const OLD_GLIBC = 'sysroot_linux-64=2.28';
const PNPM = 'pnpm@12';
const MOST_SMALL_KB = 25_000_000 / 1024;

const DEVICE = `
import { randomBytes } from 'node:crypto';
import { connect } from 'esperanto-broker';
import { Dispatch } from './gen/warehouse.js';

const robot = await connect(JSON.parse(process.argv[2]));
await robot.serve(Dispatch, 'dispatch', {
  reserve: ({ sku }) => ({ returnValue: sku.length, shelf: { x: 3, y: 8 } }),
  report() {},
});
const { returnValue } = await robot.stub(Dispatch, robot.id + '/dispatch').reserve({ sku: 'x'.repeat(100_000), count: 1 });
// What cannot be compressed fills enough datagrams for koffi to be loaded.
await robot.stub(Dispatch, robot.id + '/dispatch').reserve({ sku: randomBytes(3_000_000).toString('base64'), count: 1 });
const { header, sharedObjects } = process.report.getReport();
const hasAddon = sharedObjects.some((path) => path.includes('sodium-native'));
const hasKoffi = sharedObjects.some((path) => path.includes('koffi'));
console.log(JSON.stringify({ returnValue, hasAddon, hasKoffi, node: process.version, glibc: header.glibcVersionRuntime }));
await robot.close();
`;

/** The folder of a package from conda-forge, which is kept for the next run. */
async function fromCondaForge(spec: string, skip) {
  if (spawnSync('micromamba', ['--version']).error) skip('micromamba is not installed.');
  const prefix = join(tmpdir(), 'esperanto-conda', spec.replace(/\W|_/g, '-'));
  if (!existsSync(join(prefix, 'conda-meta/history')))
    await run(ROOT, 'micromamba', 'create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', spec);
  return prefix;
}

/** The start of a command line that finds this Node first, and compiles addons for it. */
const using = (prefix: string) => [
  'env',
  `PATH=${join(prefix, 'bin')}${delimiter}${process.env.PATH}`,
  `npm_config_nodedir=${prefix}`,
];

function newApp() {
  const app = scratchFolder();
  writeFileSync(join(app, 'package.json'), '{ "private": true, "type": "module" }');
  writeFileSync(join(app, 'device.js'), DEVICE);
  copyFileSync(join(ROOT, 'examples/warehouse/warehouse.eidl'), join(app, 'warehouse.eidl'));
  return app;
}

const BIN = 'node_modules/esperanto-broker/dist/bundle/esperanto.js';
const COMPILE = [BIN, 'compile', 'warehouse.eidl', '--out', 'gen', '--target', 'js'];

/** Starts a realm's mediator with `start`, and returns the options with which a device joins it. */
async function mediatorBy(start) {
  const realm = await testRealm();
  const flags = ['--credentials', await realm.mediator('north'), '--data', scratchFolder(), '--listen', '127.0.0.1:0'];
  const mediator = start('mediator', ...flags, '--json');
  const { address } = JSON.parse(await mediator.firstLine());
  return { mediator, options: { credentials: await realm.device('robot@north'), mediators: [address] } };
}

/** Runs a mediator and a device with a state file, both from the app's own install. */
async function useEverything(app: string, [program, ...node]: string[]) {
  await run(app, program, ...node, ...COMPILE);
  const { mediator, options } = await mediatorBy((...args) => startProgram(program, [...node, BIN, ...args], app));
  const printed = await run(app, program, ...node, 'device.js', JSON.stringify({ ...options, state: 'robot.db' }));
  const { code, stderr } = await mediator.stop();
  expect(code, stderr).toBe(0);
  return JSON.parse(printed);
}

test('a device alone installs in under 25 MB with no script, and says what it lacks for more', async () => {
  const app = newApp();
  await run(app, 'npm', 'install', '--omit=optional', '--no-audit', '--no-fund', await pack());
  expect(parseInt(await run(app, 'du', '-sk', 'node_modules'))).toBeLessThan(MOST_SMALL_KB);
  const installed = JSON.parse(readFileSync(join(app, 'node_modules/.package-lock.json'), 'utf8')).packages;
  expect(Object.keys(installed)).toContain('node_modules/esperanto-broker');
  expect(Object.keys(installed).filter((path) => installed[path].hasInstallScript)).toEqual([]);

  await run(app, process.execPath, ...COMPILE);
  const { options } = await mediatorBy((...args) => startNode(COMMAND, ...args));
  const printed = await run(app, process.execPath, 'device.js', JSON.stringify(options));
  expect(JSON.parse(printed)).toMatchObject({ returnValue: 100_000, hasAddon: false, hasKoffi: false });
  await run(
    app,
    process.execPath,
    BIN,
    'publish',
    '{"n": 1}',
    '--credentials',
    options.credentials,
    '-m',
    ...options.mediators,
  );

  const failure = async (...args: string[]) => (await startProgram(process.execPath, args, app).exited).stderr;
  expect(await failure('device.js', JSON.stringify({ ...options, state: 'robot.db' }))).toMatch(
    /needs the package better-sqlite3.* "npm install --include=optional"/,
  );
  const embedding = `import { startMediator } from 'esperanto-broker/mediator'; await startMediator({ domain: 'south' });`;
  expect(await failure('--input-type=module', '-e', embedding)).toMatch(/EsperantoError: This needs the package/);
  expect(await failure(BIN, 'mediator', '--domain', 'south', '--data', 'data')).toMatch(
    /^error: This needs the package .*optional/,
  );
});

test('a device and a mediator run on the oldest Node, and on an old glibc that the addon refuses', async ({ skip }) => {
  const [prefix, glibc] = [await fromCondaForge(OLDEST_NODE, skip), await fromCondaForge(OLD_GLIBC, skip)];
  const app = newApp();
  await run(app, ...using(prefix), 'npm', 'install', '--no-audit', '--no-fund', await pack());
  expect(await useEverything(app, [...using(prefix), 'node'])).toMatchObject({
    returnValue: 100_000,
    hasAddon: true,
    hasKoffi: true,
    node: expect.stringMatching(/^v20\.19\./),
  });

  const libraries = join(glibc, 'x86_64-conda-linux-gnu/sysroot/lib64');
  const oldNode = [join(libraries, 'ld-linux-x86-64.so.2'), '--library-path', libraries, join(prefix, 'bin/node')];
  const { options } = await mediatorBy((...args) => startNode(COMMAND, ...args));
  const printed = await run(app, ...oldNode, 'device.js', JSON.stringify(options));
  expect(JSON.parse(printed)).toMatchObject({ returnValue: 100_000, hasAddon: false, glibc: '2.28' });
});

test('a device and a mediator run on the newest Node, installed with pnpm', async ({ skip }) => {
  const prefix = await fromCondaForge(NEWEST_NODE, skip);
  const app = newApp();
  await run(
    app,
    ...using(prefix),
    'npx',
    '--yes',
    PNPM,
    'add',
    '--allow-build=better-sqlite3',
    '--allow-build=koffi',
    '--allow-build=protobufjs',
    await pack(),
  );
  expect(await useEverything(app, [...using(prefix), 'node'])).toMatchObject({
    returnValue: 100_000,
    hasAddon: true,
    hasKoffi: true,
    node: expect.stringMatching(/^v26\./),
  });
});
