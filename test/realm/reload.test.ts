import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { COMMAND } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';
import { Door, doorman, realmFleet } from './fleet.js';

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 30_000 });
const asFile = (signed: Uint8Array[]) => signed.map((bytes) => `${Buffer.from(bytes).toString('base64')}\n`).join('');
const SERVE_ONLY = 'roles:\n  "*": { serve: home.Door }\n';
const SERVE_AND_CALL = 'roles:\n  "*": { serve: home.Door, call: home.Door }\n';

test('a policy follows its file, and outlives a bad or missing one', async () => {
  const fleet = await realmFleet();
  const policy = fleet.setPolicy(SERVE_ONLY);
  const north = await fleet.mediator('north', { policy });
  await (await fleet.device('door@north', north)).serve(Door, 'door', doorman());
  const door = (await fleet.device('phone@north', north)).stub(Door, 'door@north/door');
  const open = () => door.open({ text: 'open' }).catch(({ code }) => code);
  const complaints = () => fleet.logs.filter(({ message }) => message === 'The earlier policy stays in force.');
  expect(await open()).toBe('permission_denied');

  writeFileSync(`${policy}.new`, SERVE_AND_CALL);
  renameSync(`${policy}.new`, policy);
  await eventually(open).toBe('open for phone@north');

  fleet.setPolicy('roles: [');
  await eventually(complaints).toMatchObject([{ cause: expect.stringContaining('policy.yaml') }]);
  rmSync(policy);
  await eventually(() => complaints()[1]?.cause).toContain('does not exist');
  expect(await open()).toBe('open for phone@north');

  fleet.setPolicy(SERVE_ONLY);
  await eventually(open).toBe('permission_denied');
});

test('a revocations file counts when it appears, and at the next start', async () => {
  const { realm, folder, logs, mediator } = await realmFleet();
  const revocations = join(folder, 'revocations.txt');
  const north = await mediator('north', { revocations });
  const credentials = await realm.device('robot@north');
  writeFileSync(revocations, asFile(realm.revoke('robot@north')));
  await eventually(() => logs).toContainEqual(expect.objectContaining({ file: revocations, added: 1 }));
  for (const { address } of [north, await mediator('south', { revocations })]) {
    await expect(connect({ credentials, mediators: [address] })).rejects.toThrow(/revoked/);
  }
});

test('settings that do not fit a realm are refused before anything is created', async () => {
  const [realm, other, folder] = [await testRealm(), await testRealm(), scratchFolder()];
  const credentials = await realm.mediator('north');
  const [data, bad, foreign] = ['data', 'bad.txt', 'foreign.txt'].map((name) => join(folder, name));
  await other.mediator('south');
  writeFileSync(bad, 'roles: [');
  writeFileSync(foreign, asFile(other.revoke('south')));
  for (const [options, cause] of [
    [{ domain: 'north', policy: bad }, /policy needs credentials/],
    [{ domain: 'north', revocations: bad }, /revocations needs credentials/],
    [{ domain: 'north', join: '0.0.0.0:7401' }, /realm init.+realm issue.+--credentials/],
    [{ credentials, domain: 'south' }, /domain is "south".+those of north/],
    [{ credentials: await realm.device('robot@north') }, /are a device's/],
    [{ credentials, policy: bad }, /bad\.txt/],
    [{ credentials, policy: join(folder, 'none') }, /does not exist/],
    [{ credentials, policy: folder }, /not a file/],
    [{ credentials, revocations: bad }, /bad\.txt/],
    [{ credentials, revocations: foreign }, /foreign\.txt.+realm/],
  ] as const) {
    await expect(startMediator({ data, listen: '127.0.0.1:0', ...options })).rejects.toThrow(cause);
  }
  expect(existsSync(data)).toBe(false);
});

test('the command takes its domain from its credentials, and reloads on SIGHUP', async () => {
  const { realm, folder, setPolicy } = await realmFleet();
  const variables = [`ESPERANTO_CREDENTIALS=${await realm.mediator('north')}`, 'ESPERANTO_ADMIN_TOKEN=open-sesame'];
  const flags = [
    '--listen=127.0.0.1:0',
    `--data=${join(folder, 'data')}`,
    `--policy=${setPolicy(SERVE_ONLY)}`,
    '--json',
  ];
  const north = startProgram('env', [...variables, process.execPath, COMMAND, 'mediator', ...flags]);
  let log = '';
  north.child.stderr.on('data', (text) => (log += text));
  const { domain, admin } = JSON.parse(await north.firstLine());
  expect(domain).toBe('north');
  expect(await (await fetch(`http://${admin}/healthz`)).json()).toEqual({ status: 'ok' });

  north.child.kill('SIGHUP');
  await eventually(() => log).toContain('Reloaded the policy.');
  expect(await north.stop()).toMatchObject({ code: 0 });
  expect(log).not.toContain('open-sesame');
});
