import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Clock } from '../../src/platform/clock.js';
import { Deadlines } from '../../src/platform/deadlines.js';
import { formatDuration, parseDuration } from '../../src/platform/duration.js';
import { PeerClock } from '../../src/platform/peer-clock.js';
import { RangeSet } from '../../src/platform/range-set.js';

test('a range set holds what a plain set holds, in the fewest runs', () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(40), fc.nat(5)), { size: 'medium' });
  const agree = (changes: [boolean, number, number][]) => {
    const [ranges, plain] = [new RangeSet(), new Set<number>()];
    for (const [isAdding, first, more] of changes) {
      if (!isAdding) expect(ranges.delete(first)).toBe(plain.delete(first));
      else {
        ranges.add(first, first + more);
        for (let value = first; value <= first + more; value++) plain.add(value);
      }
    }
    for (let value = 0; value < 50; value++) expect(ranges.has(value)).toBe(plain.has(value));
    expect(ranges.runs).toBe([...plain].filter((value) => !plain.has(value - 1)).length);
  };
  fc.assert(fc.property(steps, agree), { seed: 1 });
});

test('deadlines come due in order, however they were moved and removed', () => {
  const steps = fc.array(fc.tuple(fc.nat(20), fc.option(fc.nat(1000))), { size: 'large' });
  const ringInOrder = (changes: [number, number | null][]) => {
    let ring = () => {};
    const clock: Clock = {
      now: () => 2000,
      wall: () => 0,
      soon: () => {},
      after: (_, callback) => ((ring = callback), { cancel() {} }),
    };
    const items = Array.from({ length: 21 }, () => ({ dueAtMs: 0, heapIndex: -1 }));
    const [rung, expected] = [[] as number[], new Map<number, number>()];
    const deadlines = new Deadlines(clock, (item) => rung.push(item.dueAtMs));
    for (const [index, dueAtMs] of changes) {
      if (dueAtMs === null) deadlines.delete(items[index]);
      else deadlines.set(items[index], dueAtMs);
      if (dueAtMs === null) expected.delete(index);
      else expected.set(index, dueAtMs);
    }
    ring();
    expect(rung).toEqual([...expected.values()].sort((a, b) => a - b));
  };
  fc.assert(fc.property(steps, ringInOrder), { seed: 2 });
});

test("a deadline on a peer's clock is never late, however long the readings took to arrive", () => {
  const peerAheadMs = 5_000;
  const peer = new PeerClock();
  for (const [sentAtMs, delayMs] of [
    [0, 900],
    [1_000, 3],
    [2_000, 400],
  ]) {
    peer.sample(sentAtMs + peerAheadMs, sentAtMs + delayMs);
    expect(peer.toPeerTime(10_000)).toBeLessThan(10_000 + peerAheadMs);
  }
  expect(peer.toPeerTime(10_000)).toBeGreaterThan(10_000 + peerAheadMs - 4);
});

test('times are read and written as flags have them, and a bare number is refused', () => {
  expect(['500ms', '30s', ' 1.5 m', '2h'].map((text) => parseDuration(text, '--lease'))).toEqual([
    500, 30_000, 90_000, 7_200_000,
  ]);
  expect([0, 1_500, 90_000, 7_200_000].map(formatDuration)).toEqual(['0ms', '1500ms', '90s', '2h']);
  expect(() => parseDuration('30', '--lease')).toThrow(/--lease is "30".*like 500ms/);
});
