import { analyse } from '../../compiler/compile.js';
import { formatDiagnostic } from '../../compiler/diagnostics.js';
import type { Model } from '../../compiler/model.js';
import { invalid } from '../../shared/base/errors.js';
import { type SourceFlags, sourceOptions } from './compiler-commands.js';

/** If the files do not compile, prints why and throws `failure`. */
export function readModel(
  files: readonly string[],
  flags: SourceFlags,
  failure: string,
  stderr: { write(text: string): unknown } = process.stderr,
): Model {
  const { model, diagnostics } = analyse([...files], sourceOptions(flags));
  if (model !== undefined) return model;
  for (const diagnostic of diagnostics) stderr.write(`${formatDiagnostic(diagnostic)}\n`);
  throw invalid(failure);
}
