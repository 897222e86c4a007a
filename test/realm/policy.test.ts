import { expect, test, vi } from 'vitest';
import { defineInterface } from '../../device/index.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { connectRaw } from '../support/raw-device.js';
import { Door, doorman, realmFleet } from './fleet.js';

const PATIENTLY = { timeout: 30_000 };
const policy = (guest: string) => `
roles:
  owner: { serve: home.Door, call: true, listen: true, write: true, join: true, spaces: true, watch: true }
  guest: { ${guest} }
`;

async function house(guestRights = 'call: home.Door.knock') {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy(policy(guestRights)) });
  const owner = await fleet.device('owner@north', north, { roles: ['owner'] });
  const guest = await fleet.device('guest@north', north, { roles: ['guest'] });
  const knocks: string[] = [];
  const server = await owner.serve(Door, 'door', doorman(knocks));
  return { fleet, north, owner, guest, server, knocks, door: guest.stub(Door, 'owner@north/door') };
}

type Device = Awaited<ReturnType<typeof house>>['guest'];
const ignore = () => {};

test.each<[string, RegExp, (device: Device) => Promise<unknown>]>([
  ['call', /may not call "home.Door.open"/, (device) => device.stub(Door, 'owner@north/door').open({ text: '' })],
  ['serve', /may not serve "home.Door"/, (device) => device.serve(Door, 'back', doorman())],
  ['listen', /may not listen to "home.Door"/, (device) => device.listen(Door, '*', { rang: ignore })],
  ['write', /may not write to "owner@north"/, (device) => device.space.write({ to: 'owner@north' })],
  ['join', /may not join the group "family"/, (device) => device.space.subscribe({ to: 'group:family' }, ignore)],
  ['spaces', /may not use the shared space of "north"/, (device) => device.space.take({ to: 'space:north' })],
  [
    'spaces',
    /may not use the shared space of "north"/,
    (device) => device.space.subscribe({ to: 'space:north' }, ignore),
  ],
  ['watch', /may not watch devices/, (device) => device.watchDevices().next()],
  ['watch', /may not watch devices/, (device) => device.watchQos('owner@north').next()],
])('"%s" is denied and logged unless a role grants it', async (action, message, attempt) => {
  const { fleet, owner, guest } = await house();
  await expect(attempt(guest)).rejects.toMatchObject({
    code: 'permission_denied',
    mayHaveRun: false,
    message: expect.stringMatching(message),
  });
  expect(fleet.logs).toContainEqual(expect.objectContaining({ device: 'guest@north', roles: ['guest'], action }));
  await attempt(owner);
});

test('a watch on the quality of service ends when the policy withdraws the right', async () => {
  const { fleet, guest } = await house('watch: true');
  const watch = guest.watchQos('owner@north');
  expect((await watch.next()).value.met).toBe(true);
  fleet.setPolicy(policy(''));
  await expect(watch.next()).rejects.toMatchObject({ code: 'permission_denied' });
});

test('anyone may be urgent until a role names that, and a reply is urgent by its request', async () => {
  const urgently = { priority: 'urgent' } as const;
  await (await house()).door.knock({ text: 'fire' }, urgently);

  const { door, owner } = await house('call: true, urgent: true');
  await door.knock({ text: 'fire' }, urgently);
  const own = owner.stub(Door, 'owner@north/door');
  await own.knock({ text: 'hello' }, { priority: 'high' });
  await expect(own.knock({ text: 'fire' }, urgently)).rejects.toMatchObject({
    code: 'permission_denied',
    message: expect.stringMatching(/may not use the priority "urgent".*grant "urgent"/),
  });
});

test('calls behind a denied one run, in order', async () => {
  const { door, knocks } = await house();
  const calls = ['1', 'x', '2', 'x', 'x', '3'].map((text) =>
    text === 'x' ? door.open({ text }) : door.knock({ text }, { until: 'consumed' }),
  );
  const outcomes = await Promise.allSettled(calls);
  expect(outcomes.map(({ status }) => status[0]).join('')).toBe('frfrrf');
  expect(knocks).toEqual(['1', '2', '3']);
});

test('a device that opens a lane without saying what it serves is not given the calls', async () => {
  const { fleet, north, owner } = await house();
  const eve = await connectRaw(north.address, { credentials: openCredentials(await fleet.realm.device('eve@north')) });
  eve.greet('eve@north', { lanes: ['door'] });
  await vi.waitFor(() => expect(eve.controls.map((pdu) => pdu.case)).toContain('welcome'), PATIENTLY);
  await expect(owner.stub(Door, 'eve@north/door').open({ text: 'secret' })).rejects.toThrow(/eve@north may not serve/);
  expect(eve.arrivals).toEqual([]);
});

test('a changed policy suspends and restores what connected devices already have', async () => {
  const { fleet, guest, server, door } = await house('listen: home.Door');
  const [heard, denials] = [[] as string[], [] as string[]];
  guest.on('denied', ({ message }) => denials.push(message));
  await guest.listen(Door, '*', { rang: ({ text }) => heard.push(text) });
  await server.clients.rang({ text: 'before' }, { until: 'consumed' });

  fleet.setPolicy(policy('call: home.Door.knock'));
  await vi.waitFor(() => expect(denials).toEqual([expect.stringMatching(/may not listen/)]), PATIENTLY);
  await server.clients.rang({ text: 'meanwhile' }, { until: 'consumed' });

  fleet.setPolicy(policy('listen: home.Door, call: home.Door'));
  await vi.waitFor(() => door.open({ text: '' }), PATIENTLY);
  await server.clients.rang({ text: 'after' }, { until: 'consumed' });
  expect(heard).toEqual(['before', 'after']);
});

test('a device finds only peers that it may call, and that may serve', async () => {
  const { fleet, north, guest } = await house();
  const Safe = defineInterface('home.Safe', { crack: { kind: 'oneway' } });
  await guest.moveOut();
  await guest.serve(Door, 'fake', doorman());
  await guest.moveIn();
  expect((await guest.findPeers(Door)).peers).toMatchObject([{ address: 'owner@north/door' }]);
  await expect(guest.findPeers(Safe)).rejects.toThrow('may not call "home.Safe.crack"');

  // The right to call another interface opens nothing, whatever the asker says that this one inherits.
  fleet.setPolicy(policy('call: home.Safe'));
  north.reload();
  await expect.poll(() => guest.findPeers(Door).catch(({ code }) => code)).toBe('permission_denied');
  expect((await guest.findPeers(defineInterface('home.Door', {}, { extends: [Safe] }))).peers).toEqual([]);
});
