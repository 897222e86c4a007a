import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Clock, Deadlines, PeerClock } from '../../shared/base/clock.js';
import { formatDuration, parseDuration } from '../../shared/base/duration.js';
import { RangeSet, StreamMap } from '../../shared/base/collections.js';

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

test('deadlines come due in order, however they were moved and removed while time passed', () => {
  const steps = fc.array(fc.tuple(fc.nat(20), fc.option(fc.nat(1000)), fc.nat(30)), { size: 'large' });
  const ringInOrder = (changes: [number, number | null, number][]) => {
    const timers = new Set<{ atMs: number; ring: () => void }>();
    let nowMs = 0;
    const clock: Clock = {
      now: () => nowMs,
      wall: () => 0,
      soon: () => {},
      after(delayMs, ring) {
        const timer = { atMs: nowMs + delayMs, ring };
        timers.add(timer);
        return { cancel: () => void timers.delete(timer) };
      },
    };
    const items = Array.from({ length: 21 }, () => ({ dueAtMs: 0, heapIndex: -1 }));
    const [waiting, rung] = [new Map<number, number>(), [] as number[]];
    const deadlines = new Deadlines(clock, (item) => rung.push(item.dueAtMs));
    const pass = (ms: number) => {
      nowMs += ms;
      for (const timer of timers) if (timer.atMs <= nowMs && timers.delete(timer)) timer.ring();
      const due = [...waiting].filter(([index, dueAtMs]) => dueAtMs <= nowMs && waiting.delete(index));
      expect(rung.splice(0)).toEqual(due.map(([, dueAtMs]) => dueAtMs).sort((a, b) => a - b));
    };
    for (const [index, inMs, thenMs] of changes) {
      if (inMs === null) deadlines.delete(items[index]);
      else deadlines.set(items[index], nowMs + inMs);
      if (inMs === null) waiting.delete(index);
      else waiting.set(index, nowMs + inMs);
      pass(thenMs);
    }
    pass(1000);
  };
  fc.assert(fc.property(steps, ringInOrder), { seed: 2 });
});

test('a map by stream and seq holds what a plain map holds, however far apart the seqs are', () => {
  const seqs = fc.oneof(
    fc.nat(40),
    fc.nat(8).map((turns) => turns * 2 ** 32 + 1),
  );
  const steps = fc.array(fc.tuple(fc.boolean(), fc.constantFrom('a', 'b', 'c'), seqs), { size: 'large' });
  const agree = (changes: [boolean, string, number][]) => {
    const [map, plain] = [new StreamMap<object>(), new Map<string, object>()];
    for (const [step, [isAdding, stream, seq]] of changes.entries()) {
      expect(map.get(stream, seq)).toBe(plain.get(stream + seq));
      if (isAdding) map.set(stream, seq, plain.set(stream + seq, { step }).get(stream + seq)!);
      else {
        map.delete(stream, seq);
        plain.delete(stream + seq);
      }
      expect(map.size).toBe(plain.size);
    }
    expect(new Set(map.values())).toEqual(new Set(plain.values()));
  };
  fc.assert(fc.property(steps, agree), { seed: 3 });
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
    expect(peer.toPeerTime(10_000, sentAtMs + delayMs)).toBeLessThan(10_000 + peerAheadMs);
  }
  expect(peer.toPeerTime(10_000, 2_400)).toBeGreaterThan(10_000 + peerAheadMs - 4);
  // Half an hour without a reading, in which a crystal that is 100 ppm slow has lost 180 ms.
  expect(peer.toPeerTime(10_000, 1_802_400)).toBeLessThan(10_000 + peerAheadMs - 180);
});

test('times are read and written as flags have them, and a bare number is refused', () => {
  expect(['500ms', '30s', ' 1.5 m', '2h'].map((text) => parseDuration(text, '--lease'))).toEqual([
    500, 30_000, 90_000, 7_200_000,
  ]);
  expect([0, 1_500, 90_000, 7_200_000].map(formatDuration)).toEqual(['0ms', '1500ms', '90s', '2h']);
  expect(() => parseDuration('30', '--lease')).toThrow(/--lease is "30".*like 500ms/);
});
