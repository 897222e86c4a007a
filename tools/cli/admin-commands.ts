// The commands that talk to a mediator's admin address. What each does is in its -actions.ts, loaded when it is run.
import { type Command, Option } from 'commander';
import type { AdminFlags } from './admin-client.js';
import type { BackupFlags, RestoreFlags } from './backup-actions.js';
import type { DrainFlags } from './drain-actions.js';
import type { RetireFlags } from './retire-actions.js';
import { COMMAND_SETTINGS, optionFor } from './settings.js';
import type { DevicesFlags } from './status-actions.js';
import type { UsageFlags } from './usage-actions.js';

/** The variables are the mediator's own, so that a command run beside it finds it. */
export function addAdminFlags(command: Command): Command {
  const help = "the mediator's admin address (default: http://127.0.0.1:7402)";
  return addAdminTokenFlags(command.addOption(optionFor('admin', { kind: 'text', value: 'url', help })));
}

export function addAdminTokenFlags(command: Command): Command {
  return command
    .addOption(
      optionFor('adminToken', {
        kind: 'text',
        value: 'token',
        help: "that mediator's admin token (default: the one that it made, if you may read it)",
      }),
    )
    .addOption(optionFor('adminTokenFile', COMMAND_SETTINGS.adminTokenFile));
}

const loadStatus = (): Promise<typeof import('./status-actions.js')> => import('./status-actions.js');

export function addStatusCommands(program: Command): void {
  addAdminFlags(program.command('status'))
    .description("show a running mediator's readiness, totals and links")
    .option('--json', 'print the status as one JSON object')
    .addHelpText(
      'after',
      `
Exits with 1 if the mediator cannot be reached, or is not ready.

Examples:
  esperanto status
  esperanto status --admin http://10.0.0.2:7402 --admin-token-file token --json`,
    )
    .action(async (flags: AdminFlags) => (await loadStatus()).status(flags));

  addAdminFlags(program.command('devices'))
    .description('list the devices that a running mediator knows of, and where they are')
    .argument('[text]', 'only devices whose id or a label contains this; without it, finished shell tools are left out')
    .option('--domain <name>', 'only those that are, or were last, in this domain')
    .option('--state <state>', 'only those that are online, offline, unreachable or revoked')
    .option(
      '--label <name[=value]>',
      'only those with this label; may be repeated',
      (label, earlier: string[] = []) => [...earlier, label],
    )
    .option('--outdated [interface]', 'only those that serve an older version of an interface, or of this one')
    .option('--sort <order>', 'name, or backlog for the largest first (default: name)')
    .option('--json', 'print one JSON object for each device')
    .addHelpText(
      'after',
      `
Examples:
  esperanto devices
  esperanto devices --label site=depot --outdated
  esperanto devices robot --state offline --sort backlog
  esperanto devices --admin http://10.0.0.2:7402 --admin-token-file token --json`,
    )
    .action(async (text: string | undefined, flags: DevicesFlags) => (await loadStatus()).devices(text, flags));
}

export function addUsageCommand(program: Command): void {
  const command = addAdminFlags(program.command('usage'))
    .description('export what each device sent, received and had stored, by period, as CSV or JSON')
    .argument('[device...]', 'only these ids, or with @north all the devices of that home')
    .option('--from <time>', 'only periods that start at or after this, in UTC: 2030-01-31 or 2030-01-31T09:00')
    .option('--to <time>', 'only periods that start before this')
    .option('--json', 'print one JSON object for each row, in place of CSV')
    .addHelpText(
      'after',
      `
Repeat --admin for each mediator of the federation. Their rows add up, and no tuple is in two of them.

Examples:
  esperanto usage --from 2030-01 --to 2030-02 > january.csv
  esperanto usage robot-7@north @south --json
  esperanto usage --admin 10.0.0.1:7402 --admin 10.0.0.2:7402 --admin-token-file token`,
    )
    .action(async (devices: string[], flags: UsageFlags) => (await import('./usage-actions.js')).usage(devices, flags));
  const admin = command.options.find((option) => option.attributeName() === 'admin');
  admin?.argParser((text, earlier: string | undefined) => (earlier === undefined ? text : `${earlier},${text}`));
}

const loadBackup = (): Promise<typeof import('./backup-actions.js')> => import('./backup-actions.js');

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
    .action(async (file: string, flags: BackupFlags) => (await loadBackup()).backup(file, flags));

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
    .action(async (file: string, flags: RestoreFlags) => (await loadBackup()).restore(file, flags));
}

export function addRetireCommand(program: Command): void {
  addAdminFlags(program.command('retire'))
    .description('remove a dead or drained domain from the federation for good')
    .argument('<domain>', 'the domain; --admin may name any mediator that runs')
    .option('-y, --yes', 'do not ask for confirmation')
    .option('--discard', "give up the tuples in a drained domain's shared space, and its retained events")
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
This cannot be undone, and the name can never be used for a mediator again.

Examples:
  esperanto retire east
  esperanto space export space:east --out east.xml && esperanto retire east --discard
  esperanto retire east --admin http://10.0.0.2:7402 --admin-token-file token --yes`,
    )
    .action(async (domain: string, flags: RetireFlags) => (await import('./retire-actions.js')).retire(domain, flags));
}

export function addDrainCommand(program: Command): void {
  addAdminFlags(program.command('drain'))
    .description("hand a mediator's devices and their tuples to other mediators, before stopping it")
    .option('--to <domain>', 'the domain that gets them (default: the nearest share them)')
    .option('--timeout <duration>', 'how long to wait; the drain goes on afterwards', '5m')
    .addOption(new Option('--cancel', 'end the drain, and take devices again').conflicts(['to', 'timeout']))
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
It exits with 0 once nothing is left, and with 1 if something could not leave.

Examples:
  esperanto drain && systemctl restart esperanto
  esperanto drain --admin http://10.0.0.2:7402 --admin-token-file token --to north
  esperanto drain --cancel`,
    )
    .action(async (flags: DrainFlags) => (await import('./drain-actions.js')).drain(flags));
}
