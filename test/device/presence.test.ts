import { expect, test } from 'vitest';
import { presenceSeenBy, site } from './site.js';

test('a watcher gets who is where, then arrivals, handovers and departures', async () => {
  const { world, east, hub, robot } = await site();
  const readUpTo = presenceSeenBy(hub);
  expect(await readUpTo('robot@south online in south')).toContain('hub@north online in north');
  await world.connect({ id: 'drone@east' });
  expect(await readUpTo('drone@east online in east')).toHaveLength(1);
  await robot.moveIn(east.address);
  expect(await readUpTo('robot@south online in east')).toHaveLength(1);
  await robot.close();
  expect(await readUpTo('robot@south offline in east')).toHaveLength(1);
});

test('a domain that is cut off takes its devices offline, and brings them back', async () => {
  const { world, hub } = await site();
  const readUpTo = presenceSeenBy(hub);
  await readUpTo('robot@south online in south');
  world.isolate('south');
  expect(await readUpTo('robot@south offline in south')).toHaveLength(1);
  world.heal();
  expect(await readUpTo('robot@south online in south')).toHaveLength(1);
});

test('a watcher that was away hears only what changed', async () => {
  const { world, east, south, hub, robot } = await site();
  const readUpTo = presenceSeenBy(hub);
  await readUpTo('robot@south online in south');
  await hub.moveOut();
  await robot.moveIn(east.address);
  await robot.moveIn(south.address);
  await world.advance(5_000);
  await hub.moveIn();
  await robot.close();
  expect((await readUpTo('robot@south offline in south')).filter((line) => line.startsWith('robot'))).toHaveLength(1);
});

test('a watch ends with its signal, its loop or its device, and a later one starts afresh', async () => {
  const { hub } = await site();
  const stop = new AbortController();
  const seen = [];
  for await (const { id } of hub.watchDevices({ signal: stop.signal })) if (seen.push(id) === 2) stop.abort();
  for await (const { id } of hub.watchDevices()) if (seen.push(id) === 4) break;
  for await (const { id } of hub.watchDevices()) if (seen.push(id) === 6) await hub.close();
  expect(seen.sort()).toEqual([...Array(3).fill('hub@north'), ...Array(3).fill('robot@south')]);
});
