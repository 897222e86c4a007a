import { Reporter, type Diagnostic } from '../../compiler/diagnostics.js';
import { Preprocessor } from '../../compiler/preprocess/preprocessor.js';
import { SourceFiles } from '../../compiler/preprocess/source-files.js';
import { readDefinitions } from '../../compiler/compile.js';

export interface Setting {
  /** Other files, by path. */
  files?: Record<string, string>;
  includePaths?: string[];
  defines?: Record<string, string>;
}

function filesOf(text: string, { files, includePaths }: Setting): SourceFiles {
  const inputs = Object.entries({ 'a.idl': text, ...files }).map(([path, text]) => ({ path, text }));
  return new SourceFiles(inputs, includePaths);
}

/** Each diagnostic as its code and the text above its carets. */
function faultsOf(diagnostics: Diagnostic[]): string[] {
  return diagnostics.map(({ code, location }) => {
    const from = (location?.column ?? 1) - 1;
    return `${code} ${location?.lineText.slice(from, from + location.length) ?? ''}`.trim();
  });
}

/** Preprocesses `text` as the file a.idl. */
export function preprocess(text: string, setting: Setting = {}) {
  const [files, reporter] = [filesOf(text, setting), new Reporter()];
  const tokens = new Preprocessor(files, setting.defines ?? {}, reporter).run(files.read('a.idl')) ?? [];
  const diagnostics = reporter.sorted(files.paths);
  return { text: tokens.map(({ text }) => text).join(' '), diagnostics, faults: faultsOf(diagnostics) };
}

/** Preprocesses and parses `text` as the file a.idl. */
export function read(text: string, setting: Setting = {}) {
  const [files, reporter] = [filesOf(text, setting), new Reporter()];
  const definitions = readDefinitions(['a.idl'], files, setting.defines ?? {}, reporter);
  const diagnostics = reporter.sorted(files.paths);
  return { definitions, diagnostics, faults: faultsOf(diagnostics) };
}
