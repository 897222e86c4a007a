import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';
import { afterAll, beforeAll, describe, onTestFinished, test, type TestContext } from 'vitest';

export const PASSWORD = 'hunter2/?#@';
/** Below the ports that systems hand out, so that no other test is given this one while the server is down. */
const PORTS = { from: 10_000, to: 32_000 };
const DEBIAN = '/usr/lib/postgresql';

const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
const programs = [...(process.env.PATH ?? '').split(delimiter), ...versions.map((v) => join(DEBIAN, v, 'bin'))].find(
  (folder) => ['initdb', 'postgres'].every((name) => existsSync(join(folder, name))),
);

const pgbouncer = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
  .map((folder) => join(folder, 'pgbouncer'))
  .find(existsSync);

/** PostgreSQL refuses to run as root. */
function account() {
  if (process.getuid?.() !== 0) return {};
  const idOf = (flag: string, user: string) => Number(spawnSync('id', [flag, user], { encoding: 'utf8' }).stdout);
  const user = idOf('-u', 'postgres') ? 'postgres' : 'nobody';
  return { uid: idOf('-u', user), gid: idOf('-g', user) };
}

const pathOf = (program: string) => join(dirname(realpathSync(join(programs!, 'initdb'))), program);

function ownFolder() {
  const [folder, { uid, gid }] = [mkdtempSync(join(tmpdir(), 'esperanto-postgres-')), account()];
  if (uid !== undefined) chownSync(folder, uid, gid);
  return folder;
}

async function onFreePort(start: (port: number) => Promise<void>) {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(PORTS.from, PORTS.to);
    try {
      await start(port);
      return port;
    } catch (error) {
      if (attempt === 5 || !/in use/.test(String(error))) throw error;
    }
  }
}

async function logs(server: ReturnType<typeof spawn>, line: RegExp) {
  let log = '';
  server.stderr.on('data', (text) => (log = (log + text).slice(-20_000)));
  while (!line.test(log)) {
    if (server.exitCode !== null && server.stderr.readableEnded)
      throw new Error(`${server.spawnfile} did not start:\n${log}`);
    await sleep(10);
  }
}

