import { setTimeout as sleep } from 'node:timers/promises';
import { EsperantoError, quote } from '../shared/base/errors.js';
import { check } from './check/checker.js';
import { type Diagnostic, Reporter } from './diagnostics.js';
import { emit, type Output, type Target } from './emit/emitter.js';
import { layOut } from './emit/layout.js';
import { expand, isFolder } from './files.js';
import type { Model } from './model.js';
import { parse } from './parse/parser.js';
import type { DefinitionNode } from './parse/syntax.js';
import { Preprocessor, readFile } from './preprocess/preprocessor.js';
import { type Input, SourceFiles } from './preprocess/source-files.js';
import { schemaOf } from './proto/build.js';
import { printSchema } from './proto/print.js';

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

export type { Input };

/** `NAME`, or `NAME(a, b)` for a function-like macro. */
const MACRO_NAME = /^[A-Za-z_]\w*(?:\([\w\s,.]*\))?$/;

export interface SourceOptions {
  /** The folders where `#include` looks, in order. */
  readonly includePaths?: readonly string[];
  /** Macros, each with the text that it stands for. */
  readonly defines?: Readonly<Record<string, string>>;
}

export interface CompileOptions extends SourceOptions {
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

export interface Analysis {
  readonly ok: boolean;
  /** Absent unless `ok`. */
  readonly model: Model | undefined;
  /** Of every file read, named or included. */
  readonly paths: readonly string[];
  readonly diagnostics: readonly Diagnostic[];
}

/** Compiles files that share one global scope, in the order given. Writes nothing; mistakes in them are not thrown. */
export function compile(files: readonly Input[], options: CompileOptions = {}): CompileResult {
  return compileTracked(files, options).result;
}

/** Also returns the files that the result depends on. */
function compileTracked(
  files: readonly Input[],
  { target = 'ts', ...options }: CompileOptions,
): { result: CompileResult; sources: SourceFiles } {
  if (target !== 'ts' && target !== 'js' && target !== 'proto') {
    const message = `Cannot compile to the target ${quote(target)}. Use "ts", "js" or "proto".`;
    throw new EsperantoError('invalid_argument', message);
  }
  const reporter = new Reporter();
  const { model, sources } = buildModel(files, options, reporter);
  const outputs = model ? generate(model, target, reporter) : [];
  return { result: { ok: !reporter.failed, outputs, diagnostics: reporter.sorted(sources.paths) }, sources };
}

function generate(model: Model, target: Target, reporter: Reporter): Output[] {
  if (target === 'proto') {
    const schema = schemaOf(model, reporter);
    return reporter.failed ? [] : printSchema(schema);
  }
  const layout = layOut(model, reporter);
  return reporter.failed ? [] : emit(layout, target);
}

/** Reads and checks files, and generates nothing. */
export function analyse(files: readonly Input[], options: SourceOptions = {}): Analysis {
  const reporter = new Reporter();
  const { model, sources } = buildModel(files, options, reporter);
  return { ok: !reporter.failed, model, paths: sources.paths, diagnostics: reporter.sorted(sources.paths) };
}

function buildModel(
  files: readonly Input[],
  { includePaths = [], defines = {} }: SourceOptions,
  reporter: Reporter,
): { model: Model | undefined; sources: SourceFiles } {
  checkArguments(files, includePaths, defines);
  const inputs = expand(files);
  const sources = new SourceFiles(inputs, includePaths);
  for (const folder of new Set(includePaths)) {
    if (!isFolder(folder) && !sources.hasTextIn(folder)) reporter.report(folder, 'no-include-folder');
  }
  const paths = inputs.map((file) => (typeof file === 'string' ? file : file.path));
  const definitions = readDefinitions(paths, sources, defines, reporter);
  const model = definitions && check(definitions, reporter);
  return { model: reporter.failed ? undefined : model, sources };
}

/** Callers in JavaScript have no type checker to tell them. */
function checkArguments(files: unknown, includePaths: unknown, defines: unknown): void {
  if (!Array.isArray(files) || !files.every(isInput)) refuse('pass an array of paths or of { path, text } objects');
  if (!Array.isArray(includePaths) || !includePaths.every((path) => typeof path === 'string')) {
    refuse('includePaths must be an array of folders');
  }
  if (typeof defines !== 'object' || defines === null || Array.isArray(defines)) {
    refuse("defines must be an object, such as { DEBUG: '1' }");
  }
  for (const [name, value] of Object.entries(defines)) {
    if (!MACRO_NAME.test(name)) refuse(`${quote(name)} cannot name a macro. Use letters, digits and '_'`);
    if (typeof value !== 'string') refuse(`the value of the macro ${name} must be a string`);
  }
}

function refuse(reason: string): never {
  throw new EsperantoError('invalid_argument', `Cannot compile: ${reason}.`);
}

function isInput(file: unknown): boolean {
  if (typeof file !== 'object' || file === null) return typeof file === 'string';
  return 'path' in file && typeof file.path === 'string' && 'text' in file && typeof file.text === 'string';
}

const POLL_INTERVAL_MS = 200;

/**
 * Compiles now, and again whenever a file that was read or sought in vain changes. It polls, because change events
 * miss a folder that does not exist yet, a file replaced by renaming, and most network and container mounts.
 */
export async function* watch(files: readonly string[], options: CompileOptions): AsyncGenerator<CompileResult, never> {
  for (let inputs = expand(files); ;) {
    const { result, sources } = compileTracked(inputs, options);
    const compiled = JSON.stringify(inputs);
    yield result;
    do {
      await sleep(POLL_INTERVAL_MS);
      inputs = listAgain(files) ?? inputs;
    } while (!sources.changed() && JSON.stringify(inputs) === compiled);
  }
}

/** A folder may be empty for a moment, as during a checkout, which must not end the watch. */
function listAgain(files: readonly string[]): Input[] | undefined {
  try {
    return expand(files);
  } catch (thrown) {
    if (thrown instanceof EsperantoError) return undefined;
    throw thrown;
  }
}
