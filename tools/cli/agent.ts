import type { Command } from 'commander';
import type { AgentFlags } from './agent-actions.js';
import { addSourceOptions } from './compiler-commands.js';
import { addServiceOptions } from './service.js';
import { repeated } from './settings.js';

const HELP = `
Examples:
  esperanto agent --idl warehouse.eidl --listen unix:run/agent.sock --id robot-7@north --state robot-7.db \\
    --serve arm=Arm@unix:run/robot.sock,group=pickers \\
    --listen-to 'hub@north/dispatch=Dispatch@unix:run/robot.sock,where=zone == "A"'

  grpcurl -plaintext -H 'esperanto-to: hub@north/dispatch' -d '{"sku": "bolt", "count": 2}' \\
    unix:run/agent.sock warehouse.v1.DispatchService/Reserve

After a program's address, with commas between:
  concurrency=N  how many calls it may have at once (default: 256)
  maxAttempts=N  set a call aside once it has died in it so often (default: 5)
  pipelined      send a call without waiting for the one before to start, which gives up order
  service=NAME   be a member of this service while the program is up
  group=NAME     for --serve: a group to join; may be repeated
  name=NAME, lease=TIME, threshold=N, where=FILTER
                 for --listen-to; the filter comes last

"esperanto compile --target proto" writes the services. docs/reference/agent.md has the rest.`;

export function addAgentCommand(program: Command): void {
  const command = program
    .command('agent')
    .description('be a device for programs in any language, which reach it through gRPC')
    .option('--idl <file>', 'an .eidl or .idl file, or a folder of them; may be repeated', repeated)
    .requiredOption('--listen <address>', 'unix:PATH, or HOST:PORT with a token; may be repeated', repeated)
    .option('--serve <name=interface@address>', "serve a peer with a program's gRPC server; may be repeated", repeated)
    .option('--listen-to <server=interface@address>', 'likewise, hear a server, or "*"; may be repeated', repeated)
    .option('--state <file>', 'keep calls, keys and what programs serve through restarts')
    .option('--token-file <file>', 'holds the token for TCP (env: ESPERANTO_AGENT_TOKEN is the token itself)')
    .option('--files <dir>', 'the only folder that files are sent from or received into; TCP needs one')
    .option('--limit <name=value>', 'a limit of the device, like tupleBytes=64MiB; may be repeated', repeated);
  addServiceOptions(addSourceOptions(command), 'replace')
    .addHelpText('after', HELP)
    .action(async (flags: AgentFlags) => (await import('./agent-actions.js')).runAgent(flags));
}
