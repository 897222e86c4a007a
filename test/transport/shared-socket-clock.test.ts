import { expect, test } from 'vitest';
import { SharedSocketClock } from '../../shared/transport/listener.js';
import { numbers } from '../support/numbers.js';

function patientClock() {
  const [timers, nextTurn] = [[], []];
  const clock = new SharedSocketClock({
    now: () => 10,
    wall: () => 0,
    after(delayMs, ring) {
      const timer = { delayMs, ring, isCancelled: false, cancel: () => void (timer.isCancelled = true) };
      timers.push(timer);
      return timer;
    },
    soon: (callback) => void nextTurn.push(callback),
  });
  return { clock, timers, nextTurn };
}

test('connections that all want to send get their turns some at a time, and in order', () => {
  const [{ clock, nextTurn }, sent] = [patientClock(), []];
  for (const n of numbers(0, 50)) clock.soon(() => sent.push(n));
  const sentInTurn = () => {
    for (const callback of nextTurn.splice(0)) callback();
    return sent.splice(0);
  };
  expect(sentInTurn()).toEqual(numbers(0, 24));
  clock.soon(() => sent.push('latecomer'));
  expect(sentInTurn()).toEqual(numbers(24, 24));
  expect(sentInTurn()).toEqual([48, 49, 'latecomer']);
  expect(nextTurn).toEqual([]);
});

test('long waits share a timer and never end late, and short ones are exact', () => {
  const [{ clock, timers }, rung] = [patientClock(), []];
  const waits = [5, 999, 3_001, 3_100, 3_200].map((delayMs) => clock.after(delayMs, () => rung.push(delayMs)));
  expect(timers.map(({ delayMs }) => delayMs)).toEqual([5, 999, 2_990]);
  waits[3].cancel();
  timers[2].ring();
  expect(rung).toEqual([3_001, 3_200]);
});

test('the last long wait to be cancelled takes the shared timer along', () => {
  const { clock, timers } = patientClock();
  const [first, second] = [3_001, 3_200].map((delayMs) => clock.after(delayMs, () => {}));
  first.cancel();
  expect(timers[0].isCancelled).toBe(false);
  second.cancel();
  expect(timers[0].isCancelled).toBe(true);
});
