import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { compile, writeOutputs } from '../../../compiler/index.js';
import { EsperantoError, invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { packagePath } from '../../../shared/node/package.js';
import { isInstalledFor, starterManifest } from './manifest.js';

const TEMPLATE = packagePath('tools/starter');
/** What npm, git and file managers leave in a folder that is otherwise empty. */
const HARMLESS = /^(?:\..*|package(?:-lock)?\.json|node_modules|LICENSE.*|.*\.tgz|desktop\.ini)$/;
/** Not a file of the template, because npm leaves those of this name out of a package. */
const GITIGNORE = 'node_modules/\ngen/\ndata/\nreport.html\n';

export interface Starter {
  readonly files: readonly string[];
  /** The commands that run it. */
  readonly next: readonly string[];
}

/** Overwrites nothing of the user's, and only adds to a package.json. */
export function writeStarter(name: string): Starter {
  if (name.trim() === '') throw invalid('The folder has no name. Give one, or "." for the current folder.');
  const folder = resolve(name);
  try {
    return { files: fill(folder), next: nextCommands(folder) };
  } catch (error) {
    if (!(error instanceof Error && 'syscall' in error)) throw error;
    throw invalid(`Cannot write the starter in ${quote(name)}: ${messageOf(error)}. Name another folder.`);
  }
}

function fill(folder: string): string[] {
  const obstacle = existsSync(folder) ? readdirSync(folder).find((entry) => !HARMLESS.test(entry)) : undefined;
  if (obstacle !== undefined) {
    throw new EsperantoError('already_exists', `${folder} already holds ${quote(obstacle)}. Name a new folder.`);
  }
  const manifest = starterManifest(folder);
  const needsGitignore = !existsSync(join(folder, '.gitignore'));
  mkdirSync(folder, { recursive: true });
  cpSync(TEMPLATE, folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), manifest);
  if (needsGitignore) writeFileSync(join(folder, '.gitignore'), GITIGNORE);
  writeOutputs(compile([join(folder, 'fleet.eidl')], { target: 'js' }).outputs, join(folder, 'gen'));
  return [...readdirSync(TEMPLATE), 'gen/', 'package.json', ...(needsGitignore ? ['.gitignore'] : [])];
}

function nextCommands(folder: string): string[] {
  const path = relative('.', folder);
  const forShell = /^\w[\w./-]*$/.test(path) ? path : `'${folder.replaceAll("'", "'\\''")}'`;
  return [...(path === '' ? [] : [`cd ${forShell}`]), ...(isInstalledFor(folder) ? [] : ['npm install']), 'npm start'];
}
