import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { z } from 'zod';
import { EsperantoError, invalid, messageOf } from '../../../shared/base/errors.js';
import { packagePath, packageVersion } from '../../../shared/node/package.js';
import { decodeText } from '../../../shared/node/files.js';

const PACKAGE = 'esperanto-broker';
const PACKAGE_FOLDER = packagePath('.');
const SCRIPTS = {
  compile: 'esperanto compile fleet.eidl --out gen --target js',
  start: 'npm run -s compile && esperanto sim scenario.yaml --report report.html',
  mediator: 'esperanto mediator --domain north --data data/north',
  server: 'node run.js server.js hub@north',
  device: 'node run.js device.js van-1@north',
};

const TEXTS = z.record(z.string(), z.string()).optional();
const MANIFEST = z.looseObject({ scripts: TEXTS, dependencies: TEXTS, devDependencies: TEXTS });

/** The starter's package.json. One that the folder already has keeps its own scripts and dependencies. */
export function starterManifest(folder: string): string {
  const { scripts, dependencies, ...rest } = readManifest(folder);
  const isListed = rest.devDependencies?.[PACKAGE] !== undefined;
  const manifest = {
    private: true,
    ...rest,
    type: 'module',
    scripts: { ...SCRIPTS, ...scripts },
    dependencies: { ...(isListed ? {} : { [PACKAGE]: sourceOfPackage(folder) }), ...dependencies },
  };
  return `${JSON.stringify(manifest, undefined, 2)}\n`;
}

/** Whether a program in the folder can import the package already. */
export function isInstalledFor(folder: string): boolean {
  const parent = dirname(folder);
  return existsSync(join(folder, 'node_modules', PACKAGE)) || (parent !== folder && isInstalledFor(parent));
}

function readManifest(folder: string): z.infer<typeof MANIFEST> {
  const path = join(folder, 'package.json');
  if (!existsSync(path)) return {};
  try {
    return MANIFEST.parse(JSON.parse(decodeText(readFileSync(path), path)));
  } catch (error) {
    if (error instanceof EsperantoError) throw error;
    const cause = error instanceof z.ZodError ? 'it is not the manifest of a package' : messageOf(error);
    throw invalid(`Cannot read ${path}: ${cause}. Mend it, or name a new folder.`);
  }
}

/** Wherever this copy came from, so that the starter gets the same code and not a namesake from a registry. */
function sourceOfPackage(folder: string): string {
  const fromFolder = (path: string): string => `file:${relative(folder, path).replaceAll(sep, '/')}`;
  if (basename(dirname(PACKAGE_FOLDER)) !== 'node_modules') return fromFolder(PACKAGE_FOLDER);
  const host = dirname(dirname(PACKAGE_FOLDER));
  const { dependencies, devDependencies } = readManifest(host);
  const source = dependencies?.[PACKAGE] ?? devDependencies?.[PACKAGE] ?? `^${packageVersion()}`;
  return source.startsWith('file:') ? fromFolder(resolve(host, source.slice('file:'.length))) : source;
}
