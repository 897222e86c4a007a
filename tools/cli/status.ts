import type { Command } from 'commander';
import { addAdminFlags, type AdminFlags } from './admin-flags.js';

const load = (): Promise<typeof import('./status-actions.js')> => import('./status-actions.js');

export interface DevicesFlags extends AdminFlags {
  domain?: string;
  state?: string;
  sort?: string;
}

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
    .action(async (flags: AdminFlags) => (await load()).status(flags));

  addAdminFlags(program.command('devices'))
    .description('list the devices that a running mediator knows of, and where they are')
    .argument('[text]', 'only devices whose id contains this; without it, finished shell tools are left out')
    .option('--domain <name>', 'only those that are, or were last, in this domain')
    .option('--state <state>', 'only those that are online, offline or unreachable')
    .option('--sort <order>', 'name, or backlog for the largest first (default: name)')
    .option('--json', 'print one JSON object for each device')
    .addHelpText(
      'after',
      `
Examples:
  esperanto devices
  esperanto devices robot --state offline --sort backlog
  esperanto devices --admin http://10.0.0.2:7402 --admin-token-file token --json`,
    )
    .action(async (text: string | undefined, flags: DevicesFlags) => (await load()).devices(text, flags));
}
