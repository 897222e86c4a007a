import { expect, test } from 'vitest';
import { SharedSocketClock } from '../../shared/transport/listener.js';

function patientClock() {
  const [delaysMs, nextTurn] = [[], []];
  const clock = new SharedSocketClock({
    now: () => 10,
    wall: () => 0,
    after: (delayMs) => (delaysMs.push(delayMs), { cancel() {} }),
    soon: (callback) => void nextTurn.push(callback),
  });
  return { clock, delaysMs, nextTurn };
}

test('connections that all want to send get their turns a few at a time, and in order', () => {
  const [{ clock, nextTurn }, sent] = [patientClock(), []];
  for (let n = 0; n < 18; n++) clock.soon(() => sent.push(n));
  const sentInTurn = () => {
    for (const callback of nextTurn.splice(0)) callback();
    return sent.splice(0);
  };
  expect(sentInTurn()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  clock.soon(() => sent.push('latecomer'));
  expect(sentInTurn()).toEqual([8, 9, 10, 11, 12, 13, 14, 15]);
  expect(sentInTurn()).toEqual([16, 17, 'latecomer']);
  expect(nextTurn).toEqual([]);
});

test('long waits end together and never late, and short ones are exact', () => {
  const { clock, delaysMs } = patientClock();
  for (const delayMs of [5, 999, 3_001, 3_200]) clock.after(delayMs, () => {});
  expect(delaysMs).toEqual([5, 999, 2_990, 2_990]);
});
