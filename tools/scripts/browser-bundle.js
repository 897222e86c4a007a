// Bundles the device's core for a browser, with no polyfill and nothing left out, and fails if it needs Node.
// Usage: browser-bundle.js [ENTRY [OUT]]
import { writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import globals from 'globals';

const [entry = 'dist/device/api/open.js', out] = process.argv.slice(2);
const MARK = 'NODE_ONLY_';
const nodeOnly = Object.keys(globals.node).filter((name) => !(name in globals.browser));

/** npm has packages with the names of Node's modules, and one that happened to be installed would pass for it. */
const noBuiltIns = {
  name: 'no-built-ins',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^[^./]/ }, ({ path }) =>
      isBuiltin(path) ? { errors: [{ text: `"${path}" is a module of Node's. Take it from #platform.` }] } : undefined,
    ),
};

async function bundle(options) {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    platform: 'browser',
    tsconfigRaw: {},
    alias: { 'sodium-universal': './dist/shared/base/portable-sodium.js' },
    plugins: [noBuiltIns],
    write: false,
    ...options,
  }).catch(() => process.exit(1));
  return outputFiles[0].text;
}

// esbuild replaces only the names that nothing declares, and heads each module's code with its path.
const names = nodeOnly.flatMap((name) => [name, `globalThis.${name}`].map((spelling) => [spelling, MARK + name]));
const marked = await bundle({ format: 'esm', define: Object.fromEntries(names), treeShaking: false });
for (const part of marked.split(/^\/\/ (?=\S+\.[cm]?js$)/m)) {
  const [path] = part.split('\n', 1);
  // A library may look whether it is on Node. That it manages without is seen below.
  if (path.includes('node_modules/')) continue;
  for (const mark of new Set(part.match(new RegExp(`${MARK}\\w+`, 'g')))) {
    console.error(`error: ${path} uses ${mark.slice(MARK.length)}, which only Node has. Take it from #platform.`);
    process.exitCode = 1;
  }
}

const standard = Object.keys(globals['shared-node-browser']).filter((name) => name in globalThis);
const script = await bundle({ format: 'iife', minify: true });
runInNewContext(script, Object.fromEntries(standard.map((name) => [name, globalThis[name]])));

if (out !== undefined) writeFileSync(out, await bundle({ format: 'esm' }));
if (!process.exitCode) console.log(`${entry} needs no Node: ${Math.round(script.length / 1024)} KiB, minified.`);
