import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openDevice } from '../../device/api/open.js';
import { SYSTEM } from '../../device/node/connect.js';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';
import { Door, realmFleet } from './fleet.js';

const ROLES = ['picker', 'night'];
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 20_000 });

/** Handlers that note the roles of each call under its text. */
function noting() {
  const seen = {};
  const note = ({ text }, { roles }) => ((seen[text] = roles), '');
  return { seen, note, handlers: { open: note, knock: note } };
}

test(
  "every kind of handler sees its caller's roles, also after a wait in another domain",
  { timeout: 60_000 },
  async () => {
    const fleet = await realmFleet();
    const north = await fleet.mediator('north');
    const south = await fleet.mediator('south', { join: [north.federation] });
    const robot = await fleet.device('robot@south', south, { roles: ROLES });
    const [door, { seen, note, handlers }] = [robot.stub(Door, 'hub@north/door'), noting()];
    await robot.stub(Door, 'hub@north/dor').knock({ text: 'retried' });
    await north.deadLetters.purgeAddress('hub@north/dor');
    await door.knock({ text: 'stored' });
    await robot.publish({ text: 'retained' }, { retain: 'last' });
    await robot.space.write({ to: 'space:north', params: { text: 'claimed' } });
    const hub = await fleet.device('hub@north', north, { roles: ['hub'] });
    await hub.serve(Door, 'door', handlers, { groups: ['doors'] });
    await hub.serve(Door, 'member', handlers, { service: 'door' });
    await hub.subscribe('require(text)', (event) => void note(event.attributes, event));
    await hub.space.subscribe({ to: 'space:north' }, ({ params }, call) => void note(params, call));
    await door.open({ text: 'direct' });
    await robot.stub(Door, 'service:door').open({ text: 'service' });
    await robot.stub(Door, 'group:doors').knock({ text: 'group' });
    await robot.publish({ text: 'event' });
    await eventually(async () => (await north.deadLetters.list()).total).toBe(1);
    await north.deadLetters.retry({ all: true, to: 'hub@north/door' });
    const texts = ['retried', 'stored', 'retained', 'claimed', 'direct', 'service', 'group', 'event'];
    await eventually(() => seen).toEqual(Object.fromEntries(texts.map((text) => [text, ROLES])));
  },
);

test(
  'a call from a state file has the roles of the certificate with which it is sent',
  { timeout: 60_000 },
  async () => {
    const fleet = await realmFleet();
    const north = await fleet.mediator('north');
    const [state, { seen, handlers }] = [join(fleet.folder, 'robot.db'), noting()];
    await (await fleet.device('hub@north', north)).serve(Door, 'door', handlers);
    const before = await fleet.device('robot@north', north, { roles: ['admin'], state });
    await before.moveOut();
    await before.stub(Door, 'hub@north/door').knock({ text: 'queued' }, { until: 'queued' });
    await before.close({ timeout: 0 });
    await fleet.device('robot@north', north, { roles: ROLES, state });
    await eventually(() => seen).toEqual({ queued: ROLES });
  },
);

test('outside a realm nobody has roles, whatever it claims', { timeout: 60_000 }, async () => {
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => north.close());
  const [hub, { seen, note, handlers }] = [await connectDevice('hub@north', north.address), noting()];
  await hub.serve(Door, 'door', handlers);
  await hub.subscribe('require(text)', (event) => void note(event.attributes, event));
  let context;
  const assembled = (parts) => (context = parts.context);
  const robot = await openDevice({ id: 'robot@north', mediators: [north.address] }, { ...SYSTEM, assembled });
  onTestFinished(() => robot.close({ timeout: 0 }));
  context.roles = 'admin';
  await robot.stub(Door, 'hub@north/door').open({ text: 'call' });
  await robot.publish({ text: 'event' });
  await eventually(() => seen).toEqual({ call: [], event: [] });
});
