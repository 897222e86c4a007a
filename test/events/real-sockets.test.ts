import { expect, test, vi } from 'vitest';
import { publicKey } from '../../device/index.js';
import { eventsOf } from '../device/site.js';
import { realmFleet } from '../realm/fleet.js';
import { CONSUMED, hear, publishAll } from './fleet.js';

const PATIENTLY = { timeout: 30_000 };
const policy = (guest: string) => `
roles:
  owner: { publish: true, subscribe: true }
  guest: { ${guest} }
`;

async function house(guestRights: string) {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy(policy(guestRights)) });
  const owner = await fleet.device('owner@north', north, { roles: ['owner'] });
  return { fleet, owner, guest: await fleet.device('guest@north', north, { roles: ['guest'] }) };
}

const denial = (action: string) => ({
  code: 'permission_denied',
  mayHaveRun: false,
  message: expect.stringContaining(`may not ${action}`),
});

test('quench, keys and events work between two mediators', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const south = await fleet.mediator('south', { join: [north.federation] });
  const [sensor, panel] = [await fleet.device('sensor@north', north), await fleet.device('panel@south', south)];
  const keys = [{ producer: 'secret' }];
  const quench = await sensor.quench(['n'], () => {}, { keys });
  const { heard } = await hear(panel, 'n == 2 || n == 3', { keys: [{ producer: publicKey('secret') }] });
  await vi.waitFor(() => expect(quench.interest.values('n')).toEqual([2, 3]), PATIENTLY);
  await sensor.publish({ n: 3 });
  await publishAll(sensor, [1, 2, 3, 4], { keys, ...CONSUMED });
  expect(heard).toEqual([2, 3]);
});

test('a backlog and a retained event are in SQLite for the next mediator and the next process', async () => {
  const fleet = await realmFleet();
  const before = await fleet.mediator('north');
  const [sensor, logger] = [await fleet.device('sensor@north', before), await fleet.device('logger@north', before)];
  await hear(logger, 'n > 0', { name: 'log' });
  await logger.close();
  await publishAll(sensor, [1, 2, 3], { retain: 'door' });
  await sensor.close();
  await before.close();

  const device = await fleet.device('logger@north', await fleet.mediator('north'));
  const [named, newcomer] = [await hear(device, 'n > 0', { name: 'log' }), await hear(device)];
  await vi.waitFor(() => expect([named.heard, newcomer.heard]).toEqual([[1, 2, 3], [3]]), PATIENTLY);
});

test('without the right to publish, a device sends nothing, retains nothing and learns nothing', async () => {
  const { owner, guest } = await house('subscribe: true');
  const [early, told] = [await hear(owner, 'n > 0'), []];
  await expect(guest.publish({ n: 1 }, { retain: 'door' })).rejects.toMatchObject(denial('publish'));
  await expect(guest.quench(['n'], (interest) => told.push(interest))).rejects.toMatchObject(denial('publish'));
  const later = await hear(guest);
  await owner.publish({ n: 2 }, CONSUMED);
  expect([early.heard, later.heard, told]).toEqual([[2], [2], []]);
});

test('without the right to subscribe, a device gets nothing, retained or not', async () => {
  const { owner, guest } = await house('publish: true');
  const heard = [];
  await guest.publish({ n: 1 }, { retain: 'door' });
  for (const options of [{}, { name: 'log' }]) {
    await expect(guest.subscribe('true', (event) => heard.push(event), options)).rejects.toMatchObject(
      denial('subscribe'),
    );
  }
  await owner.publish({ n: 2 }, CONSUMED);
  expect(heard).toEqual([]);
});

test('a changed policy suspends a quench and a subscription, and restores them', async () => {
  const { fleet, owner, guest } = await house('publish: true, subscribe: true');
  const [denials, told] = [eventsOf(guest, 'denied'), []];
  const { heard } = await hear(guest, 'n > 0');
  await guest.quench(['id'], (interest) => told.push(interest.values('id')));

  fleet.setPolicy(policy('watch: true'));
  await vi.waitFor(() => expect(denials).toHaveLength(2), PATIENTLY);
  await (await hear(owner, 'id == 1')).subscription.replace('id == 2');
  await owner.publish({ n: 1 }, CONSUMED);

  fleet.setPolicy(policy('publish: true, subscribe: true'));
  await vi.waitFor(() => expect(told).toEqual([[], [2]]), PATIENTLY);
  await guest.publish({ n: 2 }, CONSUMED);
  expect(heard).toEqual([2]);
});
