import type { Reporter } from './diagnostics.js';
import { parse } from './parse/parser.js';
import type { DefinitionNode } from './parse/syntax.js';
import { Preprocessor, readFile } from './preprocess/preprocessor.js';
import type { SourceFiles } from './preprocess/source-files.js';

/**
 * The definitions of the files and of all that they include. Nothing, if text may be missing, as when an included
 * file is not found: checking the rest would bury the one mistake under a heap of unknown names.
 */
export function readDefinitions(
  paths: readonly string[],
  files: SourceFiles,
  defines: Readonly<Record<string, string>>,
  reporter: Reporter,
): DefinitionNode[] | undefined {
  const preprocessor = new Preprocessor(files, defines, reporter);
  const declared = new Set<string>();
  const definitions: DefinitionNode[][] = [];
  let complete = !reporter.failed;
  for (const path of new Set(paths)) {
    const { errorCount } = reporter;
    const seenCount = files.paths.length;
    const file = readFile(files, path, reporter);
    const tokens = file ? preprocessor.run(file) : [];
    if (!tokens) return undefined;
    complete &&= reporter.errorCount === errorCount;
    const parsed = parse(tokens, declared, reporter);
    // One that an earlier file has included gives nothing now, but is not empty.
    const isOnlyNewFile = files.paths.length === seenCount + 1;
    if (parsed.length === 0 && isOnlyNewFile && !reporter.failed) reporter.report(path, 'empty-file');
    definitions.push(parsed);
  }
  return complete ? definitions.flat() : undefined;
}
