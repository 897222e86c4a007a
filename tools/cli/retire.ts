import type { Command } from 'commander';
import { addAdminFlags, type AdminFlags } from './admin-flags.js';

export interface RetireFlags extends AdminFlags {
  yes?: boolean;
  discard?: boolean;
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
