import { expect, test } from 'vitest';
import { StoreClock } from '../../src/tuple/store-clock.js';

const DAY = 86_400_000;

test('a date far ahead that was believed once is given up after 30 days of running behind it', () => {
  const clock = { nowMs: 0, wallMs: Date.UTC(2099, 0, 1), now: () => clock.nowMs, wall: () => clock.wallMs };
  let time = new StoreClock(clock, undefined);
  time.anchor();
  clock.wallMs = Date.UTC(2030, 0, 1);
  time.anchor();
  const daysCountedForOneOffAfter = (runningDays: number) => {
    clock.nowMs += runningDays * DAY;
    clock.wallMs += runningDays * DAY;
    const [anchor, before] = [time.anchor(), time.toStoreTime(clock.nowMs)];
    clock.wallMs += DAY;
    time = new StoreClock(clock, anchor);
    return Math.round((time.toStoreTime(clock.nowMs) - before) / DAY);
  };
  expect([29, 2].map(daysCountedForOneOffAfter)).toEqual([0, 1]);
});
