import { EsperantoError } from '../../shared/base/errors.js';
import { analyse, type Input, type SourceOptions } from '../compile.js';
import type { Diagnostic } from '../diagnostics.js';
import { compareModels, type BreakingChange } from './compare.js';
import { oldFiles, oldIncludePaths, sharedIncludes } from './versions.js';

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
