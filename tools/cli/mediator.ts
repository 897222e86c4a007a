import type { Command } from 'commander';
import { invalid } from '../../shared/base/errors.js';
import { onStopSignal, openLog } from './service.js';
import {
  adminTokenOf,
  given,
  MEDIATOR_SETTINGS,
  optionFor,
  optionsFor,
  repeated,
  settingsIn,
  type MediatorSettings,
} from './settings.js';

const LINK_FLAGS = {
  export: 'the events that may reach a domain, or with * for any other; repeatable',
  import: 'the events that may come from a domain, or with * from any other; repeatable',
};

interface MediatorFlags extends Record<string, unknown> {
  config?: string;
  json?: boolean;
}

export function addMediatorCommand(program: Command): void {
  const command = program
    .command('mediator')
    .description("run a domain's mediator until SIGTERM or SIGINT")
    .addOption(optionFor('config', { kind: 'path', value: 'file', help: 'a YAML file of these settings, and limits' }));
  for (const option of MEDIATOR_SETTINGS.flatMap((entry) => optionsFor(...entry))) command.addOption(option);
  for (const [name, help] of Object.entries(LINK_FLAGS)) {
    const option = optionFor(name, { kind: 'text', value: 'domain=filter', help });
    command.addOption(option.argParser(repeated));
  }
  command
    .option('--json', 'print the addresses as one JSON object')
    .addHelpText(
      'after',
      `
A setting comes from its flag, else its variable, else the file, else its default.

Examples:
  esperanto mediator --domain north --data data/north
  esperanto mediator --domain south --data data/south --listen 127.0.0.1:7410 --join 127.0.0.1:7401
  esperanto mediator --credentials north.pem --data data/north --listen 10.0.0.1:7400 --policy policy.yaml
  esperanto mediator --domain north --store postgres://esperanto@db.example.com/fleet
  esperanto mediator --config north.yaml --log-level debug`,
    )
    .action(runMediator);
}

async function settingsOf(flags: MediatorFlags): Promise<MediatorSettings> {
  const config = given(flags.config);
  const inFile = config === undefined ? {} : (await import('./config-file.js')).readConfigFile(config);
  const above = settingsIn(flags);
  const links = (await import('./link-flags.js')).linksIn(flags, inFile.links);
  // These are two ways to give one setting.
  return { ...inFile, ...(above.adminTokenFile !== undefined && { adminToken: undefined }), ...above, links };
}

function required(value: string | undefined, name: string, example: string): string {
  if (value !== undefined) return value;
  throw invalid(
    `A mediator needs --${name} or ESPERANTO_${name.toUpperCase()}, as in --${name} ${example}, ` +
      `or "${name}:" in its --config file.`,
  );
}

async function holderOf(credentials: string): Promise<string> {
  const { openCredentials } = await import('../../shared/node/identity/credentials.js');
  return openCredentials(credentials)().identity.name;
}

async function runMediator(flags: MediatorFlags): Promise<void> {
  const { logLevel: level = 'info', adminTokenFile, ...options } = await settingsOf(flags);
  const { credentials } = options;
  const domain =
    credentials === undefined
      ? required(options.domain, 'domain', 'north')
      : (options.domain ?? (await holderOf(credentials)));
  if (options.store === undefined) required(options.data, 'data', 'data/north');
  const adminToken = adminTokenOf({ adminToken: options.adminToken, adminTokenFile });

  const stopSignal = new Promise<string>((resolve) => onStopSignal(resolve));
  // Outside a realm there is nothing to reload, and a hang-up keeps its usual meaning.
  let reload = (): void => {};
  if (credentials !== undefined) process.on('SIGHUP', () => reload());
  const [log, { startMediator }] = await Promise.all([openLog(level, { domain }), import('../../mediator/index.js')]);
  const mediator = await startMediator({ ...options, domain, adminToken, log });
  reload = () => mediator.reload();
  const { address, federation, admin, adminTokenFile: tokenFile } = mediator;
  process.stdout.write(
    flags.json
      ? `${JSON.stringify({ domain, address, federation, admin, adminTokenFile: tokenFile })}\n`
      : `Mediator ${domain} is ${mediator.active ? 'ready' : 'a standby'}: devices ${address}, federation ${federation}, admin ${admin}\n`,
  );
  if (tokenFile !== undefined && !flags.json) process.stdout.write(`Its admin token is in ${tokenFile}\n`);

  log.info({ signal: await stopSignal }, 'Stopping.');
  await mediator.close();
  log.info({}, 'Stopped.');
}
