import { onTestFinished } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { recorder, Shop } from '../device/site.js';

export const SHOP = 'hub@north/shop';
export const LEASE = { lease: 5_000 };
/** Long enough for a call of that lease to die, and for the mediators to agree on its letter. */
export const PAST_LEASE_MS = 9_000;

/** Three domains, and a robot in the south with a stub for a shop in the north, whose hub has yet to connect. */
export async function site({ seed = 3, limits = {}, log = undefined, robotOptions = {} } = {}) {
  const world = createWorld({ seed, log });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const east = await world.mediator({ domain: 'east', limits });
  const robot = await world.connect({ id: 'robot@south', ...robotOptions });
  await world.advance(1_000);

  async function openShop(work = undefined, id = 'hub@north') {
    const calls = [];
    const { ran, handlers } = recorder((args, call) => (calls.push(call), work ? work(args, call) : 0));
    const hub = await world.connect({ id });
    await hub.serve(Shop, 'shop', handlers);
    return { hub, ran, calls };
  }

  /** As the mediator that holds no letter sees them. */
  const letters = async (query = {}) => (await east.deadLetters.list(query)).items;
  const held = () => [north, south, east].map((mediator) => mediator.counters().deadLetters);
  return { world, north, south, east, robot, shop: robot.stub(Shop, SHOP), openShop, letters, held };
}

/** A site where calls with these values of `n` have expired in the north. */
export async function siteWithLetters(values: number[], options = {}) {
  const scene = await site(options);
  for (const n of values) await scene.shop.tell({ n }, LEASE);
  await scene.world.advance(PAST_LEASE_MS);
  return scene;
}
