import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { EsperantoError } from '../../shared/base/errors.js';
import { analyse, type Input, type SourceOptions } from '../compile.js';
import type { Diagnostic } from '../diagnostics.js';
import { expand, isFolder, kindAt } from '../files.js';
import { identityOf } from '../preprocess/source-files.js';
import { type BreakingChange, compareModels } from './compare.js';

// Finds the files of each version, and keeps the old one from reading those of the new.

/**
 * An old folder may hold more than is being compared, and would then seem to have lost interfaces. So where the new
 * version is a list of files, their namesakes are taken, if it has any.
 */
function oldFiles(against: readonly Input[], files: readonly Input[]): Input[] {
  if (files.some(isFolder)) return expand(against);
  return against.flatMap((old): Input[] => {
    if (typeof old !== 'string' || !isFolder(old)) return [old];
    const paths = files.map(pathOf);
    const namesakes = paths.flatMap((path) => namesakeIn(old, path) ?? []);
    return namesakes.length > 0 ? namesakes : expand([old]);
  });
}

/** The old version's own folders come first, or it would include the new files and hide every change in them. */
function oldIncludePaths(
  against: readonly Input[],
  files: readonly Input[],
  includePaths: readonly string[],
): string[] {
  const roots = foldersOf(against);
  const [oldFolders, newFolders] = [foldersOf([...against, ...oldFiles(against, files)]), foldersOf(files)];
  const mirrored = includePaths.flatMap((path) =>
    oldFolders.flatMap((old) => newFolders.flatMap((latest) => mirror(path, latest, old) ?? [])),
  );
  const namesakes = roots.flatMap((root) => includePaths.flatMap((path) => namesakeIn(root, path) ?? []));
  return [...new Set([...mirrored.filter(isFolder), ...namesakes, ...roots, ...includePaths])];
}

/** A file that the old version includes and the new one reads too is compared with itself, whatever has changed in it. */
function sharedIncludes(
  oldInputs: readonly Input[],
  oldPaths: readonly string[],
  newPaths: readonly string[],
): Diagnostic[] {
  const named = new Set(oldInputs.map(pathOf).map(identityOf));
  const latest = new Set(newPaths.map(identityOf));
  const message =
    'Both versions read this one file, so a change in it is not seen. If it has changed, put its old copy at the same place in the old tree.';
  return oldPaths
    .filter((path) => latest.has(identityOf(path)) && !named.has(identityOf(path)))
    .map((file) => ({ severity: 'warning', code: 'shared-include', message, file }));
}

/** Where `path` is in the old tree. The two trees start where the paths of their folders stop ending alike. */
function mirror(path: string, newFolder: string, oldFolder: string): string | undefined {
  let [newRoot, oldRoot] = [resolve(newFolder), resolve(oldFolder)];
  let shownRoot = oldFolder;
  while (newRoot !== oldRoot && basename(newRoot) === basename(oldRoot) && basename(newRoot) !== '') {
    [newRoot, oldRoot, shownRoot] = [dirname(newRoot), dirname(oldRoot), join(shownRoot, '..')];
  }
  const inside = relative(newRoot, path);
  return newRoot === oldRoot || inside.split(sep)[0] === '..' ? undefined : join(shownRoot, inside);
}

function foldersOf(inputs: readonly Input[]): string[] {
  const paths = inputs.filter((input) => typeof input === 'string');
  return [...new Set(paths.map((path) => (kindAt(path) === 'folder' ? path : dirname(path))))];
}

function pathOf(input: Input): string {
  return typeof input === 'string' ? input : input.path;
}

/** What has the longest ending of `path` under `folder`. */
function namesakeIn(folder: string, path: string): string | undefined {
  const parts = resolve(path).split(sep);
  const candidates = parts.map((_, index) => join(folder, ...parts.slice(index)));
  return candidates.find((candidate) => kindAt(candidate) !== undefined && resolve(candidate) !== resolve(path));
}

export type { BreakingChange };

export interface BreakingOptions extends SourceOptions {
  /** The version that is deployed: files, or a folder. */
  readonly against: readonly Input[];
}

export interface BreakingResult {
  /** Both versions compile, and every change is a mere warning. */
  readonly ok: boolean;
  readonly changes: readonly BreakingChange[];
  /** The errors of either version, with any of which nothing is compared; and warnings of what may have been missed. */
  readonly diagnostics: readonly Diagnostic[];
}

/** Says what would fail between devices built from `files` and those built from `against`. */
export function findBreakingChanges(files: readonly Input[], options: BreakingOptions): BreakingResult {
  if (!isFilled(files) || !isFilled(options?.against)) {
    throw new EsperantoError(
      'invalid_argument',
      "Cannot compare: pass both versions, as in findBreakingChanges(['new.eidl'], { against: ['old.eidl'] }).",
    );
  }
  const { against, includePaths = [], defines = {} } = options;
  const latest = analyse(files, { includePaths, defines });
  const oldInputs = oldFiles(against, files);
  const old = analyse(oldInputs, { includePaths: oldIncludePaths(against, files, includePaths), defines });
  const lostFolders = latest.diagnostics.filter(({ code }) => code === 'no-include-folder');
  if (!latest.model || !old.model) {
    const errors = [...latest.diagnostics, ...old.diagnostics].filter(({ severity }) => severity === 'error');
    return { ok: false, changes: [], diagnostics: [...lostFolders, ...errors] };
  }
  const changes = compareModels({ old: old.model, new: latest.model });
  const diagnostics = [...lostFolders, ...sharedIncludes(oldInputs, old.paths, latest.paths)];
  return { ok: changes.every(({ severity }) => severity === 'warning'), changes, diagnostics };
}

/** Callers in JavaScript have no type checker to tell them. */
function isFilled(inputs: unknown): boolean {
  return Array.isArray(inputs) && inputs.length > 0;
}
