import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { EsperantoError, messageOf, systemCodeOf } from '../shared/base/errors.js';
import { decodeLoosely } from '../shared/node/files.js';
import type { Diagnostic } from './diagnostics.js';
import { GENERATED_MARK, type Output, sourcesOf } from './emit/emitter.js';
import type { Input } from './preprocess/source-files.js';

const REASONS = new Map([
  ['ENOENT', 'it does not exist'],
  ['EISDIR', 'it is a folder'],
  ['ENOTDIR', 'a part of its path is a file, not a folder'],
  ['EEXIST', 'a part of its path is a file, not a folder'],
  ['EACCES', 'permission is denied'],
  ['ENOSPC', 'the disk is full'],
  ['ENAMETOOLONG', 'its path is too long'],
]);

/** Why a file could not be read or written, as the end of a sentence. */
export function fileFailure(thrown: unknown): string {
  return REASONS.get(systemCodeOf(thrown) ?? '') ?? messageOf(thrown);
}

/**
 * Writes what `compile` returned. A file that is up to date is left alone, so that watchers stay quiet. If an output
 * would replace a file that the compiler did not generate, this throws `already_exists` and writes nothing.
 * Returns a warning for each replaced file that came from a source which its replacement lacks.
 */
export function writeOutputs(outputs: readonly Output[], directory: string): Diagnostic[] {
  const warnings: Diagnostic[] = [];
  const changed = outputs
    .map(({ path, text }) => ({ path: join(directory, path), text }))
    .filter(({ path, text }) => {
      const present = existsSync(path) ? attempt(path, () => decodeLoosely(readFileSync(path))) : '';
      if (present.trim() !== '' && !present.includes(GENERATED_MARK)) {
        const remedy = 'Move it, or choose another output folder.';
        throw new EsperantoError('already_exists', `Cannot write ${path}: it is not a generated file. ${remedy}`);
      }
      // A `.d.ts` would only repeat the warning of its `.js`.
      if (!path.endsWith('.d.ts')) warnings.push(...droppedSources(path, present, text));
      return present !== text;
    });
  for (const { path } of changed) attempt(path, () => mkdirSync(dirname(path), { recursive: true }));
  // All are written before any is replaced, so that a full disk leaves the old set whole and no reader sees half a file.
  const draftOf = (path: string): string => `${path}.${process.pid}.tmp`;
  try {
    for (const { path, text } of changed) attempt(path, () => writeFileSync(draftOf(path), text));
    for (const { path } of changed) attempt(path, () => renameSync(draftOf(path), path));
  } catch (thrown) {
    for (const { path } of changed) if (existsSync(draftOf(path))) rmSync(draftOf(path));
    throw thrown;
  }
  return warnings;
}

function droppedSources(file: string, present: string, replacement: string): Diagnostic[] {
  const kept = new Set(sourcesOf(replacement));
  const dropped = sourcesOf(present).filter((name) => !kept.has(name));
  if (dropped.length === 0) return [];
  const message = `This file no longer holds what came from ${dropped.join(', ')}. To keep that, compile all the files of a module in one command, or their folder.`;
  return [{ severity: 'warning', code: 'dropped-source', message, file }];
}

function attempt<T>(path: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    throw new EsperantoError('failed_precondition', `Cannot write ${path}: ${fileFailure(cause)}.`, { cause });
  }
}

// Inputs that are given as folders.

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
