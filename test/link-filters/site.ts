import { onTestFinished, vi } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { StreamNetwork } from '../../tools/sim/virtual/streams.js';

/** Records every frame between simulated mediators. `crossed` looks for a text in those from one to another. */
function tapWires() {
  const frames = new Map<string, Buffer[]>();
  const domains = new Map<string, string>();
  const tap = (end, from: string, to: string) => {
    const [send, key] = [end.send.bind(end), `${from} ${to}`];
    if (!frames.has(key)) frames.set(key, []);
    end.send = (frame) => (frames.get(key).push(Buffer.from(frame)), send(frame));
  };
  const { listen, dial } = StreamNetwork.prototype;
  const spies = [
    vi.spyOn(StreamNetwork.prototype, 'listen').mockImplementation(function (process, address, ...rest) {
      domains.set(address, process.host.name);
      return listen.call(this, process, address, ...rest);
    }),
    vi.spyOn(StreamNetwork.prototype, 'dial').mockImplementation(function (process, address) {
      const [near, here, there] = [dial.call(this, process, address), process.host.name, domains.get(address)];
      let far;
      tap(near, here, there);
      const set = (end) => tap((far = end), there ?? domains.get(address), here);
      return Object.defineProperty(near, 'farEnd', { get: () => far, set });
    }),
  ];
  const bytes = (from: string, to: string) => Buffer.concat(frames.get(`${from} ${to}`) ?? []);
  return { bytes, untap: () => spies.forEach((spy) => spy.mockRestore()) };
}

/** A world of mediators, given as `{ domain: options }`, whose links are tapped. */
export async function site(plan: Record<string, object>, seed = 5) {
  const { bytes, untap } = tapWires();
  const world = createWorld({ seed });
  onTestFinished(() => {
    world.close();
    untap();
  });
  const mediators = {};
  for (const [domain, options] of Object.entries(plan))
    mediators[domain] = await world.mediator({ domain, ...options });
  await world.advance(2_000);
  const crossed = (text: string, from: string, to: string) => bytes(from, to).includes(text);
  return { world, mediators, bytes, crossed, ...mediators };
}
