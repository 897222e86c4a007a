import { expect, test } from 'vitest';
import { movedAnchor, StoreClock } from '../../shared/protocol/store-clock.js';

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

test.each([
  ['that knows the date', '2030-01-01', '2030-01-03', 3],
  ['that has booted in 1970 since', '2030-01-01', '1970-01-01', 1],
  ['that is behind an earlier date', '2030-01-01', '2027-01-01', 1],
  ['whose clock was never set', '1970-01-01', '2020-01-01', 1],
])('a store that is moved off a machine %s counts only days that have passed', (_, stopped, moved, days) => {
  const at = (wallMs: number) => ({ now: () => 0, wall: () => wallMs });
  const before = new StoreClock(at(Date.parse(stopped)), undefined);
  const toMs = Date.UTC(2030, 5, 1);
  const after = new StoreClock(at(toMs + DAY), movedAnchor(before.anchor(), { fromMs: Date.parse(moved), toMs }));
  expect(Math.round((after.toStoreTime(0) - before.toStoreTime(0)) / DAY)).toBe(days);
  expect(after.isAgeUnknown(after.fromStoreTime(before.toStoreTime(-1)))).toBe(days === 1);
});