const atPort = (url: string, port: number) => url.replace(/:\d+\//, `:${port}/`);

export async function query(url: string, text: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

/** A server of the test file's own, in a temporary folder and on loopback. */
export class Cluster {
  port = 0;
  #folder = '';
  #server: ReturnType<typeof spawn> | undefined;
  #databases = 0;

  url(database: string, user = 'mediator') {
    return `postgres://${user}:${encodeURIComponent(PASSWORD)}@127.0.0.1:${this.port}/${database}`;
  }

  asAdministrator(text: string, database = 'postgres') {
    return query(this.url(database, 'admin'), text);
  }

  /** Runs one of PostgreSQL's own programs. */
  run(program: string, ...flags: string[]) {
    return promisify(execFile)(pathOf(program), flags);
  }

  /** Its owner is an ordinary user. Returns the URL. */
  async createDatabase(options = '') {
    const name = `fleet${++this.#databases}`;
    await this.asAdministrator(`CREATE DATABASE ${name} OWNER mediator ${options}`);
    return this.url(name);
  }

  async create() {
    const owner = account();
    this.#folder = ownFolder();
    writeFileSync(join(this.#folder, 'password'), PASSWORD, { mode: 0o644 });
    const flags = [
      '-D',
      'data',
      '-U',
      'admin',
      '--pwfile=password',
      '-A',
      'md5',
      '--no-sync',
      '--no-locale',
      '-E',
      'UTF8',
    ];
    await promisify(execFile)(join(programs!, 'initdb'), flags, { ...owner, cwd: this.#folder });
    await onFreePort((port) => ((this.port = port), this.start()));
    await this.asAdministrator(`CREATE USER mediator PASSWORD '${PASSWORD}'`);
  }

  /** A streaming replica, which goes when the test ends. */
  async replicate() {
    const replica = new Cluster();
    replica.#folder = ownFolder();
    onTestFinished(() => replica.remove());
    const flags = ['-d', this.url('postgres', 'admin'), '-D', 'data', '-R', '--checkpoint=fast', '--no-sync'];
    await promisify(execFile)(pathOf('pg_basebackup'), flags, { ...account(), cwd: replica.#folder });
    await onFreePort((port) => ((replica.port = port), replica.start()));
    return replica;
  }

  async configure(setting: string) {
    await this.asAdministrator(`ALTER SYSTEM SET ${setting}`);
    await this.asAdministrator('SELECT pg_reload_conf()');
  }

  /** Turns TLS on with a self-signed certificate for `localhost`, and returns that file. */
  async useTls() {
    const [key, certificate] = ['server.key', 'server.crt'].map((name) => join(this.#folder, 'data', name));
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost'.split(' ');
    await promisify(execFile)('openssl', [...request, '-keyout', key, '-out', certificate], {
      ...account(),
      cwd: this.#folder,
    });
    await this.configure('ssl = on');
    return certificate;
  }

  async start(...settings: string[]) {
    const all = [`port=${this.port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings];
    const flags = ['-D', 'data', ...all.flatMap((setting) => ['-c', setting])];
    const server = spawn(join(programs!, 'postgres'), flags, { ...account(), cwd: this.#folder });
    this.#server = server;
    await logs(server, /ready to accept/);
  }

  /** A crash skips the checkpoint, so the next start has to recover. */
  async stop(how: 'cleanly' | 'crash') {
    const server = this.#server;
    if (server === undefined || server.exitCode !== null) return;
    server.kill(how === 'crash' ? 'SIGQUIT' : 'SIGINT');
    await once(server, 'exit');
  }

  /** From its next start on. */
  becomeReplica() {
    writeFileSync(join(this.#folder, 'data', 'standby.signal'), '', { mode: 0o644 });
  }

  async remove() {
    await this.stop('crash');
    rmSync(this.#folder, { recursive: true, force: true });
  }
}

/** Puts PgBouncer before a database, and returns the URL that leads through it. Skips the test without the program. */
export async function poolerFor({ skip }: TestContext, url: string, ...settings: string[]) {
  if (pgbouncer === undefined) skip('PgBouncer is not installed.');
  const folder = ownFolder();
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, 'users'), `"mediator" "${PASSWORD}"\n`, { mode: 0o644 });
  const port = await onFreePort((port) => {
    const own = ['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir =', 'auth_file = users'];
    const lines = ['[databases]', `* = host=127.0.0.1 port=${new URL(url).port}`, '[pgbouncer]', ...own, ...settings];
    writeFileSync(join(folder, 'pooler.ini'), `${lines.join('\n')}\n`, { mode: 0o644 });
    const pooler = spawn(pgbouncer, ['pooler.ini'], { ...account(), cwd: folder });
    onTestFinished(() => void pooler.kill('SIGKILL'));
    return logs(pooler, /process up/);
  });
  return atPort(url, port);
}

/**
 * Stands before a server and counts what is sent there. It can break a connection once, swallow everything, or lead new
 * connections to another port, as a name does that has been moved.
 */
export async function relayTo(url: string) {
  const port = Number(new URL(url).port);
  const relay = { url: '', port, writes: 0, isCut: false, breakAt: undefined as 'request' | 'answer' | undefined };
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(relay.port, '127.0.0.1');
    const pass = (from: Socket, to: Socket, what: string) => {
      sockets.push(from.setNoDelay());
      from.on('error', () => {}).on('close', () => relay.isCut || to.destroy());
      from.on('data', (bytes) => {
        if (relay.isCut) return;
        if (what === 'request') relay.writes++;
        if (relay.breakAt !== what) return void to.write(bytes);
        relay.breakAt = undefined;
        from.destroy();
      });
    };
    pass(near, far, 'request');
    pass(far, near, 'answer');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  relay.url = atPort(url, (server.address() as AddressInfo).port);
  return relay;
}

/** Tests that share one server. Without PostgreSQL they are skipped, and the run says so. */
export function withPostgres(title: string, define: (cluster: Cluster) => void) {
  if (programs === undefined) {
    process.stderr.write(`Skipped, because PostgreSQL's initdb is not installed: ${title}.\n`);
    return test.skip(`${title} (needs PostgreSQL)`);
  }
  describe(title, () => {
    const cluster = new Cluster();
    beforeAll(() => cluster.create());
    afterAll(() => cluster.remove());
    define(cluster);
  });
}
