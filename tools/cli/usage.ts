import type { Command } from 'commander';
import { addAdminFlags, type AdminFlags } from './admin-flags.js';

export interface UsageFlags extends AdminFlags {
  from?: string;
  to?: string;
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
