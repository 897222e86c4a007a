import { onTestFinished } from 'vitest';
import { DeclaredException, defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';

export class OutOfStock extends DeclaredException {
  static readonly type = wire.struct('shop.OutOfStock', { sku: wire.string });
  constructor(fields: { sku: string }) {
    super(OutOfStock.type, fields);
  }
}

const n = wire.long;

export const Shop = defineInterface('shop.Shop', {
  ask: { kind: 'reqres', in: { n }, returns: n, raises: [OutOfStock] },
  tell: { kind: 'oneway', in: { n } },
  announce: { kind: 'notify', in: { n } },
  poll: { kind: 'solres', in: { n }, out: { answer: n }, raises: [OutOfStock] },
});

export const Files = defineInterface('shop.Files', {
  resize: { kind: 'reqres', in: { data: wire.octets, size: n }, returns: wire.octets },
});

export const upTo = (count: number) => Array.from({ length: count }, (_, index) => index);

/** Handlers for both roles of `Shop`, which note each `n` in `ran` as they start and then do `work`. */
export function recorder(work = ({ n }, _call): unknown => 2 * n) {
  const ran: number[] = [];
  const handle = (args, call) => {
    ran.push(args.n);
    return work(args, call);
  };
  const poll = async (args, call) => ({ answer: await handle(args, call) });
  return { ran, handlers: { ask: handle, tell: handle, announce: handle, poll } };
}

/** Holds handlers up until it is opened. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}

/** What the promise rejects with, or resolves to. Unlike `then`, this does not move virtual time. */
export const outcomeOf = (promise) => promise.catch((error) => error);

export function eventsOf(device, name: string) {
  const events = [];
  device.on(name, (event) => events.push(event));
  return events;
}

export async function answersOf(rollCall) {
  const answers = [];
  for await (const answer of rollCall) answers.push(answer);
  return answers.sort((a, b) => a.from.localeCompare(b.from));
}

/** Three domains, with `hub@north` and a robot connected. Nothing is served yet. */
export async function site({ robotHome = 'south', ...options } = {}) {
  const world = createWorld({ seed: 3, ...options });
  onTestFinished(() => world.close());
  const north = await world.mediator('north');
  const south = await world.mediator('south');
  const east = await world.mediator('east');
  const hub = await world.connect({ id: 'hub@north' });
  const robot = await world.connect({ id: `robot@${robotHome}` });
  await world.advance(1_000);
  return { world, north, south, east, hub, robot, shop: robot.stub(Shop, 'hub@north/shop') };
}

/** A site whose hub serves `hub@north/shop`. */
export async function openShop({ work = undefined, serving = {}, ...options } = {}) {
  const scene = await site(options);
  const { ran, handlers } = recorder(work);
  return { ...scene, ran, handlers, server: await scene.hub.serve(Shop, 'shop', handlers, serving) };
}

/** Returns a function that reads the watch up to a line like `robot@south online in north`, and gives the lines. */
export function presenceSeenBy(device) {
  const watch = device.watchDevices();
  return async (until: string) => {
    const changes = [];
    while (changes.at(-1) !== until) {
      const { id, online, domain } = (await watch.next()).value;
      changes.push(`${id} ${online ? 'online' : 'offline'} in ${domain}`);
    }
    return changes;
  };
}

/** Two domains, with `hub@north` and `robot@south` both connected with these options. Nothing is served yet. */
export async function smallSite(options = {}) {
  const world = createWorld({ seed: 3 });
  onTestFinished(() => world.close());
  const north = await world.mediator('north');
  await world.mediator('south');
  const hub = await world.connect({ id: 'hub@north', ...options });
  const robot = await world.connect({ id: 'robot@south', ...options });
  await world.advance(1_000);
  return { world, north, hub, robot, shop: robot.stub(Shop, 'hub@north/shop') };
}
