import type { Command } from 'commander';
import { addAdminTokenFlags } from './admin-commands.js';
import type { RealmFlags } from './realm-actions.js';

const load = (): Promise<typeof import('./realm-actions.js')> => import('./realm-actions.js');

export function addRealmCommand(program: Command): void {
  const realm = program
    .command('realm')
    .description('make a realm, and issue and revoke its credentials')
    .addHelpText(
      'after',
      `
Examples:
  esperanto realm init realm
  esperanto realm issue realm --mediator north --out north.pem
  esperanto realm issue realm --device robot-7@north --role robot --out robot-7.pem
  esperanto realm revoke realm --device robot-7@north --admin http://127.0.0.1:7402 --admin-token-file token`,
    );

  function subcommand(name: 'init' | 'issue' | 'revoke' | 'list', description: string): Command {
    return realm
      .command(name)
      .description(description)
      .argument('<dir>', "the realm's folder")
      .option('--json', 'print the result as one JSON object')
      .action(async (dir: string, flags: RealmFlags) => (await load())[name](dir, flags));
  }

  subcommand('init', 'make a new realm');
  subcommand('issue', 'write the credentials of one device or mediator, or renew them')
    .option('--device <id>', 'the device to name, like robot-7@north')
    .option('--mediator <domain>', 'the domain whose mediator to name')
    .option('--out <file>', 'the credentials file to write (required)')
    .option('--role <name>', "one of a device's roles in the policy; repeatable", collect)
    .option('--valid <time>', 'how long the credentials last (default: 365d)')
    .option('--force', "replace a file that holds anything other than this member's credentials");
  const revoke = subcommand('revoke', 'revoke all credentials issued so far to one name, or one certificate')
    .option('--device <id>', 'the device to shut out')
    .option('--mediator <domain>', 'the domain whose mediator to shut out')
    .option('--serial <hex>', 'one certificate, as "realm list" shows it')
    .option('--admin <url>', 'the admin address of a mediator to tell, which tells the others; repeatable', collect);
  addAdminTokenFlags(revoke);
  subcommand('list', 'show every certificate that the realm has issued');
}

function collect(text: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), ...text.split(',').map((item) => item.trim())];
}
