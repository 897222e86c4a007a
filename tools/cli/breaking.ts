import type { Command } from 'commander';
import { formatDiagnostic, type Diagnostic } from '../../compiler/diagnostics.js';
import type { BreakingChange } from '../../compiler/index.js';
import { addSourceOptions, printDiagnostics, sourceOptions, type SourceFlags } from './compile.js';
import { counted } from './terminal.js';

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
  addSourceOptions(command).action(run);
}

async function run(given: string[], flags: BreakingFlags, command: Command): Promise<void> {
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
