import type { Command } from 'commander';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('write a starter project: an interface, a server, a device and a scenario')
    .argument('<dir>', 'a new folder, or one that holds only what npm and git have put there')
    .option('--json', 'print the folder, its new files and the next commands as one JSON object')
    .addHelpText('after', '\nExamples:\n  esperanto init fleet\n  esperanto init .')
    .action(async (folder: string, { json }: { json?: boolean }) => {
      const { writeStarter } = await import('./init-actions.js');
      const { files, next } = writeStarter(folder);
      const steps = next.map((command) => `  ${command}\n`).join('');
      process.stdout.write(
        json
          ? `${JSON.stringify({ folder, files, next })}\n`
          : `Wrote ${files.join(', ')}.\n\nTo simulate the fleet and write report.html:\n${steps}`,
      );
    });
}
