import type { Command } from 'commander';
import { addSourceOptions, FILES_HELP, printDiagnostics, sourceOptions, type SourceFlags } from './compile.js';

export function addCheckCommand(program: Command): void {
  const command = program
    .command('check')
    .description('report what compile would, and write nothing')
    .argument('<files...>', FILES_HELP);
  addSourceOptions(command).action(run);
}

async function run(files: string[], flags: SourceFlags): Promise<void> {
  // Loaded here so that the other commands start without it.
  const { compile } = await import('../../compiler/index.js');
  const { ok, diagnostics } = compile(files, sourceOptions(flags));
  printDiagnostics(diagnostics, flags);
  if (!ok) process.exitCode = 1;
}
