import { once } from 'node:events';
import { type AddressInfo, connect as connectTcp, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { tapUdp } from '../support/udp-tap.js';
import { Door, doorman, realmFleet } from './fleet.js';

const SECRET = 'the combination is 7-7-4-1';
const portOf = (address: string) => Number(address.split(':')[1]);

async function tapTcp() {
  const tap = { address: '', target: '', captured: [] as Buffer[] };
  const server = createServer((near) => {
    const far = connectTcp(portOf(tap.target), '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from
        .on('data', (bytes) => tap.captured.push(bytes))
        .on('error', () => to.destroy())
        .pipe(to);
    }
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return Object.assign(tap, { address: `127.0.0.1:${(server.address() as AddressInfo).port}` });
}

async function capture(inRealm: boolean) {
  const fleet = await realmFleet();
  const as = (name: object) => (inRealm ? {} : { ...name, credentials: undefined });
  const [toNorth, toSouth] = [await tapTcp(), await tapTcp()];
  const north = await fleet.mediator('north', { advertise: toNorth.address, ...as({ domain: 'north' }) });
  toNorth.target = north.federation;
  const south = await fleet.mediator('south', {
    advertise: toSouth.address,
    join: toNorth.address,
    ...as({ domain: 'south' }),
  });
  toSouth.target = south.federation;
  const [atHub, atRobot] = [await tapUdp(north.address), await tapUdp(south.address)];
  await (await fleet.device('hub@north', atHub, as({ id: 'hub@north' }))).serve(Door, 'door', doorman());
  const robot = await fleet.device('robot@south', atRobot, as({ id: 'robot@south' }));
  expect(await robot.stub(Door, 'hub@north/door').open({ text: SECRET })).toContain(SECRET);
  return {
    devices: Buffer.concat([atHub, atRobot].flatMap((tap) => [...tap.fromDevice, ...tap.fromMediator])),
    links: Buffer.concat([...toNorth.captured, ...toSouth.captured]),
  };
}

test('a capture of all traffic in a realm shows no argument, address or method', async () => {
  for (const traffic of Object.values(await capture(true))) {
    expect(traffic.length).toBeGreaterThan(1_000);
    expect([SECRET, 'robot@south', 'home.Door'].filter((text) => traffic.includes(text))).toEqual([]);
  }
});

test('without a realm the same capture shows the argument between mediators', async () => {
  const { devices, links } = await capture(false);
  expect([devices.includes(SECRET), links.includes(SECRET)]).toEqual([false, true]);
});
