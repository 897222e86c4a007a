import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../shared/node/platform.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';
import { backlogOf, PATIENTLY, reader, start, upTo } from './site.js';

const HOUR_MS = 3_600_000;

test('a second mediator on one folder is refused, and the first carries on', async () => {
  const data = scratchFolder();
  const first = await start('north', data);
  const hub = await connectDevice('hub@north', first.address);
  await hub.space.write({ to: 'robot@north', params: { n: 0 } });
  const refusal = { code: 'failed_precondition', message: expect.stringContaining('Another mediator') };
  await expect(start('north', data)).rejects.toMatchObject(refusal);

  await hub.space.write({ to: 'robot@north', params: { n: 1 } });
  const received = await reader('robot@north', first.address);
  await expect.poll(() => received, PATIENTLY).toEqual([0, 1]);
});

test('a mediator that is back with an empty disk rejoins, and devices are found again', async () => {
  const north = await start('north', scratchFolder());
  const south = await start('south', scratchFolder(), { join: north.federation });
  const [hub, till] = [
    await connectDevice('hub@north', north.address),
    await connectDevice('till@south', south.address),
  ];
  const [atHome, away] = [await reader('robot@north', north.address), await reader('cart@north', south.address)];
  await north.close();

  // It has forgotten the federation, and is given no address to join: the other has to find it.
  await start('north', scratchFolder(), { listen: north.address, federation: north.federation, admin: north.admin });
  await till.space.write({ to: 'robot@north', params: { n: 1 } }, { until: 'consumed' });
  await hub.space.write({ to: 'cart@north', params: { n: 2 } }, { until: 'consumed' });
  expect([atHome, away]).toEqual([[1], [2]]);
});

test('leases run on through restarts, and free their quota although the owner never comes', async () => {
  const [data, options] = [scratchFolder(), { limits: { mailboxTuples: 1_000 } }];
  let mediator = await start('north', data, options);
  let hub = await connectDevice('hub@north', mediator.address);
  const write = (hours = 10) => hub.space.write({ to: 'robot@north' }, { lease: hours * HOUR_MS });
  await Promise.all(upTo(1_000).map(() => write()));

  const wall = vi.spyOn(systemClock, 'wall');
  onTestFinished(() => wall.mockRestore());
  async function restartAt(hours: number) {
    await hub.close();
    await mediator.close();
    wall.mockImplementation(() => Date.now() + hours * HOUR_MS);
    mediator = await start('north', data, options);
    hub = await connectDevice('hub@north', mediator.address);
  }
  let stored = 1_000;
  for (const hours of [3, 9]) {
    await restartAt(hours);
    expect(await backlogOf(mediator)).toBe(stored);
    // A restart forgets who filled the mailbox, so the sender gets a part of what is kept for others.
    const fill = async () => {
      for (; stored <= 1_250; stored++) await write(10 - hours);
    };
    await expect(fill()).rejects.toMatchObject({ code: 'resource_exhausted' });
  }
  await restartAt(11);
  await expect.poll(() => backlogOf(mediator), PATIENTLY).toBe(0);
  await write();
});
