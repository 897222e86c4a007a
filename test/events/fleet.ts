import { onTestFinished } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';

/** Three linked domains, with `sensor@north` connected to publish. */
export async function fleet({ limits = {}, ...options } = {}) {
  const world = createWorld({ seed: 5, ...options });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const east = await world.mediator({ domain: 'east', limits });
  const sensor = await world.connect({ id: 'sensor@north' });
  await world.advance(1_000);
  return { world, north, south, east, sensor };
}

/** Subscribes, and notes each event in `events` and its attribute `n` in `heard`. */
export async function hear(device, filter = 'true', options = {}) {
  const [heard, events] = [[], []];
  const note = (event) => {
    heard.push(event.attributes.n);
    events.push(event);
  };
  return { device, heard, events, subscription: await device.subscribe(filter, note, options) };
}

/** Connects a device that does nothing but `hear`. */
export async function subscriber(world, id: string, filter = 'true', options = {}) {
  return hear(await world.connect({ id }), filter, options);
}

/** Publishes one event for each `n`, in order, and waits for them all. */
export const publishAll = (device, numbers: number[], options = {}) =>
  Promise.all(numbers.map((n) => device.publish({ n }, options)));

export const CONSUMED = { until: 'consumed' } as const;
