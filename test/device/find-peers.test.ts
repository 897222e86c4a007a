import { expect, test } from 'vitest';
import { defineInterface } from '../../device/index.js';
import { Files, openShop, outcomeOf, recorder, Shop, site, upTo } from './site.js';

const Kiosk = defineInterface('shop.Kiosk', {}, { extends: [Shop] });
const Booth = defineInterface('shop.Booth', {}, { extends: [Kiosk] });
const { handlers } = recorder();

/** Such as `hub@north/shop online in north`, and then the domains that could not be asked. */
async function seenBy(device, descriptor = Shop) {
  const { peers, unreachableDomains } = await device.findPeers(descriptor);
  const lines = peers.map(({ address, online, domain }) => `${address} ${online ? 'online' : 'offline'} in ${domain}`);
  return [...lines, ...unreachableDomains.map((domain) => `no ${domain}`)];
}

test('it lists who serves an interface or one that inherits it, at addresses that can be called', async () => {
  const { world, hub, robot } = await openShop();
  const drone = await world.connect({ id: 'drone@east' });
  await drone.serve(Booth, 'booth', handlers);
  await hub.serve(Files, 'files', { resize() {} });
  const found = await robot.findPeers(Shop);
  const online = { online: true, service: undefined };
  expect(found).toEqual({
    peers: [
      {
        address: 'drone@east/booth',
        device: 'drone@east',
        peer: 'booth',
        interface: 'shop.Booth',
        domain: 'east',
        ...online,
      },
      {
        address: 'hub@north/shop',
        device: 'hub@north',
        peer: 'shop',
        interface: 'shop.Shop',
        domain: 'north',
        ...online,
      },
    ],
    unreachableDomains: [],
    next: undefined,
  });
  for (const { address } of found.peers) expect(await robot.stub(Shop, address).ask({ n: 2 })).toBe(4);
  expect(await seenBy(robot, Kiosk)).toEqual(['drone@east/booth online in east']);
});

test('a member is listed with its service', async () => {
  const { robot } = await openShop({ serving: { service: 'shops' } });
  expect((await robot.findPeers(Shop)).peers).toMatchObject([{ address: 'hub@north/shop', service: 'shops' }]);
});

test('a peer is followed as its device roams, stays listed while it is away, and goes when it is closed', async () => {
  const { world, east, hub, robot, server } = await openShop();
  await hub.moveIn(east.address);
  await world.advance(1_000);
  expect(await seenBy(robot)).toEqual(['hub@north/shop online in east']);
  await hub.moveOut();
  await world.advance(1_000);
  expect(await seenBy(robot)).toEqual(['hub@north/shop offline in east']);
  world.crash('east');
  await world.restart('east');
  await world.advance(30_000);
  expect(await seenBy(robot)).toEqual(['hub@north/shop offline in east']);
  await hub.serve(Shop, 'late', handlers);
  await hub.moveIn(east.address);
  await server.close();
  expect(await seenBy(robot)).toEqual(['hub@north/late online in east']);
  await hub.close();
  expect(await seenBy(robot)).toEqual([]);
});

test('a new process is not taken to serve what the last one did', async () => {
  const { world, robot } = await openShop();
  world.crash('hub@north');
  await world.restart('hub@north');
  expect(await seenBy(robot)).toEqual([]);
});

test('a domain that is silent or cut off is named, and the others answer', async () => {
  const { world, robot } = await openShop();
  await robot.serve(Shop, 'stall', handlers);
  world.isolate('north');
  for (const waitMs of [0, 60_000]) {
    await world.advance(waitMs);
    expect(await seenBy(robot)).toEqual(['robot@south/stall online in south', 'no north']);
  }
  world.heal();
  await world.advance(60_000);
  expect(await seenBy(robot)).toEqual(['hub@north/shop online in north', 'robot@south/stall online in south']);
});

test('a large answer comes in pages, with each peer once and in order', async () => {
  const { hub, robot } = await site();
  const names = upTo(600).map((n) => `p${n}`);
  const servers = [hub, robot].flatMap((device) => names.map((name) => device.serve(Shop, name, handlers)));
  const all = (await Promise.all(servers)).map(({ address }) => address).sort();
  for (const [limit, sizes] of [
    [undefined, [1_000, 200]],
    [400, [400, 400, 400]],
  ]) {
    const pages = [await robot.findPeers(Shop, { limit })];
    while (pages.at(-1).next) pages.push(await robot.findPeers(Shop, { limit, after: pages.at(-1).next }));
    expect(pages.map(({ peers }) => peers.length)).toEqual(sizes);
    expect(pages.flatMap(({ peers }) => peers.map(({ address }) => address))).toEqual(all);
  }
});

test('offline, it waits for a mediator until its timeout, its signal or the close', async () => {
  const { robot } = await openShop();
  await robot.moveOut();
  await expect(robot.findPeers(Shop, { timeout: 1_000 })).rejects.toThrow('after 1s: this device has moved out');
  await expect(robot.findPeers(Shop, { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: 'cancelled' });
  const waiting = seenBy(robot);
  await robot.moveIn();
  expect(await waiting).toEqual(['hub@north/shop online in north']);
  await robot.moveOut();
  const abandoned = outcomeOf(robot.findPeers(Shop));
  await robot.close();
  expect(await abandoned).toMatchObject({ code: 'cancelled' });
});

test('a mistake in the question is named', async () => {
  const { robot } = await site();
  await expect(robot.findPeers('shop.Shop')).rejects.toThrow('Give an interface');
  await expect(robot.findPeers(Shop, { limit: 5_000 })).rejects.toThrow('Give 1 to 1000');
  await expect(robot.findPeers(Shop, { after: 2 })).rejects.toThrow('Give the "next"');
  await expect(robot.findPeers(Shop, { limt: 2 })).rejects.toThrow('Did you mean "limit"?');
});
