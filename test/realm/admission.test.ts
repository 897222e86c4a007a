import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { openDevice } from '../../device/api/open.js';
import { SYSTEM } from '../../device/node/connect.js';
import { udpNetwork } from '../../shared/node/network.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { connectRaw } from '../support/raw-device.js';
import { testRealm } from '../support/realm.js';
import { Door, doorman, realmFleet } from './fleet.js';

const PATIENTLY = { timeout: 30_000 };
const refused = (message: RegExp) => ({ code: 'unauthenticated', message: expect.stringMatching(message) });

async function tell(mediator: { admin: string }, revocations: Uint8Array[]) {
  const body = revocations.map((bytes) => Buffer.from(bytes).toString('base64')).join('\n');
  const response = await fetch(`http://${mediator.admin}/revocations`, {
    method: 'POST',
    body,
    headers: { 'content-type': 'text/plain' },
  });
  expect(await response.json()).toEqual({ added: revocations.length });
}

test('members call each other across domains under the names in their credentials', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const south = await fleet.mediator('south', { join: north.federation });
  const [hub, robot] = [await fleet.device('hub@north', north), await fleet.device('robot@north', south)];
  await hub.serve(Door, 'door', doorman());
  expect(await robot.stub(Door, 'hub@north/door').open({ text: 'open' })).toBe('open for robot@north');
});

test('a roamer is admitted with its home unreachable and its clock in 1970', async () => {
  const fleet = await realmFleet();
  const south = await fleet.mediator('south');
  await (await fleet.device('hub@south', south)).serve(Door, 'door', doorman());
  const clock = { now: () => systemClock.now(), wall: () => 0, after: systemClock.after, soon: systemClock.soon };
  const environment = {
    clock,
    random: systemRandom,
    network: udpNetwork,
    identify: SYSTEM.identify,
  };
  const robot = await openDevice(
    { credentials: await fleet.realm.device('robot@far'), mediators: [south.address] },
    environment,
  );
  onTestFinished(() => robot.close());
  expect(await robot.stub(Door, 'hub@south/door').open({ text: 'open' })).toBe('open for robot@far');
});

test('a device without good credentials is told why it is refused', async () => {
  const fleet = await realmFleet();
  const mediators = [(await fleet.mediator('north')).address];
  const attempt = (options: object) => expect(connect({ mediators, ...options })).rejects;
  await attempt({ id: 'robot@north' }).toMatchObject(refused(/credentials/));
  await attempt({ credentials: await (await testRealm()).device('robot@north') }).toMatchObject(refused(/realm/));
  await attempt({ credentials: await fleet.realm.device('old@north', { validMs: -1000 }) }).toMatchObject(
    refused(/old@north expired at/),
  );
  await attempt({ credentials: await fleet.realm.mediator('south') }).toMatchObject(
    refused(/those of the mediator of south/),
  );
  await attempt({ credentials: await fleet.realm.device('robot@north'), id: 'hub@north' }).toMatchObject(
    refused(/name robot@north, not "hub@north"/),
  );
});

test("a member that greets in another's name is refused by the mediator itself", async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const robot = await connectRaw(north.address, {
    credentials: openCredentials(await fleet.realm.device('robot@north')),
  });
  robot.greet('hub@north');
  expect(await robot.closed).toMatchObject(refused(/name robot@north, not hub@north/));
});

test('a device believes no mediator from outside its realm', async () => {
  const [fleet, strangers] = [await realmFleet(), await realmFleet()];
  const open = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: join(fleet.folder, 'open') });
  onTestFinished(() => open.close());
  await expect(fleet.device('robot@north', await strangers.mediator('north'))).rejects.toMatchObject(refused(/realm/));
  await expect(fleet.device('robot@north', open)).rejects.toMatchObject(refused(/credentials/));
});

