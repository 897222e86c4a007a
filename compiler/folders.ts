// Inputs that are given as folders.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { EsperantoError } from '../shared/base/errors.js';
import { fileFailure } from './files.js';
import type { Input } from './preprocess/source-files.js';

/** A folder stands for all the IDL files under it, in the order of their paths. */
export function expand(inputs: readonly Input[]): Input[] {
  return inputs.flatMap((input): Input[] =>
    typeof input === 'string' && isFolder(input) ? idlFilesIn(input) : [input],
  );
}

export function isFolder(input: Input): boolean {
  return typeof input === 'string' && kindAt(input) === 'folder';
}

export function kindAt(path: string): 'folder' | 'file' | undefined {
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
