import { onTestFinished } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { Shop } from '../device/site.js';

/** Three linked domains, and `van@north` with a stub of `service:shop`. The service has no member yet. */
export async function depot({ limits = {}, vanOptions = {}, ...options } = {}) {
  const world = createWorld({ seed: 11, ...options });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const east = await world.mediator({ domain: 'east', limits });
  const van = await world.connect({ id: 'van@north', ...vanOptions });
  await world.advance(1_000);
  /** Every start of a handler, at any member. */
  const starts = [];

  /** Starts a member whose handlers take `ms` of virtual time, or do `work`. */
  async function member(id: string, { ms = 0, work = undefined, connecting = {}, ...serving } = {}) {
    const device = await world.connect({ id, ...connecting });
    const handle = async ({ n }, call) => {
      const start = { n, by: id, from: call.from, id: call.id, redelivered: call.redelivered, at: world.now, end: NaN };
      starts.push(start);
      const result = await (work?.(n, call) ?? pause(device, ms));
      start.end = world.now;
      return result ?? 2 * n;
    };
    const server = await device.serve(Shop, 'shop', { ask: handle, tell: handle }, { service: 'shop', ...serving });
    return { device, server };
  }
  return { world, north, south, east, van, shop: van.stub(Shop, 'service:shop'), starts, member };
}

/** Virtual time passes for a handler while it waits for something that never comes. */
export async function pause(device, ms: number) {
  if (ms > 0) await device.space.read({ to: device.id, params: { never: true } }, { timeout: ms }).catch(() => {});
}

export const numbersOf = (starts) => starts.map(({ n }) => n);

export function countBy(starts, field = 'by') {
  const counts = {};
  for (const start of starts) counts[start[field]] = (counts[start[field]] ?? 0) + 1;
  return counts;
}

/** Whether two members ever had handlers of these running at once. */
export function overlapAcrossMembers(starts) {
  return starts.some((a) => starts.some((b) => a.by !== b.by && a.at <= b.at && b.at < a.end));
}
