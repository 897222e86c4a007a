import type { Command } from 'commander';
import { DEAD_CAUSES } from '../../mediator/api-views.js';
import { addAdminFlags } from './admin-commands.js';
import type { DeadFlags } from './dead-actions.js';

type Action = 'list' | 'show' | 'retry' | 'purge';

const ID_WITH_DASH = /^-[\w-]*\.\d+$/;

export function addDeadCommands(program: Command): void {
  addAdminFlags(program.command('purge'))
    .description('turn the calls that wait for a device, a peer or a service into dead letters')
    .argument('<address>', 'robot-7@north, robot-7@north/arm or service:dispatch')
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
It covers every domain, and all that was written before now, also what a sender still holds. Later calls go on as usual.
"esperanto dead retry" sends purged calls again, and "esperanto dead purge" deletes dead letters.

Examples:
  esperanto purge robot-7@north
  esperanto purge hub@nroth && esperanto dead retry --address hub@nroth/dispatch --to hub@north/dispatch`,
    )
    .action(async (address: string, flags: DeadFlags) =>
      (await import('./dead-actions.js')).purgeAddress(address, flags),
    );

  const dead = program
    .command('dead')
    .description('list, show, retry and purge the calls that were acknowledged and will never run')
    .addHelpText(
      'after',
      `
Any mediator answers for the whole federation, and names the domains that it could not ask.

Examples:
  esperanto dead list --since 12h
  esperanto dead show k3Jx9_Qw.17
  esperanto dead retry --method Dispatch.assign --cause expired
  esperanto dead retry --address hub@nroth/dispatch --to hub@north/dispatch
  esperanto dead purge --until 2030-01-31`,
    );
  const state = ['--state <state>', 'dead, retried or all (default: dead, or with ids all)'] as const;
  const limit = ['--limit <count>', 'only so many of the newest'] as const;
  add(dead, 'list', 'list dead letters, the newest first')
    .option(...state)
    .option(...limit);
  add(dead, 'show', 'show all that is kept of dead letters, with their values')
    .option(...state)
    .option(...limit);
  add(dead, 'retry', "send dead letters again in their senders' names; repeating this sends nothing twice")
    .option('--to <address>', 'send them here, in place of a mistyped address')
    .option('--all', 'every dead letter, where no id or filter is given');
  add(dead, 'purge', 'delete dead letters for good')
    .option(...state)
    .option('--all', 'every dead letter, where no id or filter is given');
}

function add(dead: Command, action: Action, description: string): Command {
  const command = addAdminFlags(dead.command(action))
    .description(description)
    .argument('[id...]', 'only these calls')
    .option('--id <id>', 'the same as an argument', (id, earlier: string[] = []) => [...earlier, id])
    .option('--sender <device>', 'only from this device: van-1@north, van-1, or @north for all of that home')
    .option('--address <address>', 'only for this address: hub@north/dispatch, hub@north, hub or @north')
    .option('--method <name>', 'only of this method or interface: assign, Dispatch.assign or Dispatch')
    .option('--cause <cause>', `only of this cause: ${DEAD_CAUSES.join(', ')}`)
    .option('--since <time>', 'only those that died at or after this: 12h ago, or 2030-01-31T09:00 in UTC')
    .option('--until <time>', 'only those that died before this')
    .option('--json', 'print the result as one JSON object')
    // One id in 64 starts with a dash.
    .allowUnknownOption()
    .action(async (ids: string[], flags: DeadFlags) => {
      const unknown = ids.find((id) => id.startsWith('-') && !ID_WITH_DASH.test(id));
      if (unknown !== undefined) command.error(`error: unknown option '${unknown}'. --help lists the options.`);
      await (await import('./dead-actions.js'))[action](ids, flags);
    });
  return command;
}
