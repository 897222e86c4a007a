import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { Shop } from '../device/site.js';

test("usage counts a service's call as it does a call to the member's own address", async () => {
  const totalsAfterCalling = async (address: string) => {
    const world = createWorld();
    onTestFinished(() => world.close());
    const north = await world.mediator({ domain: 'north', usage: true });
    const [hub, van] = [await world.connect({ id: 'hub@north' }), await world.connect({ id: 'van@north' })];
    const server = await hub.serve(Shop, 'shop', { ask: ({ n }) => n, tell() {} }, { service: 'shop' });
    await world.advance(1_000);
    await van.stub(Shop, address).ask({ n: 1 });
    for (const n of [2, 3]) await van.stub(Shop, address).tell({ n }, { until: 'consumed' });
    await server.close();
    await world.advance(20_000);
    const rows = (await north.usage()).filter(({ tuples }) => tuples > 0);
    return Object.fromEntries(rows.map(({ device, role, tuples }) => [`${device} ${role}`, tuples]));
  };
  const direct = await totalsAfterCalling('hub@north/shop');
  expect(direct).toMatchObject({ 'van@north producer': 3, 'hub@north consumer': 3, 'hub@north producer': 1 });
  expect(await totalsAfterCalling('service:shop')).toEqual(direct);
});
