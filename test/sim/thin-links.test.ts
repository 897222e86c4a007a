import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Checker } from '../../tools/sim/check/checker.js';
import { loadScenario, parseScenario } from '../../tools/sim/scenario/load.js';
import { runVirtual } from '../../tools/sim/virtual/run-virtual.js';
import { ROOT } from '../support/paths.js';

const TO_B = 'style: oneway, from: a@north, to: b@south, rate: 1/s';
const planOf = (rest: string) =>
  parseScenario(`{ duration: 20s, domains: [north, south], devices: [a@north, b@south], ${rest} }`, 'thin.yaml');

test("a ship's stop order passes its log, and a van back from a dead zone loses nothing but stale positions", async () => {
  const { ok, counts, traffic, latencyMs } = await runVirtual(
    await loadScenario(join(ROOT, 'examples/scenarios/thin-link.yaml')),
  );
  expect([ok, counts.undeliverable]).toEqual([true, 0]);
  expect(counts.replaced).toBeGreaterThan(55);
  // The log's 6 MB take over three minutes to cross, and were written in one.
  expect(latencyMs?.max).toBeGreaterThan(120_000);
  expect(traffic.find(({ device }) => device === 'bridge@ship')?.sent).toBeGreaterThan(6_000_000);
});

test('bounds on bytes and on the latency of a priority are missed when they are too tight', async () => {
  const { expectations } = await runVirtual(
    planOf(`links: { backbone: { bandwidth: 80kbit/s } },
      workload: [{ ${TO_B}, size: 20kB }, { ${TO_B}, priority: high }],
      expect: [{ priority: high, latency: 500ms }, { priority: normal, latency: 10s }, { priority: low, latency: 1s },
               { device: a@north, bytes: 700kB }, { bytes: 400kB }]`),
  );
  expect(expectations.map(({ met }) => met)).toEqual([true, false, false, true, false]);
  expect(expectations[4]).toMatchObject({
    description: 'devices: at most 400 kB each',
    measured: expect.stringMatching(/^[4-6]\d\d,\d{3} bytes at /),
  });
});

test.each([
  ['256kbit/s', 32_000],
  ['256 kbps', 32_000],
  ['1.5Mbit', 187_500],
  ['32kB/s', 32_000],
  ['1MiB', 1_048_576],
])('a bandwidth of %s is %i bytes a second', (text, bytes) => {
  expect(planOf(`links: { backbone: { bandwidth: ${text} } }, workload: { ${TO_B} }`).backbone.bytesPerSecond).toBe(
    bytes,
  );
});

test.each([
  [`links: { access: { bandwidth: 256kb } }, workload: { ${TO_B} }`, /like 256kbit\/s or 32kB\/s/],
  [`links: { access: { bandwidth: 256kb/s } }, workload: { ${TO_B} }`, /like 256kbit\/s or 32kB\/s/],
  [`links: { access: { bandwidth: 0 } }, workload: { ${TO_B} }`, /above 0/],
  [`workload: { ${TO_B}, priority: top }`, /urgent/],
  [`workload: { ${TO_B.replace('oneway', 'reqres')}, replace: x }`, /waits for an answer/],
  [`workload: { ${TO_B} }, expect: { from: a@north, bytes: 1MB }`, /name those with device/],
  [`workload: { ${TO_B} }, expect: { device: a@north, latency: 1s }`, /Give from or to/],
])('%s is refused with the remedy', (text, remedy) => {
  expect(() => planOf(text)).toThrow(remedy);
});

/** Each call is its flow, when it was sent and when it started, in seconds. The grace period is 10 s. */
function judge(workload: string, calls: [number, number, number?][]) {
  const checker = new Checker(planOf(`grace: 10s, workload: [${workload}]`));
  const made = [0, 0];
  const sent = calls.map(([flow, at, startedAt], order) => ({
    flow,
    n: made[flow]++,
    order,
    checksum: 0,
    at,
    startedAt,
  }));
  for (const { at, ...call } of sent) {
    checker.observe({ ...call, device: 'a@north', atMs: 1_000 * at, kind: 'sent' });
    checker.observe({ ...call, device: 'a@north', atMs: 1_000 * at, kind: 'ended', ending: { ok: true } });
  }
  for (const call of sent.filter(({ startedAt }) => startedAt).sort((a, b) => a.startedAt - b.startedAt))
    checker.observe({ ...call, device: 'b@south', atMs: 1_000 * call.startedAt, kind: 'started', from: 'a@north' });
  return checker.verdict(100_000, 0).counts;
}

test('a call may overtake one of another priority, and none of its own', () => {
  const calls = [
    [0, 1, 4],
    [1, 2, 3],
  ];
  expect(judge(`{ ${TO_B} }, { ${TO_B}, priority: high }`, calls).outOfOrder).toBe(0);
  expect(judge(`{ ${TO_B}, priority: high }, { ${TO_B}, priority: high }`, calls).outOfOrder).toBe(1);
});

test('a replaced write is no loss, but the newest is owed, and so is one that was due before the next', () => {
  const positions = `{ ${TO_B}, replace: position }`;
  expect(
    judge(positions, [
      [0, 1],
      [0, 2, 3],
    ]),
  ).toMatchObject({ replaced: 1, lost: 0 });
  expect(
    judge(positions, [
      [0, 1],
      [0, 2],
    ]),
  ).toMatchObject({ replaced: 1, lost: 1 });
  expect(
    judge(positions, [
      [0, 1],
      [0, 15, 16],
    ]),
  ).toMatchObject({ replaced: 0, lost: 1 });
  expect(
    judge(`${positions}, { ${TO_B}, replace: speed }`, [
      [0, 1],
      [1, 2, 3],
    ]),
  ).toMatchObject({ replaced: 0, lost: 1 });
});
