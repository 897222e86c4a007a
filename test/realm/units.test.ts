import { copyFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { revoke } from '../../shared/node/identity/issue.js';
import { issueTimeOf, newerOf, serialOf } from '../../shared/protocol/identity/serials.js';
import { esperanto } from '../support/processes.js';
import { Door, doorman, realmFleet } from './fleet.js';

const ROBOT = 'robot@north';
const TOKEN = 'a-token-for-this-test';
const headers = { authorization: `Bearer ${TOKEN}` };
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 20_000 });

async function switchOn(credentials, { address }, options = {}) {
  const device = await connect({ credentials, mediators: [address], learnMediators: false, ...options });
  onTestFinished(() => device.close({ timeout: 0 }));
  return device;
}

async function tellRevoked({ admin }, signed: Uint8Array[]) {
  const body = signed.map((bytes) => Buffer.from(bytes).toString('base64')).join('\n');
  expect((await fetch(`http://${admin}/revocations`, { method: 'POST', body, headers })).ok).toBe(true);
}

async function twoUnits() {
  const fleet = await realmFleet();
  const older = await fleet.realm.device(ROBOT);
  const serialIn = (path) => openCredentials(path)().identity.serial;
  await eventually(() => Date.now()).toBeGreaterThan(issueTimeOf(serialIn(older)));
  const newer = await fleet.realm.device(ROBOT);
  return { fleet, older, newer, serialIn };
}

function watch(device) {
  const latest = new Map();
  void (async () => {
    for await (const presence of device.watchDevices()) latest.set(presence.id, presence);
  })();
  return latest;
}

describe('a replaced unit', { timeout: 60_000 }, () => {
  test('does not displace its successor, whatever its takeover', async () => {
    const { fleet, older, newer } = await twoUnits();
    const north = await fleet.mediator('north');
    const [first, successor] = [await switchOn(older, north), await switchOn(newer, north)];
    await eventually(() => first.status.state).toBe('closed');
    for (const takeover of ['replace', 'fail'])
      await expect(switchOn(older, north, { takeover })).rejects.toThrow('has connected with newer credentials');
    const waiting = await switchOn(older, north, { takeover: 'wait', wait: false });
    await eventually(() => waiting.status.reason).toBe('standby');
    expect(successor.status.state).toBe('connected');
    await successor.close();
    const warnings = () => fleet.logs.filter(({ message }) => /standby has older/.test(`${message}`)).length;
    await eventually(warnings).toBeGreaterThan(1);
    expect(waiting.status.reason).toBe('standby');
  });

  test('stays out while the successor is away, in another domain and after a restart, until it gets new credentials', async () => {
    const { fleet, older, newer } = await twoUnits();
    const north = await fleet.mediator('north');
    const south = await fleet.mediator('south', { join: [north.federation] });
    const seen = watch(await fleet.device('hub@south', south));
    const successor = await switchOn(newer, north);
    await eventually(() => seen.has(ROBOT)).toBe(true);
    await successor.close();
    await Promise.all([north.close(), south.close()]);
    const alone = await fleet.mediator('south');
    await expect(switchOn(older, alone)).rejects.toThrow('give it new ones');
    expect((await fleet.device(ROBOT, alone)).status.state).toBe('connected');
  });

  test("is let in again once the successor's certificate is revoked", async () => {
    const { fleet, older, newer, serialIn } = await twoUnits();
    const north = await fleet.mediator('north', { adminToken: TOKEN });
    await switchOn(newer, north);
    await tellRevoked(
      north,
      revoke(fleet.realm.dir, { serial: serialIn(newer) }).map(({ bytes }) => bytes),
    );
    expect((await switchOn(older, north)).status.state).toBe('connected');
  });

  test.each(['online', 'away'])(
    'that got in behind a partition goes when that heals, with the successor %s',
    async (where) => {
      const { fleet, older, newer } = await twoUnits();
      const [north, south] = [await fleet.mediator('north'), await fleet.mediator('south')];
      const successor = await switchOn(newer, north);
      if (where === 'away') await successor.moveOut();
      const replaced = await switchOn(older, south);
      await fleet.mediator('east', { join: [north.federation, south.federation] });
      await eventually(() => replaced.status.state).toBe('closed');
      if (where === 'away') await successor.moveIn(north.address);
      await successor.serve(Door, 'door', doorman());
      const hub = await fleet.device('hub@south', south);
      expect(await hub.stub(Door, `${ROBOT}/door`).open({ text: 'open' })).toBe('open for hub@south');
    },
  );

  test('is not a standby whose file was renewed while it waited', async () => {
    const { fleet, older, newer } = await twoUnits();
    const north = await fleet.mediator('north');
    await switchOn(older, north);
    const standby = await switchOn(older, north, { takeover: 'wait', wait: false });
    await eventually(() => standby.status.reason).toBe('standby');
    const active = await switchOn(newer, north);
    copyFileSync(newer, older);
    await active.close();
    await eventually(() => standby.status.state).toBe('connected');
  });

  test('is not a standby with short-lived credentials from before those of the active process', async () => {
    const fleet = await realmFleet();
    const north = await fleet.mediator('north');
    const ask = ({ publicKey }) => fleet.realm.issue({ device: ROBOT, publicKey });
    const first = await switchOn(ask, north, { id: ROBOT });
    const standby = await switchOn(ask, north, { id: ROBOT, takeover: 'wait', wait: false });
    await eventually(() => standby.status.reason).toBe('standby');
    const active = await switchOn(ask, north, { id: ROBOT });
    await eventually(() => first.status.state).toBe('closed');
    await active.close();
    await eventually(() => standby.status.state).toBe('connected');
  });
});

test('a serial that says no time is older than any that does, and no older than its like', () => {
  const [undated, other, dated] = ['7f'.repeat(16), '40'.repeat(16), serialOf(1, '00'.repeat(9))];
  expect([newerOf(undated, dated), newerOf(other, undated), dated.length]).toEqual([dated, other, 32]);
});

test('a revoked device is shown as that, until a unit connects with new credentials', { timeout: 60_000 }, async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { adminToken: TOKEN });
  const hub = await fleet.device('hub@north', north);
  const seen = watch(hub);
  await (await fleet.device(ROBOT, north)).close();
  await eventually(() => seen.get(ROBOT)).toMatchObject({ online: false, revoked: false });
  await tellRevoked(north, fleet.realm.revoke(ROBOT));
  await eventually(() => seen.get(ROBOT)).toMatchObject({ online: false, revoked: true });
  await hub.stub(Door, `${ROBOT}/door`).knock({ text: '' });
  const { items } = await (await fetch(`http://${north.admin}/api/mailboxes`, { headers })).json();
  expect(items).toMatchObject([
    { lanes: [{ cause: 'revoked', reason: expect.stringContaining('have been revoked') }] },
  ]);
  const listed = await esperanto('devices', '--state', 'revoked', '--admin', north.admin, '--admin-token', TOKEN);
  expect(listed).toMatchObject({
    stdout: expect.stringMatching(/robot@north +north +revoked/),
    stderr: expect.stringContaining('esperanto purge'),
  });
  await fleet.device(ROBOT, north);
  await eventually(() => seen.get(ROBOT)).toMatchObject({ online: true, revoked: false });
});
