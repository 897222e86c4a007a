import type { Command } from 'commander';
import { addAdminFlags, type AdminFlags } from './admin-flags.js';
import { optionFor } from './settings.js';

const load = (): Promise<typeof import('./backup-actions.js')> => import('./backup-actions.js');

export interface BackupFlags extends AdminFlags {
  force?: boolean;
}

export interface RestoreFlags {
  data?: string;
  json?: boolean;
}

export function addBackupCommands(program: Command): void {
  addAdminFlags(program.command('backup'))
    .description("copy a running mediator's store to a file, and verify it")
    .argument('<file>', 'the backup to write')
    .option('--force', 'replace the file if it exists, once the new one is verified')
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
Examples:
  esperanto backup north.db
  esperanto backup backups/south.db --admin http://10.0.0.2:7402 --admin-token-file token --force`,
    )
    .action(async (file: string, flags: BackupFlags) => (await load()).backup(file, flags));

  program
    .command('restore')
    .description('verify a backup, and make a data folder from it')
    .argument('<file>', 'from "esperanto backup"')
    .addOption(optionFor('data', { kind: 'path', value: 'dir', help: 'a folder that holds no store (required)' }))
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
Example:
  esperanto restore north.db --data data/north
  esperanto mediator --domain north --data data/north`,
    )
    .action(async (file: string, flags: RestoreFlags) => (await load()).restore(file, flags));
}
