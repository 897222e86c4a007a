import { type Command, Option } from 'commander';
import type { Language } from './init-actions.js';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('write a starter project: an interface, a server and a device')
    .argument('<dir>', 'a new folder, or one that holds only what npm and git have put there')
    .addOption(
      new Option('--language <language>', 'what the device is written in')
        .choices(['javascript', 'python'])
        .default('javascript'),
    )
    .option('--json', 'print the folder, its new files and the next commands as one JSON object')
    .addHelpText('after', '\nExamples:\n  esperanto init fleet\n  esperanto init . --language python')
    .action(async (folder: string, { json, language }: { json?: boolean; language: Language }) => {
      const { writeStarter } = await import('./init-actions.js');
      const { files, next, purpose } = writeStarter(folder, language);
      const steps = next.map((command) => `  ${command}\n`).join('');
      process.stdout.write(
        json
          ? `${JSON.stringify({ folder, files, next })}\n`
          : `Wrote ${files.join(', ')}.\n\nTo ${purpose}:\n${steps}`,
      );
    });
}
