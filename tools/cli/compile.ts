import { Option, type Command } from 'commander';
import type { SourceOptions } from '../../compiler/compile.js';
import { formatDiagnostic, type Diagnostic } from '../../compiler/diagnostics.js';
import type { Target } from '../../compiler/index.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { reportFailure } from './failure.js';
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

export const FILES_HELP = '.eidl or .idl files, or folders; a file that declares a name comes before those that use it';

export function addCompileCommand(program: Command): void {
  const command = program
    .command('compile')
    .description('generate stubs and skeletons from .eidl files')
    .argument('<files...>', FILES_HELP)
    .requiredOption('-o, --out <dir>', 'folder for the generated code')
    .addOption(
      new Option('--target <target>', 'TypeScript, or JavaScript with .d.ts').choices(['ts', 'js']).default('ts'),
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

export function printDiagnostics(diagnostics: readonly Diagnostic[], { json }: SourceFlags): void {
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
  const { watch } = await import('../../compiler/watch.js');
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
