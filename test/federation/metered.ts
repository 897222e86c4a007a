import { onTestFinished, vi } from 'vitest';
import { Mediator } from '../../mediator/host/mediator.js';
import { createWorld } from '../../tools/sim/index.js';

/** Mediators outside the mesh, each with the domains that it joins. `sent` counts the bytes on links that one dials. */
export async function federation(joins: Record<string, string[]>, options = {}, seed = 9) {
  const world = createWorld({ seed });
  onTestFinished(() => world.close());
  const sent: Record<string, number> = {};
  const open = Mediator.open;
  const spy = vi.spyOn(Mediator, 'open').mockImplementation((setup) => {
    const dial = setup.linkCarrier.dial.bind(setup.linkCarrier);
    setup.linkCarrier.dial = (address) => {
      const stream = dial(address);
      const send = stream.send.bind(stream);
      stream.send = (frame) => ((sent[setup.domain] = (sent[setup.domain] ?? 0) + frame.length), send(frame));
      return stream;
    };
    return open(setup);
  });
  onTestFinished(() => spy.mockRestore());
  const mediators = {};
  for (const [domain, join] of Object.entries(joins))
    mediators[domain] = await world.mediator({ domain, join, mesh: false, ...options[domain] });
  await world.advance(3_000);
  return { world, mediators, sent };
}
