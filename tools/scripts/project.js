// What the npm scripts share. It imports only Node's own modules, because it runs before anything is installed.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const COMMAND = 'dist/bundle/esperanto.js';
const BUILD_INFO = 'dist/tsconfig.tsbuildinfo';

const inRoot = (...parts) => join(root, ...parts);
const readJson = (...parts) => JSON.parse(readFileSync(inRoot(...parts), 'utf8'));

/** Runs a program in the project's folder, and ends this process if it fails. */
function run(program, args, options) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: 'inherit', ...options });
  if (error) console.error(`error: cannot run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

export function runNode(...args) {
  run(process.execPath, args);
}

/** Progress goes to stderr, which leaves stdout to the program that was asked for. */
function runNodeAside(...args) {
  run(process.execPath, args, { stdio: ['ignore', 2, 2] });
}

function isInstalled() {
  // npm writes this file last, so an install that was cut short does not count.
  if (!existsSync(inRoot('node_modules/.package-lock.json'))) return false;
  const installed = readJson('node_modules/.package-lock.json').packages;
  return Object.entries(readJson('package-lock.json').packages).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

function install() {
  console.error('Installing dependencies. This takes a few minutes where SQLite has to be compiled.');
  // `npm ci` starts from nothing, which would compile SQLite again after every small change to the lockfile.
  const verb = existsSync(inRoot('node_modules/.package-lock.json')) ? 'install' : 'ci';
  run(`npm ${verb} --include=dev --no-audit --no-fund`, [], { shell: true, stdio: ['ignore', 2, 2] });
}

const modulesIn = (folder, suffix) =>
  new Set(
    readdirSync(inRoot(folder), { recursive: true })
      .filter((path) => path.endsWith(suffix) && !path.endsWith('.d.ts'))
      .map((path) => path.slice(0, -suffix.length)),
  );

/** An incremental tsc neither deletes the output of a deleted source, nor notices that an output is missing. */
function reconcileDist() {
  if (!existsSync(inRoot('dist'))) return;
  // What runs in a browser is only bundled.
  const sources = new Set(
    readJson('tsconfig.json')
      .include.flatMap((folder) => [...modulesIn(folder, '.ts')].map((name) => join(folder, name)))
      .filter((name) => !['page', 'browser'].includes(basename(dirname(name)))),
  );
  const outputs = modulesIn('dist', '.js');
  for (const orphan of [...outputs].filter((name) => !sources.has(name) && dirname(name) !== 'bundle')) {
    for (const suffix of ['.js', '.d.ts']) rmSync(inRoot('dist', orphan + suffix), { force: true });
  }
  if ([...sources].some((name) => !outputs.has(name))) rmSync(inRoot(BUILD_INFO), { force: true });
}

export function build() {
  reconcileDist();
  runNodeAside('node_modules/typescript/bin/tsc', '--incremental', '--tsBuildInfoFile', BUILD_INFO);
  runNodeAside('tools/scripts/bundle.js');
}

/** Brings a fresh or stale clone to where dist/ is current. */
export function installAndBuild() {
  // Installing runs `prepare`, which builds, unless the user has turned scripts off; a second build is quick.
  if (!isInstalled()) install();
  build();
}

/** Compiles an interface to JavaScript with the command that was just built. */
export function compileInterface(source, outFolder) {
  runNodeAside(COMMAND, 'compile', source, '--out', outFolder, '--target', 'js');
}
