import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { fillDisk, PATIENTLY, reader, smallDisk, start, upTo, writeUntilFull } from '../disk/site.js';
import { Door, realmFleet } from '../realm/fleet.js';
import { batch, row } from '../store/store-suite.js';
import { connectDevice } from '../support/devices.js';
import { withPostgres } from '../support/postgres.js';
import { esperanto, startMediatorProcess } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const LEASE = { lease: 3_000 };
const eventually = <T>(read: () => T) => expect.poll(read, PATIENTLY);
const untilDead = (mediator, total: number) =>
  eventually(async () => (await mediator.deadLetters.list()).total).toBe(total);
const dead = ({ admin }, ...args: string[]) => esperanto('dead', ...args, '--admin', admin);
const json = async (mediator, ...args: string[]) => JSON.parse((await dead(mediator, ...args, '--json')).stdout);

/** Writes tuples that soon expire, each with its `n`, and leaves. */
async function lose({ address }, to: string, values: number[], more = {}) {
  const device = await connectDevice('van@north', address);
  // Many take a busy machine a while to store.
  const lease = values.length > 10 ? 8_000 : LEASE.lease;
  await Promise.all(values.map((n) => device.space.write({ to, params: { n, ...more } }, { lease })));
  await device.close({ timeout: 0 });
}

test('an operator lists, shows, retries and purges through either mediator', async () => {
  const north = await start('north', scratchFolder());
  const south = await start('south', scratchFolder(), { join: north.federation });
  expect(await dead(north, 'list')).toMatchObject({ code: 0, stdout: '', stderr: 'There are no dead letters.\n' });
  await lose(north, 'hub@nroth', [1, 2], { note: 'secret\u001b[2J' });
  await lose(north, 'till@north', [3]);
  await untilDead(south, 3);

  const listed = await dead(south, 'list', '--since', '1h', '--address', '@nroth');
  expect(listed.stdout).toMatch(/^ID +DIED.*\n(\S+ +\S+ \S+ +expired +van@north +hub@nroth +- +north.*\n){2}$/);
  expect(listed.stderr).toBe('2 dead letters: 2 expired.\n');
  const [{ id }] = (await json(south, 'list', '--address', 'hub', '--limit', '1')).items;
  const [here, there] = [await dead(north, 'show', id), await dead(south, 'show', id)];
  // The two leases end within a millisecond, so either letter may be the newest. A call's id ends in its number.
  expect(here.stdout).toContain(`{"n":${id.at(-1)},`);
  expect(here.stdout).toMatch(/did you mean north\?[^]*Values: +\{"n":\d,"note":"secret\\u001b\[2J"\}/);
  expect(there.stdout).toContain('Only the mediator of north shows them');
  expect(there.stdout + (await dead(south, 'show', id, '--json')).stdout).not.toContain('secret');

  const received = await reader('hub@north', south.address);
  const retry = () => dead(south, 'retry', '--address', 'hub@nroth', '--to', 'hub@north');
  expect(await retry()).toMatchObject({ code: 0, stdout: expect.stringContaining('Sent 2 calls again.') });
  expect((await retry()).stdout).toBe('Sent 0 calls again. 2 had been retried before.\n');
  await eventually(() => received).toEqual([1, 2]);
  expect((await dead(south, 'list', '--state', 'retried')).stdout).toContain('retried as r');

  expect(await dead(south, 'purge', '--cause', 'expired')).toMatchObject({
    code: 0,
    stdout: 'Purged 1 dead letter.\nThat leaves 2 retried letters, which --state all takes too.\n',
  });
  await north.close();
  expect(await dead(south, 'list')).toMatchObject({ code: 0, stderr: expect.stringContaining('Could not ask north') });
  expect(await dead(south, 'purge', '--all')).toMatchObject({ code: 1, stderr: expect.stringContaining('north') });
});

test('an operator purges what waits for a mistyped address, and sends it to the right one', async () => {
  const north = await start('north', scratchFolder());
  const purge = (address: string) => esperanto('purge', address, '--admin', north.admin);
  const van = await connectDevice('van@north', north.address);
  await van.space.write({ to: 'hub@nroth', params: { n: 1 } });
  expect((await dead(north, 'retry', '--address', '@nroth')).stdout).toBe(
    'No dead letter matches, so nothing was sent.\n',
  );
  expect(await purge('hub')).toMatchObject({ stderr: expect.stringContaining('Give a device like') });
  expect(await purge('hub@nroth')).toMatchObject({ code: 0, stdout: expect.stringContaining('Purged 1 call for') });
  expect((await dead(north, 'retry', '--all', '--to', 'hub@nort')).stdout).toMatch(/It waits: .*did you mean north\?/);
  await purge('hub@nort');
  const received = await reader('hub@north', north.address);
  await dead(north, 'retry', '--all', '--to', 'hub@north');
  await eventually(() => received).toEqual([1]);
});

