// Finds the files of a version that is given as a folder.
import { readdirSync, statSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { EsperantoError } from '../../platform/errors.js';
import type { Input } from '../compile.js';
import { fileFailure } from '../files.js';

/** A folder stands for all the IDL files under it, in the order of their paths. */
export function expand(inputs: readonly Input[]): Input[] {
  return inputs.flatMap((input): Input[] => (isFolder(input) ? idlFilesIn(input) : [input]));
}

/**
 * An old folder may hold more than is being compared, and would then seem to have lost interfaces. So where the new
 * version is a list of files, their namesakes are taken, if it has any.
 */
export function oldFiles(against: readonly Input[], files: readonly Input[]): Input[] {
  if (files.some(isFolder)) return expand(against);
  return against.flatMap((old): Input[] => {
    if (!isFolder(old)) return [old];
    const paths = files.map((file) => (typeof file === 'string' ? file : file.path));
    const namesakes = paths.flatMap((path) => namesakeIn(old, path) ?? []);
    return namesakes.length > 0 ? namesakes : idlFilesIn(old);
  });
}

/** The old version's own folders come first, or it would include the new files and hide every change in them. */
export function oldIncludePaths(against: readonly Input[], includePaths: readonly string[]): string[] {
  const roots = against.flatMap((old) => (typeof old !== 'string' ? [] : isFolder(old) ? old : dirname(old)));
  const namesakes = roots.flatMap((root) => includePaths.flatMap((path) => namesakeIn(root, path) ?? []));
  return [...new Set([...namesakes, ...roots, ...includePaths])];
}

function isFolder(input: Input): input is string {
  return typeof input === 'string' && kindAt(input) === 'folder';
}

/** What has the longest ending of `path` under `folder`. */
function namesakeIn(folder: string, path: string): string | undefined {
  const parts = resolve(path).split(sep);
  const candidates = parts.map((_, index) => join(folder, ...parts.slice(index)));
  return candidates.find((candidate) => kindAt(candidate) !== undefined && resolve(candidate) !== resolve(path));
}

function kindAt(path: string): 'folder' | 'file' | undefined {
  try {
    return statSync(path).isDirectory() ? 'folder' : 'file';
  } catch {
    // Reading it will say what is wrong.
    return undefined;
  }
}

function idlFilesIn(folder: string): string[] {
  let names: string[];
  try {
    names = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((name) => /\.e?idl$/i.test(name));
  } catch (thrown) {
    throw new EsperantoError('invalid_argument', `Cannot read the folder ${folder}: ${fileFailure(thrown)}.`);
  }
  if (names.length > 0) return names.sort().map((name) => join(folder, name));
  throw new EsperantoError('invalid_argument', `The folder ${folder} has no .eidl or .idl file. Check the path.`);
}
