import { type Command, Option } from 'commander';
import type { SourceOptions } from '../../compiler/compile.js';
import { type Diagnostic, formatDiagnostic } from '../../compiler/diagnostics.js';
import type { BreakingChange, Target } from '../../compiler/index.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { counted, reportFailure } from './terminal.js';
import { repeated } from './settings.js';

/** The flags of every command that reads IDL. */
export interface SourceFlags {
  readonly include?: readonly string[];
  readonly define?: readonly string[];
  readonly json?: boolean;
}

interface CompileFlags extends SourceFlags {
  readonly out: string;
  readonly target: Target;
  readonly watch?: boolean;
}

const FILES_HELP = '.eidl or .idl files, or folders; a file that declares a name comes before those that use it';

export function addCompileCommand(program: Command): void {
  const command = program
    .command('compile')
    .description('generate stubs and skeletons from .eidl files')
    .argument('<files...>', FILES_HELP)
    .requiredOption('-o, --out <dir>', 'folder for the generated code')
    .addOption(
      new Option('--target <target>', 'TypeScript, JavaScript with .d.ts, or proto3 for the agent')
        .choices(['ts', 'js', 'proto'])
        .default('ts'),
    )
    .option('-w, --watch', 'compile again whenever a file, or one that it includes, changes');
  addSourceOptions(command).action((files: string[], flags: CompileFlags) =>
    flags.watch ? compileOnChange(files, flags) : compileOnce(files, flags),
  );
}

export function addSourceOptions(command: Command): Command {
  return command
    .option('-I, --include <dir>', 'folder where #include looks; may be repeated', repeated)
    .option('-D, --define <name[=value]>', 'define a macro, as 1 unless a value is given; may be repeated', repeated)
    .option('--json', 'print to stdout, one JSON object a line');
}

export function sourceOptions({ include = [], define = [] }: SourceFlags): SourceOptions {
  const macros = define.map((text): [string, string] => {
    const equals = text.indexOf('=');
    return equals < 0 ? [text, '1'] : [text.slice(0, equals), text.slice(equals + 1)];
  });
  return { includePaths: include, defines: Object.fromEntries(macros) };
}

function printDiagnostics(diagnostics: readonly Diagnostic[], { json }: SourceFlags): void {
  for (const diagnostic of diagnostics) {
    if (json) process.stdout.write(`${JSON.stringify(diagnostic)}\n`);
    else process.stderr.write(`${formatDiagnostic(diagnostic)}\n`);
  }
}

async function compileOnce(files: string[], flags: CompileFlags): Promise<void> {
  // Loaded here so that the other commands start without it.
  const { compile, writeOutputs } = await import('../../compiler/index.js');
  const { ok, outputs, diagnostics } = compile(files, { target: flags.target, ...sourceOptions(flags) });
  printDiagnostics(diagnostics, flags);
  if (ok) printDiagnostics(writeOutputs(outputs, flags.out), flags);
  else process.exitCode = 1;
}

async function compileOnChange(files: string[], flags: CompileFlags): Promise<void> {
  const { writeOutputs } = await import('../../compiler/index.js');
  const { watch } = await import('../../compiler/compile.js');
  for await (const { ok, outputs, diagnostics } of watch(files, { target: flags.target, ...sourceOptions(flags) })) {
    printDiagnostics(diagnostics, flags);
    let outcome = ok ? 'Compiled' : 'Failed; the output is as it was';
    try {
      if (ok) printDiagnostics(writeOutputs(outputs, flags.out), flags);
    } catch (thrown) {
      if (!(thrown instanceof EsperantoError)) throw thrown;
      reportFailure(thrown);
      outcome = 'Failed';
    }
    process.stderr.write(`${outcome}. Watching for changes.\n`);
  }
}

export function addCheckCommand(program: Command): void {
  const command = program
    .command('check')
    .description('report what compile would, and write nothing')
    .argument('<files...>', FILES_HELP);
  addSourceOptions(command).action(runCheck);
}

async function runCheck(files: string[], flags: SourceFlags): Promise<void> {
  // Loaded here so that the other commands start without it.
  const { compile } = await import('../../compiler/index.js');
  const { ok, diagnostics } = compile(files, sourceOptions(flags));
  printDiagnostics(diagnostics, flags);
  if (!ok) process.exitCode = 1;
}

interface BreakingFlags extends SourceFlags {
  readonly against: readonly string[];
}

export function addBreakingCommand(program: Command): void {
  const command = program
    .command('breaking')
    .description('say which changes to an interface would break deployed devices or queued tuples')
    .usage('<files...> --against <old...> [options]')
    .argument('[files...]', 'the new version: .eidl or .idl files, or a folder')
    .requiredOption('--against <old...>', 'the deployed version: files, or a folder');
  addSourceOptions(command).action(runBreaking);
}

async function runBreaking(given: string[], flags: BreakingFlags, command: Command): Promise<void> {
  // In `breaking --against old.eidl new.eidl`, the flag has taken both.
  const isReversed = given.length === 0 && flags.against.length === 2;
  const [files, against] = isReversed ? [flags.against.slice(1), flags.against.slice(0, 1)] : [given, flags.against];
  if (files.length === 0) command.error('error: name the new version first: breaking new.eidl --against old.eidl');

  // Loaded here so that the other commands start without it.
  const { findBreakingChanges } = await import('../../compiler/index.js');
  const { ok, changes, diagnostics } = findBreakingChanges(files, { against, ...sourceOptions(flags) });
  if (!ok) process.exitCode = 1;
  printDiagnostics(diagnostics, flags);
  if (diagnostics.some(({ severity }) => severity === 'error')) return;
  for (const change of changes) process.stdout.write(`${flags.json ? JSON.stringify(change) : format(change)}\n`);
  if (!flags.json) process.stderr.write(`${summary([...diagnostics, ...changes])}\n`);
}

function format(change: BreakingChange): string {
  const { subject, direction, queued, message } = change;
  const where = `${subject}, ${direction.replaceAll('-', ' ')}${queued ? ', and queued tuples' : ''}`;
  return formatDiagnostic({ ...change, message: `${where}: ${message}` });
}

function summary(findings: readonly Diagnostic[]): string {
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const counts = [unlessNone(errors, 'breaking change'), unlessNone(findings.length - errors, 'warning')].flat();
  return counts.length > 0 ? `${counts.join(', ')}.` : 'Nothing breaks.';
}

function unlessNone(count: number, noun: string): string[] {
  return count === 0 ? [] : [counted(count, noun)];
}
