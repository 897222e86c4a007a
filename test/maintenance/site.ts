import { onTestFinished } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';

/** Three domains. Devices from `join` know their home's address alone, and learn the others. */
export async function threeDomains({ limits = {}, ...options } = {}) {
  const world = createWorld({ seed: 5, ...options });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const east = await world.mediator({ domain: 'east', limits });
  await world.advance(1_000);
  const join = (id, more = {}) => world.connect({ id, learnMediators: true, ...more });
  return { world, north, south, east, join };
}
