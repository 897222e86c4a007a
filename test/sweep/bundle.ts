import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { plantedSources } from './plants.js';

/** Inside the repository, so that the bundle finds the packages that it imports. */
const FOLDER = fileURLToPath(new URL('gen', import.meta.url));

function planting(plant: string): Plugin {
  const planted = plantedSources(plant);
  return {
    name: 'plant',
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        planted.has(path) ? { contents: planted.get(path), loader: 'ts' } : undefined,
      ),
  };
}

/**
 * Lends `use` a program and the source that it imports as one file, with a bug in it if one is named. Under tsx, each
 * process would take seconds to start, and then run more slowly.
 */
export async function withBundle<T>(program: URL, use: (path: string) => Promise<T>, plant?: string): Promise<T> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(program)],
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins: plant === undefined ? [] : [planting(plant)],
    write: false,
  });
  mkdirSync(FOLDER, { recursive: true });
  const folder = mkdtempSync(join(FOLDER, 'run-'));
  try {
    const path = join(folder, 'program.js');
    for (const { contents } of outputFiles) writeFileSync(path, contents);
    return await use(path);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
