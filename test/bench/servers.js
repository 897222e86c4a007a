// Starts the brokers. Each function resolves once its broker takes connections, and every one takes these options:
//   host, port   where to listen; by default on loopback, at a free port
//   prefix       a command to run the broker under, such as ['nsenter', '--net=...']
// NATS and Mosquitto also take `tls`, and then give `certificate`, the file that their clients are to trust.
// NATS and the mediator also take `data`, the folder of an earlier process whose store they are to open.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const COMMAND = fileURLToPath(new URL('../../dist/bundle/esperanto.js', import.meta.url));
const LIMITED_MEDIATOR = fileURLToPath(new URL('./limited-mediator.js', import.meta.url));
const LOOPBACK = '127.0.0.1';
/** Debian puts both peers here, which is not on an ordinary user's PATH. */
const SYSTEM_FOLDER = '/usr/sbin';
const PROGRAMS = {
  'nats-server': { variable: 'BENCH_NATS_SERVER', versionFlag: '--version' },
  mosquitto: { variable: 'BENCH_MOSQUITTO', versionFlag: '-h' },
};

/** What a setup needs is not on this machine. It is reported, and the run goes on. */
export class Missing extends Error {}

function isProgram(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Throws `Missing` if the peer is not installed. */
export function findProgram(name) {
  const { variable, versionFlag } = PROGRAMS[name];
  const chosen = process.env[variable];
  const folders = [...(process.env.PATH ?? '').split(delimiter), SYSTEM_FOLDER];
  const path = (chosen ? [chosen] : folders.map((folder) => join(folder, name))).find(isProgram);
  if (!path && chosen) throw new Missing(`${variable} is ${chosen}, which is not a program. Set it to ${name}'s path.`);
  if (!path) throw new Missing(`${name} is not installed. Run "apt-get install ${name}", or set ${variable}.`);
  const version = /\d+\.\d+\.\d+/.exec(spawnSync(path, [versionFlag], { encoding: 'utf8' }).stdout ?? '')?.[0];
  if (!version) throw new Missing(`${path} does not tell its version. Set ${variable} to a working ${name}.`);
  return { path, version };
}

export async function freePort() {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

function launch(processes, prefix, ...command) {
  const [program, ...args] = [...prefix, ...command];
  return processes.start(program, args);
}

function writeConfiguration(folder, lines) {
  const path = join(folder, 'broker.conf');
  writeFileSync(path, `${lines.join('\n')}\n`);
  return path;
}

/** One for each host, so that a broker which is started again is still trusted. */
function selfSigned(folder, host) {
  const [certificate, key] = ['certificate', 'key'].map((name) => join(folder, `${host}-${name}.pem`));
  const request = `req -x509 -newkey ed25519 -nodes -subj /CN=broker -addext subjectAltName=IP:${host},DNS:localhost`;
  const make = () => spawnSync('openssl', [...request.split(' '), '-keyout', key, '-out', certificate]).status === 0;
  if (!existsSync(certificate) && !make()) throw new Missing('TLS needs OpenSSL. Run "apt-get install openssl".');
  return { certificate, key };
}

/** `jetStream` turns on its file store, and `syncAlways` makes that fsync every message. `config` is more lines. */
export async function startNats(processes, folder, options = {}) {
  const { host = LOOPBACK, port = await freePort(), prefix = [], jetStream, syncAlways, config = [] } = options;
  const { path, version } = findProgram('nats-server');
  if (syncAlways && version.localeCompare('2.10', 'en', { numeric: true }) < 0) {
    throw new Missing(`sync_interval needs nats-server 2.10, and ${path} is ${version}. See test/bench/README.md.`);
  }
  const { data = mkdtempSync(join(folder, 'nats-')) } = options;
  const store = [`store_dir: ${JSON.stringify(data)}`, ...(syncAlways ? ['sync_interval: always'] : [])];
  const lines = [`listen: "${host}:${port}"`, ...(jetStream ? ['jetstream {', ...store, '}'] : []), ...config];
  const { certificate, key } = options.tls ? selfSigned(folder, host) : {};
  // A fleet that connects at once keeps a handshake waiting for longer than the default of 2 s.
  if (key)
    lines.push(`tls { cert_file: ${JSON.stringify(certificate)}, key_file: ${JSON.stringify(key)}, timeout: 60 }`);
  const child = launch(processes, prefix, path, '--config', writeConfiguration(data, lines));
  await child.logged(/Server is ready/);
  return { ...child, host, port, address: `${host}:${port}`, data, certificate };
}

/** In memory, with Nagle's algorithm off and no limit on messages in flight or queued. `config` is more lines. */
export async function startMosquitto(processes, folder, options = {}) {
  const { host = LOOPBACK, port = await freePort(), prefix = [], config = [] } = options;
  const { path } = findProgram('mosquitto');
  const lines = [
    `listener ${port} ${host}`,
    'allow_anonymous true',
    'set_tcp_nodelay true',
    'max_inflight_messages 0',
    'max_queued_messages 0',
    'connection_messages false',
    'log_dest stderr',
    ...config,
  ];
  const { certificate, key } = options.tls ? selfSigned(folder, host) : {};
  // Started by root, it would become a user who cannot read the key.
  if (key) lines.push(`certfile ${certificate}`, `keyfile ${key}`, 'tls_version tlsv1.3', 'user root');
  const configuration = writeConfiguration(mkdtempSync(join(folder, 'mosquitto-')), lines);
  const child = launch(processes, prefix, path, '-c', configuration);
  await child.logged(/mosquitto version \S+ running/);
  return { ...child, host, port, address: `${host}:${port}`, certificate };
}

/** Resolves to the child with `domain`, `address`, `federation`, `admin` and `data`. `flags` are more of the command's. */
export async function startMediator(processes, folder, options = {}) {
  const { domain = 'north', host = LOOPBACK, port = 0, prefix = [], flags = [] } = options;
  const { data = mkdtempSync(join(folder, `${domain}-`)) } = options;
  const settings = ['--domain', domain, '--listen', `${host}:${port}`, '--data', data, '--json', ...flags];
  const child = launch(processes, prefix, process.execPath, COMMAND, 'mediator', ...settings);
  return { ...child, ...(await child.receive()), data };
}

/** A mediator on loopback with other `limits` than the defaults, for which the command has no flag. */
export async function startLimitedMediator(processes, folder, { limits, data = mkdtempSync(join(folder, 'north-')) }) {
  const child = processes.start(process.execPath, [LIMITED_MEDIATOR, JSON.stringify({ data, limits })]);
  return { ...child, ...(await child.receive()), data };
}
