import { expect, test } from 'vitest';
import { PatientClock } from '../../src/ncsocks/patient-clock.js';

test('timers that fall due together ring a few in each turn, in order, but for those cancelled meanwhile', () => {
  const [timeouts, nextTurn, rung] = [[], [], []];
  const clock = new PatientClock({
    now: () => 0,
    wall: () => 0,
    after: (_delayMs, ring) => (timeouts.push(ring), { cancel() {} }),
    soon: (callback) => void nextTurn.push(callback),
  });
  const timers = Array.from({ length: 20 }, (_, n) => clock.after(10, () => rung.push(n)));
  const rungInTurn = (callbacks) => {
    for (const callback of callbacks.splice(0)) callback();
    return rung.splice(0);
  };

  expect(rungInTurn(timeouts)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  timers[9].cancel();
  expect(rungInTurn(nextTurn)).toEqual([8, 10, 11, 12, 13, 14, 15, 16]);
  expect(rungInTurn(nextTurn)).toEqual([17, 18, 19]);
  expect(rungInTurn(nextTurn)).toEqual([]);
  expect(nextTurn).toEqual([]);
});
