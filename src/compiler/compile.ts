import { resolve } from 'node:path';
import { EsperantoError, quote } from '../platform/errors.js';
import { check } from './check/checker.js';
import { Reporter, type Diagnostic } from './diagnostics.js';
import { emit, type Output, type Target } from './emit/emitter.js';
import { layOut } from './emit/layout.js';
import { fileFailure } from './files.js';
import { parse } from './parse/parser.js';
import { Source } from './source.js';

/** The path of a file to read, or a text with the path to know it by. */
export type Input = string | { readonly path: string; readonly text: string };

export interface CompileOptions {
  /** `ts` unless given. */
  readonly target?: Target;
}

export interface CompileResult {
  /** No diagnostic is an error. */
  readonly ok: boolean;
  /** Empty unless `ok`. */
  readonly outputs: readonly Output[];
  readonly diagnostics: readonly Diagnostic[];
}

/** Compiles files that share one global scope, in the order given. Writes nothing; mistakes in them are not thrown. */
export function compile(files: readonly Input[], { target = 'ts' }: CompileOptions = {}): CompileResult {
  checkArguments(files, target);
  const reporter = new Reporter();
  const inputs = new Map(files.map((file) => [resolve(pathOf(file)), file]));
  const definitions = [...inputs.values()].flatMap((input) => {
    const source = load(input, reporter);
    if (!source) return [];
    const parsed = parse(source, reporter);
    if (parsed.length === 0 && !reporter.failed) reporter.report(source.path, 'empty-file');
    return parsed;
  });
  const model = check(definitions, reporter);
  const layout = reporter.failed ? undefined : layOut(model, reporter);
  const outputs = layout && !reporter.failed ? emit(layout, target) : [];
  return { ok: !reporter.failed, outputs, diagnostics: reporter.sorted(files.map(pathOf)) };
}

/** Callers in JavaScript have no type checker to tell them. */
function checkArguments(files: unknown, target: unknown): void {
  if (!Array.isArray(files) || !files.every(isInput)) {
    throw new EsperantoError(
      'invalid_argument',
      'Cannot compile: pass an array of paths or of { path, text } objects.',
    );
  }
  if (target !== 'ts' && target !== 'js') {
    throw new EsperantoError('invalid_argument', `Cannot compile to the target ${quote(target)}. Use "ts" or "js".`);
  }
}

function isInput(file: unknown): boolean {
  if (typeof file !== 'object' || file === null) return typeof file === 'string';
  return 'path' in file && typeof file.path === 'string' && 'text' in file && typeof file.text === 'string';
}

function pathOf(input: Input): string {
  return typeof input === 'string' ? input : input.path;
}

function load(input: Input, reporter: Reporter): Source | undefined {
  if (typeof input !== 'string') return new Source(input.path, input.text);
  try {
    return Source.read(input);
  } catch (thrown) {
    reporter.report(input, 'unreadable-file', fileFailure(thrown));
    return undefined;
  }
}
