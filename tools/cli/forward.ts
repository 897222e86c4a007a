import type { Command } from 'commander';
import type { ConnectOptions } from '../../device/api/options.js';
import type { Route } from '../forward/config.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { isName } from '../../shared/protocol/address.js';
import { connectionSettings } from './connection.js';
import { addServiceOptions, runService, type ServiceFlags } from './service.js';
import { readSettingFile } from './settings.js';

interface ForwardFlags extends ServiceFlags {
  readonly check?: boolean;
}

const HELP = `
Examples:
  esperanto forward forward.yaml --check
  esperanto forward forward.yaml --id forward@north

  # forward.yaml
  routes:
    alarms:
      filter: 'level >= 3'
      webhook: { url: 'http://127.0.0.1:8080/alarms', secret: { env: WEBHOOK_SECRET } }
    sensors:
      fromMqtt: { broker: 'mqtt://127.0.0.1:1883', topic: 'sensors/{unit}' }

Each route is a device of its own, here forward.alarms@north and forward.sensors@north.
docs/forward.md has every key, with those of email and toMqtt.`;

export function addForwardCommand(program: Command): void {
  const command = program
    .command('forward')
    .description('deliver events to webhooks and by e-mail, and bridge them to and from MQTT')
    .argument('<config>', 'a YAML file of routes')
    .option('--check', 'only check the file and its secrets, and list the routes');
  addServiceOptions(command).addHelpText('after', HELP).action(forward);
}

async function forward(file: string, flags: ForwardFlags): Promise<void> {
  const { parseConfig } = await import('../forward/config.js');
  const surroundings = { env: process.env, readFile: (path: string) => readSettingFile(path, 'secret') };
  const config = parseConfig(readSettingFile(file, 'configuration'), file, surroundings);
  const { routes } = config;
  const settings = connectionSettings(flags, process.env);
  const identities = new Map(routes.map((route) => [route, identityOf(route, routes, settings)]));
  if (flags.check)
    return void process.stdout.write(routes.map(({ name, channel }) => `${name}: ${channel}\n`).join(''));

  await runService(flags, async (host) => {
    const { startRoutes } = await import('../forward/routes.js');
    await startRoutes(config, { ...host, connect: (route, prepare) => host.connect(identities.get(route), prepare) });
    process.stdout.write(`Forwarding: ${routes.map(({ name }) => name).join(', ')}\n`);
  });
}

function identityOf(
  route: Route,
  routes: readonly Route[],
  { id, credentials }: ConnectOptions,
): Partial<ConnectOptions> {
  if (route.credentials !== undefined) return { id: undefined, credentials: route.credentials };
  if (credentials !== undefined) {
    if (routes.every((other) => other === route || other.credentials !== undefined)) return {};
    throw invalid(
      'Each route is a device of its own, so --credentials can serve only one. ' +
        `Issue more with "esperanto realm issue", and name a file under "credentials:" in the route ${route.name}.`,
    );
  }
  if (id === undefined) return {};
  const [name, domain, ...rest] = id.split('@');
  if (isName(`${name}.${route.name}`) && isName(domain) && rest.length === 0)
    return { id: `${name}.${route.name}@${domain}` };
  throw invalid(`--id is ${quote(id)}. Give a name of up to 63 characters and a domain, like forward@north.`);
}