test('a mistake in a command is named, and changes nothing', async () => {
  const north = await start('north', scratchFolder());
  await lose(north, 'hub@north', [1]);
  await untilDead(north, 1);
  for (const [words, cause] of [
    [['purge'], 'Say which dead letters to purge'],
    [['purge', '--all', '--sender', ''], '--sender is empty'],
    [['purge', '--all', '--sendr', 'van'], "unknown option '--sendr'"],
    [['retry', '--to', 'hub@north'], 'Say which dead letters to retry'],
    [['retry', '--all', '--to', 'hub'], 'Give an address like'],
    [['list', '--cause', 'bored'], 'Give one of expired,'],
    [['list', '--since', 'yesterday'], 'Give how long ago, like 12h'],
    [['show', 'hub@north'], 'is not a call id'],
    [['show', '-k3Jx9_Qw.17'], 'No dead letter -k3Jx9_Qw.17 was found'],
  ] as const) {
    expect(await dead(north, ...words)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  }
  const response = await fetch(`http://${north.admin}/api/dead-letters/purge?all=true&sender=`, { method: 'POST' });
  expect([response.status, (await north.deadLetters.list()).total]).toEqual([400, 1]);
});

test('a mediator that is killed while it retries sends each letter once', async () => {
  const first = await startMediatorProcess('north');
  const values = upTo(1_500);
  await lose(first, 'hub@north', values);
  await eventually(async () => (await first.health()).counters.deadLetters).toBe(values.length);
  const retrying = fetch(`http://${first.admin}/api/dead-letters/retry?all=true`, { method: 'POST' }).catch(() => {});
  while ((await first.health()).counters.stored === values.length);
  first.child.kill('SIGKILL');
  await Promise.all([first.exited, retrying]);

  const north = await start('north', first.data);
  expect(await dead(north, 'retry', '--all')).toMatchObject({ code: 0 });
  const received = await reader('hub@north', north.address);
  await eventually(() => received.length).toBe(values.length);
  await eventually(async () => (await (await fetch(`http://${north.admin}/healthz`)).json()).counters.backlog).toBe(0);
  expect(received.toSorted((a, b) => a - b)).toEqual(values);
});

test("a retry is judged by today's policy and revocations, with the roles of a sender that has gone", async () => {
  const fleet = await realmFleet();
  const open = 'roles:\n  door: { serve: home.Door }\n  guest: { call: home.Door }\n';
  const policy = fleet.setPolicy(open);
  const south = await fleet.mediator('south', { policy });
  const north = await fleet.mediator('north', { policy, join: south.federation });
  for (const id of ['phone@south', 'thief@south']) {
    const device = await fleet.device(id, south, { roles: ['guest'] });
    await device.stub(Door, 'door@north/door').knock({ text: id }, { lease: 3_000 });
    await device.close({ timeout: 0 });
  }
  await untilDead(north, 2);
  expect((await fetch(`http://${north.admin}/api/dead-letters`)).status).toBe(401);
  const revocation = Buffer.from(fleet.realm.revoke('thief@south')[0]).toString('base64');
  await fetch(`http://${north.admin}/revocations`, { method: 'POST', body: revocation });
  const reasons = async () => (await north.deadLetters.retry({ all: true })).items.map(({ reason }) => reason).sort();
  const setPolicy = (text: string) => (fleet.setPolicy(text), [north, south].forEach((one) => one.reload()));

  setPolicy('roles:\n  door: { serve: home.Door }\n');
  expect(await reasons()).toEqual([
    expect.stringContaining('have been revoked'),
    expect.stringContaining('may not call'),
  ]);
  setPolicy(open);
  const knocks = [];
  const door = await fleet.device('door@north', north, { roles: ['door'] });
  await door.serve(Door, 'door', { open: () => '', knock: ({ text }) => knocks.push(text) });
  expect(await dead(south, 'retry', '--all')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Sent 1 call'),
  });
  await eventually(() => knocks).toEqual(['phone@south']);
});