test("a member cannot answer a call that was put to another, nor look at another's tuples", async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const robot = await fleet.device('robot@north', north);
  const pending = robot.stub(Door, 'hub@north/door').open({ text: 'open' }, { key: 'k' });
  const [stream, seq] = robot.calls()[0].id.split('.');
  const eve = await connectRaw(north.address, { credentials: openCredentials(await fleet.realm.device('eve@north')) });
  eve.greet('eve@north', { lanes: ['door'] });
  const forged = await eve.send(
    { kind: Kind.REPLY, stream: `~${stream}`, from: 'eve@north', to: 'robot@north' },
    Number(seq),
  );
  expect(forged.outcome).toMatch(/CONSUMED|STORED/);

  await (await fleet.device('hub@north', north)).serve(Door, 'door', doorman());
  expect(await pending).toBe('open for robot@north');
  expect(eve.arrivals).toEqual([]);
  await expect(robot.space.take({ to: 'hub@north/door' })).rejects.toMatchObject({ code: 'permission_denied' });
});

test('a revocation given to one mediator ends the connection at another, and holds after its restart', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const south = await fleet.mediator('south', { join: north.federation });
  const credentials = await fleet.realm.device('robot@north');
  const robot = await fleet.device('unused@north', south, { credentials });
  await tell(north, await fleet.realm.revoke('robot@north'));
  await vi.waitFor(() => expect(robot.status).toMatchObject({ state: 'closed', reason: 'revoked' }), PATIENTLY);

  await Promise.all([north.close(), south.close()]);
  const mediators = [(await fleet.mediator('south')).address];
  await expect(connect({ credentials, mediators })).rejects.toMatchObject(refused(/robot@north have been revoked/));
});

test('a device leaves a mediator that is revoked, for another', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const south = await fleet.mediator('south', { join: north.federation });
  const robot = await fleet.device('robot@north', south, { mediators: [south.address, north.address] });
  await tell(north, await fleet.realm.revoke('south'));
  await vi.waitFor(() => expect(robot.status).toMatchObject({ state: 'connected', domain: 'north' }), PATIENTLY);
});

test('credentials that expire are warned of, and renewing them loses no queued tuple', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const [atHub, atRobot] = [[], []];
  const hub = await fleet.device('hub@north', north);
  await hub.serve(Door, 'door', doorman(atHub));
  const credentials = join(fleet.folder, 'robot.pem');
  copyFileSync(await fleet.realm.device('robot@north', { validMs: 4_000 }), credentials);
  const robot = await fleet.device('unused@north', north, { credentials, wait: false });
  await robot.serve(Door, 'door', doorman(atRobot));
  await vi.waitFor(() => expect(robot.status.reason).toMatch(/expired/), PATIENTLY);
  expect(fleet.logs).toContainEqual(
    expect.objectContaining({ name: 'robot@north', message: expect.stringMatching(/expire soon/) }),
  );

  await hub.stub(Door, 'robot@north/door').knock({ text: 'in' });
  const outgoing = robot.stub(Door, 'hub@north/door').knock({ text: 'out' }, { until: 'consumed' });
  copyFileSync(await fleet.realm.device('robot@north'), credentials);
  await outgoing;
  await vi.waitFor(() => expect([atHub, atRobot]).toEqual([['out'], ['in']]), PATIENTLY);
});

test('without credentials a device keeps to loopback, and says how to make a realm', async () => {
  const network = { resolve: async (host: string) => [host], open: vi.fn() };
  const attempt = openDevice(
    { id: 'robot@north', mediators: ['192.0.2.1:7400'] },
    { clock: systemClock, random: systemRandom, network },
  );
  await expect(attempt).rejects.toThrow(/not a loopback address.*esperanto realm init/);
  expect(network.open).not.toHaveBeenCalled();
});

test('a connected device takes up the roles of renewed credentials by itself', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy('roles: { picker: { spaces: true } }') });
  const credentials = join(fleet.folder, 'robot.pem');
  copyFileSync(await fleet.realm.device('robot@north'), credentials);
  const robot = await fleet.device('unused@north', north, { credentials });
  await expect(robot.space.write({ to: 'space:north' })).rejects.toThrow(/It has no roles/);
  copyFileSync(await fleet.realm.device('robot@north', { roles: ['picker'] }), credentials);
  await vi.waitFor(() => robot.space.write({ to: 'space:north' }), PATIENTLY);
});
