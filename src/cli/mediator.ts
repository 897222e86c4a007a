import { Option, type Command } from 'commander';
import { EsperantoError, quote } from '../platform/errors.js';

const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const STOP_SIGNALS = ['SIGTERM', 'SIGINT'];

interface MediatorFlags {
  domain?: string;
  listen?: string;
  data?: string;
  join?: string[];
  advertise?: string;
  federation?: string;
  admin?: string;
  adminToken?: string;
  credentials?: string;
  policy?: string;
  revocations?: string;
  insecure?: boolean;
  logLevel?: string;
  json?: boolean;
}

export function addMediatorCommand(program: Command): void {
  program
    .command('mediator')
    .description("run a domain's mediator until SIGTERM or SIGINT")
    .addOption(setting('--domain <name>', 'the domain to serve (required without --credentials)'))
    .addOption(setting('--data <dir>', 'the folder for stored tuples (required)'))
    .addOption(setting('--listen <host:port>', 'where devices connect, over UDP or TCP (default: 127.0.0.1:7400)'))
    .addOption(setting('--join <host:port>', "another mediator's federation address; repeatable").argParser(collect))
    .addOption(setting('--advertise <host[:port]>', 'where others dial this mediator (default: --federation)'))
    .addOption(setting('--federation <host:port>', 'where mediators connect, over gRPC (default: the next port)'))
    .addOption(setting('--admin <host:port>', 'where admin HTTP is served (default: the port after that, on loopback)'))
    .addOption(setting('--admin-token <token>', 'the bearer token of the admin port (required beyond loopback)'))
    .addOption(setting('--credentials <file>', 'from "esperanto realm issue"; lets in only members of the realm'))
    .addOption(setting('--policy <file>', 'what each role may do; reloaded on change and on SIGHUP'))
    .addOption(setting('--revocations <file>', 'from "esperanto realm revoke"; reloaded on change and on SIGHUP'))
    .option('--insecure', 'allow addresses beyond loopback, with nobody authenticated (env: ESPERANTO_INSECURE)')
    .addOption(setting('--log-level <level>', `${LOG_LEVELS.join(', ')} (default: info)`))
    .option('--json', 'print the addresses as one JSON object')
    .addHelpText(
      'after',
      `
Examples:
  esperanto mediator --domain north --data data/north
  esperanto mediator --domain south --data data/south --listen 127.0.0.1:7410 --join 127.0.0.1:7401
  esperanto mediator --credentials north.pem --data data/north --listen 10.0.0.1:7400 --policy policy.yaml`,
    )
    .action(runMediator);
}

function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`ESPERANTO_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

/** A variable cannot be repeated, so it lists addresses with commas. */
function collect(text: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), ...text.split(/[\s,]+/).filter((address) => address !== '')];
}

/** Environment files leave stray spaces behind, and empty values for what they mean to leave unset. */
function given(text: string | undefined): string | undefined {
  return text?.trim() || undefined;
}

function required(text: string | undefined, name: string, example: string): string {
  const value = given(text);
  if (value !== undefined) return value;
  throw new EsperantoError(
    'invalid_argument',
    `A mediator needs --${name} or ESPERANTO_${name.toUpperCase()}, as in --${name} ${example}.`,
  );
}

/** Commander takes any value of a switch's variable for yes, `false` included. */
function isSwitchedOn(variable: string): boolean {
  const value = given(process.env[variable])?.toLowerCase() ?? 'false';
  if (['1', 'true', 'yes', 'on'].includes(value)) return true;
  if (['0', 'false', 'no', 'off'].includes(value)) return false;
  throw new EsperantoError('invalid_argument', `${variable} is ${quote(value)}. Set it to true or false.`);
}

async function holderOf(credentials: string): Promise<string> {
  const { openCredentials } = await import('../platform/identity/credentials.js');
  return openCredentials(credentials)().identity.name;
}

async function runMediator(flags: MediatorFlags): Promise<void> {
  const credentials = given(flags.credentials);
  const domain =
    credentials === undefined
      ? required(flags.domain, 'domain', 'north')
      : (given(flags.domain) ?? (await holderOf(credentials)));
  const data = required(flags.data, 'data', 'data/north');
  const insecure = flags.insecure ?? isSwitchedOn('ESPERANTO_INSECURE');
  const level = given(flags.logLevel)?.toLowerCase() ?? 'info';
  if (!LOG_LEVELS.includes(level)) {
    throw new EsperantoError(
      'invalid_argument',
      `--log-level is ${quote(level)}. Choose from ${LOG_LEVELS.join(', ')}.`,
    );
  }

  // Listening from the start, and to the end: npm passes on a Ctrl-C that the terminal has already delivered.
  const stopSignal = new Promise<string>((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve(signal));
  });
  // Outside a realm there is nothing to reload, and a hang-up keeps its usual meaning.
  let reload = (): void => {};
  if (credentials !== undefined) process.on('SIGHUP', () => reload());
  const [{ pino, stdTimeFunctions }, { startMediator }] = await Promise.all([
    import('pino').then((module) => module.default),
    import('../mediator/index.js'),
  ]);
  const log = pino(
    {
      level,
      base: { domain, pid: process.pid },
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    process.stderr,
  );
  const mediator = await startMediator({
    domain,
    data,
    listen: given(flags.listen),
    join: flags.join,
    advertise: given(flags.advertise),
    federation: given(flags.federation),
    admin: given(flags.admin),
    adminToken: given(flags.adminToken),
    credentials,
    policy: given(flags.policy),
    revocations: given(flags.revocations),
    insecure,
    log,
  });
  reload = () => mediator.reload();
  const { address, federation, admin } = mediator;
  process.stdout.write(
    flags.json
      ? `${JSON.stringify({ domain, address, federation, admin })}\n`
      : `Mediator ${domain} is ready: devices ${address}, federation ${federation}, admin ${admin}\n`,
  );

  log.info({ signal: await stopSignal }, 'Stopping.');
  await mediator.close();
  log.info({}, 'Stopped.');
}
