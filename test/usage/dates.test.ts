import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];

/** A mediator that has counted one event in 2031, and has then booted at `date` and counted another. */
async function bootedAt(date: string) {
  const world = createWorld({ seed: 2 });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', usage: true, usagePeriod: '1d' });
  const publish = async () => {
    await world.advance(2_000);
    const hub = await world.connect({ id: 'hub@north' });
    await hub.publish({ n: 1 });
    await hub.close();
    await world.advance(MINUTE);
  };
  const setDate = (to: string) => world.stepClock('north', new Date(to));
  setDate('2031-03-05T12:00Z');
  await publish();
  world.powerCut('north');
  setDate(date);
  await world.restart('north');
  await publish();
  const days = async () =>
    (await north.usage()).filter(({ tuples }) => tuples > 0).map(({ start, tuples }) => [start.slice(0, 10), tuples]);
  return { world, publish, setDate, days };
}

test.each(['1970-01-01', '2029-06-01'])('usage after a boot on %s stays on the next bill', async (date) => {
  const { publish, setDate, days } = await bootedAt(date);
  setDate('2031-03-08T12:00Z');
  await publish();
  expect(await days()).toEqual([
    ['2031-03-05', 2],
    ['2031-03-08', 1],
  ]);
});

test.each([
  ['1970-01-01', [['2031-03-05', 3]]],
  [
    '2029-06-01',
    [
      ['2029-06-01', 1],
      ['2031-03-05', 2],
    ],
  ],
])('a clock that stays at %s for an hour is believed only if that is a date', async (date, expected) => {
  const { world, publish, days } = await bootedAt(date);
  await world.advance(HOUR);
  await publish();
  expect(await days()).toEqual(expected);
});
