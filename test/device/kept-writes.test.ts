import { expect, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';

test('a write with a key that was stored, and then expired, no longer counts as a success', async () => {
  const world = createWorld();
  await world.mediator('north');
  const robot = await world.connect({ id: 'robot@north', state: 'robot.db' });
  const expired: unknown[] = [];
  robot.on('expired', ({ key }) => expired.push(key));
  await robot.space.write({ to: 'hub@north' }, { key: 'k', lease: 1_000 });
  expect(robot.calls()).toMatchObject([{ key: 'k', state: 'succeeded' }]);

  await world.advance(5_000);
  expect(expired).toEqual(['k']);
  const restarted = await world.restart('robot@north');
  expect(restarted.calls()).toMatchObject([{ key: 'k', state: 'failed' }]);
  await expect(restarted.space.write({ to: 'hub@north' }, { key: 'k' })).rejects.toThrow(/within its lease/);
  world.close();
});
