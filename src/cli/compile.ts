import { Option, type Command } from 'commander';
import type { Target } from '../compiler/index.js';

export function addCompileCommand(program: Command): void {
  program
    .command('compile')
    .description('generate stubs and skeletons from .eidl files')
    .argument('<files...>', '.eidl files; one that declares a name comes before those that use it')
    .requiredOption('-o, --out <dir>', 'folder for the generated code')
    .addOption(
      new Option('--target <target>', 'TypeScript, or JavaScript with .d.ts').choices(['ts', 'js']).default('ts'),
    )
    .action(run);
}

async function run(files: string[], { out, target }: { out: string; target: Target }): Promise<void> {
  // Loaded here so that the other commands start without it.
  const { compile, formatDiagnostic, writeOutputs } = await import('../compiler/index.js');
  const { ok, outputs, diagnostics } = compile(files, { target });
  for (const diagnostic of diagnostics) process.stderr.write(`${formatDiagnostic(diagnostic)}\n`);
  if (ok) writeOutputs(outputs, out);
  else process.exitCode = 1;
}
