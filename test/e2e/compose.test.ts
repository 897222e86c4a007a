import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { COMMAND, ROOT } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const DOMAINS = ['north', 'south', 'east'];
const read = (...path: string[]) => readFileSync(join(...path), 'utf8');
const { services } = parse(read(ROOT, 'docker-compose.yml'), { merge: true });
const dockerfile = read(ROOT, 'Dockerfile');
const instruction = (pattern: string) => new RegExp(`^${pattern} (.+)$`, 'm').exec(dockerfile)[1];

/** Stands in for the engine: a folder for each volume and each root, and a loopback address for each service. */
function engine() {
  const folder = scratchFolder();
  const network = `127.${randomInt(1, 255)}.${randomInt(255)}`;
  const hostOf = (name: string) => `${network}.${Object.keys(services).indexOf(name) + 1}`;
  for (const [name, { volumes }] of Object.entries(services)) {
    for (const [volume, target] of volumes.map((mount) => mount.split(':'))) {
      mkdirSync(join(folder, 'volumes', volume), { recursive: true });
      mkdirSync(dirname(join(folder, name, target)), { recursive: true });
      symlinkSync(join(folder, 'volumes', volume), join(folder, name, target));
    }
  }

  function exec(name: string, [program, ...args]: string[]) {
    const localise = (text: string) =>
      text
        .replace(/(^|=)\//, `$1${folder}/${name}/`)
        .replace(/\b([a-z]+|0\.0\.0\.0):(?=\d)/g, (_, host) => `${hostOf(host === '0.0.0.0' ? name : host)}:`);
    const own = Object.entries(services[name].environment ?? {}).map((entry) => entry.join('='));
    const variables = [...instruction('ENV').split(' '), ...own].map(localise);
    const start = { node: [process.execPath], esperanto: [process.execPath, COMMAND] }[program];
    return startProgram('env', [...variables, ...start, ...args.map(localise)]);
  }

  const up = (name: string) =>
    exec(name, [...(services[name].entrypoint ?? JSON.parse(instruction('ENTRYPOINT'))), ...services[name].command]);
  return { up, exec, hostOf, folder };
}

test('docker compose accepts the file', ({ skip }) => {
  const [program, ...args] =
    [['docker-compose'], ['docker', 'compose']].find(
      ([name, ...rest]) => spawnSync(name, [...rest, 'version']).status === 0,
    ) ?? skip('Docker Compose is not installed. It needs no engine for this; conda-forge has it as docker-compose.');
  const { stdout, stderr } = spawnSync(program, [...args, 'config', '--format', 'json'], {
    cwd: ROOT,
    encoding: 'utf8',
  });
  expect(stderr).toBe('');
  const resolved = JSON.parse(stdout).services;
  expect(Object.keys(resolved).sort()).toEqual(Object.keys(services).sort());
  expect(resolved.north.ports).toContainEqual(expect.objectContaining({ host_ip: '127.0.0.1', published: '7402' }));
});

test('the image is given what it copies, and owns the folder of every volume', () => {
  const sent = [...read(ROOT, '.dockerignore').matchAll(/^!(.+)$/gm)].map(([, path]) => path);
  const copied = [...dockerfile.matchAll(/^COPY (?!--from)(.+) \S+$/gm)].flatMap(([, paths]) => paths.split(' '));
  expect(copied).toContain('mediator');
  expect(copied.filter((path) => !existsSync(join(ROOT, path)) || !sent.some((s) => path.startsWith(s)))).toEqual([]);
  const owned = [...dockerfile.matchAll(/install -d -o node .*700 (.+)$/gm)].flatMap(([, paths]) => paths.split(' '));
  for (const mount of Object.values(services).flatMap(({ volumes }) => volumes)) {
    expect(owned).toContain(mount.split(':')[1]);
  }
});

// Only Linux answers on all of 127.0.0.0/8.
test.runIf(process.platform === 'linux')('the commands of the compose file run a roaming fleet', async () => {
  const { up, exec, hostOf, folder } = engine();
  const healthCheck = JSON.parse(instruction('HEALTHCHECK .* CMD'));
  const [made, early] = await Promise.all([up('realm').exited, exec('north', healthCheck).exited]);
  expect(made).toMatchObject({ code: 0, stdout: expect.stringContaining('Made a realm.') });
  expect(early).toMatchObject({ code: 1, stdout: expect.stringContaining('Cannot reach') });
  const authorization = `Bearer ${read(folder, 'north/keys/admin-token').trim()}`;
  expect(await up('realm').exited).toMatchObject({ code: 0, stdout: 'The realm is ready.\n' });

  const mediators = DOMAINS.map(up);
  await Promise.all(mediators.map((mediator) => mediator.firstLine()));
  const fleet = up('fleet');
  expect(await exec('north', healthCheck).exited).toMatchObject({ code: 0 });
  for (const domain of DOMAINS) {
    const health = async () =>
      (await fetch(`http://${hostOf(domain)}:7402/healthz`, { headers: { authorization } })).json();
    await expect.poll(health).toMatchObject({ domain, counters: { links: 2 } });
    await expect.poll(() => fleet.lines().join('\n')).toMatch(new RegExp(`got reservation \\d+ in ${domain}`));
  }

  const page = await fetch(`http://${hostOf('north')}:7402/`);
  expect([page.status, page.headers.get('content-type')]).toEqual([200, expect.stringContaining('text/html')]);

  expect(await fleet.stop()).toMatchObject({ code: 0, stderr: '' });
  for (const { code } of await Promise.all(mediators.map((mediator) => mediator.stop()))) expect(code).toBe(0);
});
