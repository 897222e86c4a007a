import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { throwawayId } from '../../shared/protocol/address.js';

test("a shell tool's random id is forgotten within minutes, and an id that was chosen is not", async () => {
  const world = createWorld({ seed: 1 });
  onTestFinished(() => world.close());
  const { address } = await world.mediator('north');
  for (const id of [throwawayId('3q2-7wErXbTz'), 'shell-script@shell']) {
    await (await world.connect({ id, mediators: [address] })).close();
  }
  await world.advance(12 * 60_000);

  const watcher = await world.connect({ id: 'watcher@north' });
  const seen: string[] = [];
  void (async () => {
    for await (const { id } of watcher.watchDevices()) seen.push(id);
  })();
  await world.advance(1_000);
  expect(seen.sort()).toEqual(['shell-script@shell', 'watcher@north']);
});
