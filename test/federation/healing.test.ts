import { expect, onTestFinished, test, vi } from 'vitest';
import { Neighbours } from '../../mediator/routing/neighbours.js';
import { createWorld } from '../../tools/sim/index.js';

async function lineOf(domains: string[], { cutBefore = '' } = {}) {
  const world = createWorld();
  onTestFinished(() => world.close());
  const mediators = [];
  for (const [place, domain] of domains.entries()) {
    const starting = world.mediator({ domain, mesh: false, join: domains.slice(0, place).slice(-1) });
    if (domain === cutBefore) world.partition(domains[place - 1], domain);
    mediators.push(await starting);
  }
  return { world, mediators };
}

test('when a bridge heals, a relayed pair tells only of its own two hosts', async () => {
  const domains = ['a', 'b', 'c', 'd', 'e', 'f'];
  const { world } = await lineOf(domains);
  for (const domain of domains) await world.connect({ id: `unit@${domain}` });
  world.partition('c', 'd');
  await world.advance(12_000);

  const announce = vi.spyOn(Neighbours.prototype, 'announce');
  onTestFinished(() => announce.mockRestore());
  world.heal();
  await world.advance(12_000);
  const toldToB = announce.mock.calls.filter(([, to]) => to === 'b').map(([{ presence }]) => presence.device);
  expect(toldToB.sort()).toEqual(['unit@b', 'unit@b', 'unit@b', 'unit@d', 'unit@e', 'unit@f']);
});

test.each([
  ['soon', (world) => world.advance(2_000)],
  ['before it is answered', (_, device) => device.subscribe('other == 1', () => {})],
])('a mediator hears by relay of the subscribers at a dead one, %s', async (_, wait) => {
  const { world, mediators } = await lineOf(['dead', 'witness', 'relay', 'newcomer'], { cutBefore: 'relay' });
  const [panel, shelf] = [await world.connect({ id: 'panel@dead' }), await world.connect({ id: 'shelf@newcomer' })];
  const heard = [];
  await panel.subscribe('level == 1', ({ attributes }) => void heard.push(attributes));
  world.partition('panel@dead');
  world.crash('dead');
  await world.advance(1_000);

  world.heal('witness', 'relay');
  while (mediators[3].counters().links < 2) await world.advance(10);
  await wait(world, shelf);
  await shelf.publish({ level: 1 });
  world.heal();
  await world.restart('dead');
  await world.advance(30_000);
  expect(heard).toEqual([{ level: 1 }]);
});
