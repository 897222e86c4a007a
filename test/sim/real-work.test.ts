import { readFile } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { gate, openShop, outcomeOf, Shop } from '../device/site.js';

test('handlers that hold time for a file and a timer answer, and take no virtual time', async () => {
  const held = [];
  const { world, shop } = await openShop({
    async work({ n }) {
      const before = world.now;
      const text = await world.hold(readFile(import.meta.filename, 'utf8'));
      await world.hold(() => setTimeout(10 * n));
      held.push(world.now - before);
      return text.length > 0 ? n : -1;
    },
  });
  expect(await Promise.all([shop.ask({ n: 3 }), shop.ask({ n: 1 })])).toEqual([3, 1]);
  expect(held).toEqual([0, 0]);
});

test('held work that fails gives its error, and time moves on', async () => {
  const { world, shop } = await openShop();
  await expect(world.hold(readFile(`${import.meta.filename}.missing`))).rejects.toMatchObject({ code: 'ENOENT' });
  expect(await shop.ask({ n: 1 })).toBe(2);
});

test('a timeout names hold only while a handler of that caller runs at that receiver', async () => {
  const { robot, shop } = await openShop({ work: () => gate().opened });
  const nowhere = robot.stub(Shop, 'other@north/shop');
  expect((await outcomeOf(nowhere.ask({ n: 1 }))).message).toMatch(/^(?!.*world\.hold).*timed out after 30s/);
  const error = await outcomeOf(shop.ask({ n: 1 }));
  expect(error.message).toMatch(/timed out after 30s.*A handler on hub@north was still running.*world\.hold/);
  expect(error.stack).toContain('world.hold');
  expect((await outcomeOf(nowhere.ask({ n: 1 }))).message).not.toContain('world.hold');
});

test('a handler that died with its device explains no timeout', async () => {
  const { world, shop } = await openShop({ work: () => gate().opened });
  const asked = outcomeOf(shop.ask({ n: 1 }));
  await world.advance(1_000);
  world.crash('hub@north');
  expect((await asked).message).toMatch(/^(?!.*world\.hold).*timed out after 30s/);
});

test('holding what needs virtual time, or what is no promise, fails and says why', async () => {
  const { world, shop } = await openShop();
  await expect(world.hold(shop.ask({ n: 1 }))).rejects.toThrow('Await it without hold');
  await expect(world.hold(7)).rejects.toThrow('Give a promise');
  await expect(world.hold(async () => await shop.ask({ n: 2 }), { limit: 20 })).rejects.toThrow('hold only the parts');
  expect(await shop.ask({ n: 3 })).toBe(6);
});
