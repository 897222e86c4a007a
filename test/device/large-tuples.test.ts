import { expect, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';

test('tuples on either side of the size at which they stop being copied arrive whole and in order', async () => {
  const world = createWorld({ seed: 5, access: { loss: 0.05 } });
  await world.mediator('north');
  await world.mediator('south');
  const [hub, robot] = [await world.connect({ id: 'hub@north' }), await world.connect({ id: 'robot@south' })];
  const scans = [16_200, 10, 16_300, 16_370, 16_380, 3, 16_384, 70_000].map((length) =>
    Uint8Array.from({ length }, (_, index) => (index + length) % 251),
  );

  for (const to of [hub.id, 'space:south']) {
    await Promise.all(scans.map((scan) => robot.space.write({ to, params: { scan } })));
    for (const scan of scans) {
      const taken = await hub.space.take({ to }, { timeout: 5_000 });
      expect(Buffer.compare(taken.params.scan, scan)).toBe(0);
    }
  }
  world.close();
});
