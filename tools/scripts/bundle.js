// Joins the compiled modules behind the package's exports and its command into fewer files, because Node spends far
// longer finding and linking modules than running them. All are joined together, so that they share one of each class.
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { leanProtobuf } from './lean-protobuf.js';

const FOLDER = 'dist/bundle';
/** Threads and processes, which the code that starts them looks for beside itself. */
const PROGRAMS = [
  'dist/mediator/host/evaluator-worker.js',
  'dist/mediator/store/sqlite-worker.js',
  'dist/tools/sim/live/mediator-child.js',
  'dist/tools/sim/live/devices-child.js',
];
const BROWSERS = ['chrome116', 'firefox124', 'safari17.4'];
/** The pages that come with the package. */
const PAGES = [
  {
    out: 'console',
    folder: 'mediator/features/admin/console/page',
    files: ['main.tsx', 'console.css', 'console.html', 'console.svg'],
  },
  { out: 'report', folder: 'tools/sim/report/page', files: ['main.tsx', 'report.css'] },
];

/** noise-handshake asks for a native addon, which not every runtime can load. */
const PORTABLE_SODIUM = { 'sodium-universal': './dist/shared/base/portable-sodium.js' };
const PORTABLE_CRYPTO_PACKAGES = [
  '@noble/ciphers',
  '@noble/curves',
  '@noble/hashes',
  'noise-handshake',
  'b4a',
  'nanoassert',
];

/** A device hands noise-handshake its curve, so the one that it would fall back on is left out. */
const withoutDefaultCurve = {
  name: 'without-default-curve',
  setup: ({ onLoad }) =>
    onLoad({ filter: /noise-handshake[\\/]dh\.js$/ }, () => ({ contents: 'module.exports = {};' })),
};

const withoutUdp = {
  name: 'without-udp',
  setup: ({ onLoad }) =>
    onLoad({ filter: /transport[\\/]has-udp\.ts$/ }, () => ({ contents: 'export const HAS_UDP = false;' })),
};

/** A banner for a file that holds the code of these packages. */
function licences(...names) {
  const texts = names.map((name) => {
    const file = readdirSync(`node_modules/${name}`).find((entry) => /^licen[cs]e/i.test(entry));
    const { license } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8'));
    return `Includes ${name} (${license}).\n${file ? readFileSync(`node_modules/${name}/${file}`, 'utf8') : ''}`;
  });
  return { js: `/*! ${texts.join('\n')}*/` };
}

/** Shrinking takes seconds, so the last result stands while nothing that it was made from has changed. */
async function shrunk({ path, text }) {
  const types = ['dist/device', 'dist/shared'].flatMap((folder) =>
    readdirSync(folder, { recursive: true })
      .filter((name) => /(?<!_pb)\.d\.ts$/.test(name))
      .map((name) => join(folder, name)),
  );
  const hash = createHash('sha256').update(text);
  for (const input of [...types.sort(), 'tools/scripts/shrink.js', 'package-lock.json'])
    hash.update(readFileSync(input));
  const banner = `/*! Esperanto Broker. The licences of what it includes are in its dist/bundle/browser.licences.txt. */
// Build ${hash.digest('hex').slice(0, 16)}
`;
  const last = existsSync(path) ? readFileSync(path, 'utf8') : '';
  if (last.startsWith(banner)) return { path, text: last };
  const { shrink } = await import('./shrink.js');
  return { path, text: banner + (await shrink(text, types)) };
}

const exported = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports).filter(({ types }) => types);
const { outputFiles } = await build({
  entryPoints: [
    ...exported.map((entry) => ({ in: entry.types.replace(/\.d\.ts$/, '.js'), out: basename(entry.default, '.js') })),
    { in: 'dist/tools/cli/main.js', out: 'esperanto' },
    ...PROGRAMS.map((path) => ({ in: path, out: basename(path, '.js') })),
  ],
  outdir: FOLDER,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
  // tsconfig.json maps #platform to the source, for what runs that. The build has package.json's map.
  tsconfigRaw: {},
  write: false,
});

const pages = await build({
  entryPoints: PAGES.flatMap(({ out, folder, files }) => files.map((name) => ({ in: `${folder}/${name}`, out }))),
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: FOLDER,
  bundle: true,
  minify: true,
  format: 'esm',
  target: BROWSERS,
  banner: licences('preact'),
  write: false,
});

// Node falls back on this in the middle of a synchronous call, and not every version can `require` an ES module.
const portableCrypto = await build({
  entryPoints: ['dist/shared/base/portable-crypto.js'],
  outfile: `${FOLDER}/portable-crypto.cjs`,
  bundle: true,
  format: 'cjs',
  platform: 'browser',
  alias: PORTABLE_SODIUM,
  banner: licences(...PORTABLE_CRYPTO_PACKAGES),
  write: false,
});

// The device for browsers, in one file that imports nothing, so that no bundler has anything to be told. Whoever bundles
// it minifies it. It is made from the source, whose tsconfig.json maps #platform to the portable one.
const device = await build({
  entryPoints: ['device/browser/index.ts'],
  outfile: `${FOLDER}/browser.js`,
  bundle: true,
  format: 'esm',
  platform: 'browser',
  target: BROWSERS,
  tsconfig: 'device/browser/tsconfig.json',
  alias: { 'sodium-universal': './shared/base/portable-sodium.ts', b4a: './device/browser/b4a.ts' },
  plugins: [leanProtobuf, withoutDefaultCurve, withoutUdp],
  legalComments: 'none',
  write: false,
});
const shrunkDevice = await shrunk(device.outputFiles[0]);
const deviceLicences = {
  path: resolve(FOLDER, 'browser.licences.txt'),
  text: licences(...PORTABLE_CRYPTO_PACKAGES.filter((name) => name !== 'b4a'), 'fflate').js,
};
outputFiles.push(...pages.outputFiles, ...portableCrypto.outputFiles, shrunkDevice, deviceLicences);

// A file that has not changed is left alone, so a build does not disturb a program that is starting.
mkdirSync(FOLDER, { recursive: true });
for (const { path, text } of outputFiles) {
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text);
}
chmodSync(join(FOLDER, 'esperanto.js'), 0o755);
const current = new Set(outputFiles.map(({ path }) => path));
for (const name of readdirSync(FOLDER)) if (!current.has(resolve(FOLDER, name))) rmSync(join(FOLDER, name));