test('a stored call that a changed policy keeps from its receiver is a letter, whose retry is the only copy to run', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', {
    policy: fleet.setPolicy('roles:\n  "*": { call: home.Door, serve: home.Door }\n'),
  });
  const door = await fleet.device('door@north', north);
  const knocks = [];
  await door.serve(Door, 'door', { open: () => '', knock: ({ text }) => knocks.push(text) });
  await door.moveOut();
  const phone = await fleet.device('phone@north', north);
  await phone.stub(Door, 'door@north/door').knock({ text: 'hello' });
  await phone.moveOut();
  fleet.setPolicy('roles:\n  "*": { call: home.Door }\n');
  north.reload();
  await door.moveIn(north.address);
  await eventually(async () => (await north.deadLetters.list()).items).toMatchObject([
    {
      cause: 'refused',
      reason: expect.stringContaining('may not serve'),
      preview: "{ text: 'hello' }",
      mayHaveRun: false,
    },
  ]);

  fleet.setPolicy('roles:\n  "*": { call: home.Door, serve: home.Door }\n');
  north.reload();
  await north.deadLetters.retry({ all: true });
  // The phone still has its own copy, which no mediator holds any longer.
  await phone.moveIn(north.address);
  await phone.stub(Door, 'door@north/door').knock({ text: 'again' }, { until: 'consumed' });
  expect(knocks).toEqual(['hello', 'again']);
});

test('letters are in a backup, and a metric counts them by cause', async () => {
  const [file, data] = ['north.db', 'restored'].map((name) => join(scratchFolder(), name));
  const north = await start('north', scratchFolder());
  await lose(north, 'space:north', [1]);
  await untilDead(north, 1);
  const metrics = await (await fetch(`http://${north.admin}/metrics`)).text();
  expect(metrics).toMatch(/_total\{cause="expired"\} 0\n.*_total\{cause="expired_in_space"\} 1\n/);
  await esperanto('backup', file, '--admin', north.admin);
  await esperanto('restore', file, '--data', data);
  expect((await (await start('north', data)).deadLetters.list()).items).toMatchObject([{ preview: '{ n: 1 }' }]);
});

test('a row that does not parse expires like any other, as a letter without values', async () => {
  const data = scratchFolder();
  await (await start('north', data)).close();
  const store = await openSqliteStore(data);
  const place = { mailbox: 'hub@north', lane: 'desk', expiresAt: 1, tuple: Uint8Array.of(255) };
  await store.commit(batch({ puts: [row('van%40north#abc#3', place), row('%zz#abc#4', place)] }));
  await store.close();
  const north = await start('north', data);
  await eventually(async () => (await north.deadLetters.list()).items).toMatchObject([
    { id: 'abc.3', from: 'van@north', to: 'hub@north/desk', bytes: 0, reason: expect.stringContaining('damaged') },
  ]);
  expect(await north.deadLetters.retry({ all: true })).toMatchObject({ failed: 1 });
  expect((await fetch(`http://${north.admin}/api/losses`)).status).toBe(200);
});

test('on a full disk letters give way, and no live tuple is refused for their sake', async (context) => {
  const roomFor = async (letters: number) => {
    const north = await start('north', smallDisk(context, 24));
    await lose(north, 'gone@north', upTo(letters), { load: new Uint8Array(100_000) });
    await untilDead(north, letters);
    const { length } = await writeUntilFull(await connectDevice('hub@north', north.address), 'robot@north');
    return { length, left: (await north.deadLetters.list()).total };
  };
  const [without, beside] = [await roomFor(0), await roomFor(50)];
  expect(beside.left).toBeLessThan(2);
  expect(beside.length).toBeGreaterThan(0.95 * without.length);
});

test('a disk that another program has filled costs no letter while no tuple needs the room', async (context) => {
  const disk = smallDisk(context, 16);
  const north = await start('north', disk);
  await lose(north, 'gone@north', upTo(5), { load: new Uint8Array(100_000) });
  await untilDead(north, 5);
  const writer = await connectDevice('hub@north', north.address);
  await writer.space.write({ to: 'gone@north', params: { n: 5 } }, LEASE);
  await writer.close({ timeout: 0 });
  fillDisk(join(disk, 'hog'));
  await untilDead(north, 6);
});

describe('on PostgreSQL', () => {
  withPostgres('letters', (cluster) => {
    test('come along in a migration, and are there for a standby that takes over', async () => {
      const [data, store] = [scratchFolder(), await cluster.createDatabase()];
      const before = await start('north', data);
      await lose(before, 'hub@north', [1]);
      await untilDead(before, 1);
      await before.close();
      expect(await esperanto('migrate', '--data', data, '--store', store)).toMatchObject({ code: 0 });

      const active = await start('north', undefined, { store });
      const standby = await start('north', undefined, { store });
      await lose(active, 'hub@north', [2]);
      await untilDead(active, 2);
      expect(await dead(standby, 'list')).toMatchObject({ code: 1, stderr: expect.stringContaining('standby') });
      await active.close();
      await eventually(() => standby.deadLetters.retry({ all: true }).catch(() => {})).toMatchObject({ sent: 2 });
      const received = await reader('hub@north', standby.address);
      await eventually(() => received).toEqual([1, 2]);
    });
  });
});
