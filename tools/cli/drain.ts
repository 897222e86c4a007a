import { type Command, Option } from 'commander';
import { addAdminFlags, type AdminFlags } from './admin-flags.js';

export interface DrainFlags extends AdminFlags {
  to?: string;
  timeout: string;
  cancel?: boolean;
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
