import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { AdminClient } from '../../tools/cli/admin-client.js';
import { startInspected } from '../support/inspected.js';
import { COMMAND } from '../support/paths.js';
import { withPostgres } from '../support/postgres.js';
import { esperanto, startNode } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const inRealm = async (options = {}) =>
  startInspected('north', { credentials: await (await testRealm()).mediator('north'), ...options });
const statusAt = (admin: string) => AdminClient.for({ admin }).json('/api/status', z.object({ domain: z.string() }));
const bearerIn = (file: string) => ({ authorization: `Bearer ${readFileSync(file, 'utf8').trim()}` });

test('an account on the machine gets the probes and the metrics of a mediator in a realm, and nothing of its fleet', async () => {
  const { url, adminTokenFile } = await inRealm();
  const statuses = (paths: string[], headers = {}) =>
    Promise.all(paths.map(async (path) => (await fetch(url + path, { headers })).status));
  const guarded = [
    'api/status',
    'api/devices',
    'api/subscriptions',
    'api/losses',
    'api/dead-letters',
    'usage',
    'drain',
    'retirements',
  ];
  expect(await statuses(guarded)).toEqual(guarded.map(() => 401));
  expect(await statuses(guarded, bearerIn(adminTokenFile))).toEqual(guarded.map(() => 200));
  expect(await statuses(['', 'readyz', 'metrics'])).toEqual([200, 200, 200]);
  expect(await (await fetch(`${url}healthz`)).json()).toMatchObject({ domain: 'north', counters: { devices: 0 } });
  if (process.platform !== 'win32') expect(statSync(adminTokenFile).mode & 0o777).toBe(0o600);
});

test('the mediator says where its token is and never prints it, and the commands find it', async () => {
  const [data, credentials] = [scratchFolder(), await (await testRealm()).mediator('north')];
  const north = startNode(COMMAND, 'mediator', '--credentials', credentials, '--data', data, '--listen', '127.0.0.1:0');
  const [, admin] = /admin (\S+)$/.exec(await north.firstLine());
  const file = join(data, 'admin-token');
  await expect.poll(() => north.lines()[1]).toBe(`Its admin token is in ${file}`);
  const token = readFileSync(file, 'utf8').trim();
  for (const command of [['status'], ['usage'], ['drain', '--cancel']])
    expect(await esperanto(...command, '--admin', admin)).toMatchObject({ code: 0 });
  expect(await statusAt(admin.replace('127.0.0.1', 'localhost'))).toEqual({ domain: 'north' });
  expect(JSON.stringify(await north.stop())).not.toContain(token);
  expect(existsSync(file)).toBe(false);
});

test('a second mediator on the folder leaves the token alone, and a restart ends it', async () => {
  const data = scratchFolder();
  const first = await inRealm({ data });
  const earlier = bearerIn(first.adminTokenFile);
  await expect(inRealm({ data })).rejects.toThrow();
  expect(await statusAt(first.admin)).toEqual({ domain: 'north' });
  await first.close();
  const second = await inRealm({ data, admin: first.admin });
  expect(await second.ask('status', {}, earlier)).toMatchObject({ code: 'unauthenticated' });
});

test("a port that names another mediator's token, or any other file, is sent neither", async () => {
  const north = await inRealm();
  const secret = join(scratchFolder(), 'admin-token');
  writeFileSync(secret, 'hunter2');
  for (const tokenFile of [north.adminTokenFile, secret]) {
    const heard = [];
    const impostor = createServer(({ headers }, response) => {
      heard.push(headers.authorization);
      response.writeHead(401).end(JSON.stringify({ code: 'unauthenticated', message: 'Show it.', tokenFile }));
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void impostor.close());
    await once(impostor, 'listening');
    const { port } = impostor.address() as AddressInfo;
    await expect(statusAt(`127.0.0.1:${port}`)).rejects.toThrow(/as the mediator's user.*ESPERANTO_ADMIN_TOKEN/);
    expect(heard).toEqual([undefined]);
  }
});

test('outside a realm, or with a token given, none is made', async () => {
  for (const mediator of [await startInspected('north'), await inRealm({ adminToken: 'sesame' })])
    expect(mediator.adminTokenFile).toBeUndefined();
});

withPostgres('on PostgreSQL', (cluster) => {
  test('a standby has a token of its own, with or without a folder, and one with nowhere to write stays shut', async () => {
    const [store, home, data] = [await cluster.createDatabase(), scratchFolder(), scratchFolder()];
    const credentials = await (await testRealm()).mediator('north');
    const start = (options: object) => startInspected('north', { credentials, store, ...options });
    const [active, standby] = [await start({ data }), await start({ data })];
    expect(await statusAt(active.admin)).toEqual({ domain: 'north' });
    await expect(statusAt(standby.admin)).rejects.toThrow('This mediator is a standby');

    vi.stubEnv('HOME', home).stubEnv('USERPROFILE', home);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect((await start({ data: undefined })).adminTokenFile).toContain(join(home, '.local', 'state', 'esperanto'));
    const shut = await start({ data: join(credentials, 'folder') });
    await expect(statusAt(shut.admin)).rejects.toThrow(/could not write its admin token.*--admin-token-file/);
  });
});
