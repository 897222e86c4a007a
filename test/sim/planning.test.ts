import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseScenario } from '../../tools/sim/scenario/load.js';
import { runVirtual } from '../../tools/sim/virtual/run-virtual.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const scenario = (van: string, more = '') => `
duration: 40s
domains: [north, south]
areas:
  - { name: hall, domain: north, link: { profile: wifi, loss: 0 } }
  - { name: tunnel, neighbours: [hall, sea], dwell: 1s }
  - { name: sea, domain: south, link: { profile: satellite, loss: 0 } }
devices: [hub@north, { id: van@north, ${van} }]
workload: { style: oneway, from: van@north, to: hub@north, rate: 1/s }
${more}`;
const parse = (van: string, more = '') => parseScenario(scenario(van, more), 'plan.yaml');
const TOUR = 'in: hall, moves: [{ at: 10s, to: tunnel }, { at: 20s, to: sea }]';

test('a wanderer goes from neighbour to neighbour, and stays as long as it is told', () => {
  const { places } = parse('wander: { dwell: 2s to 3s, travel: 500ms }').devices[1];
  expect(new Set(places.map(({ area }) => area)).size).toBe(3);
  for (const [index, { area, fromMs, toMs }] of places.slice(1, -1).entries()) {
    expect(area === 'tunnel').not.toBe(places[index].area === 'tunnel');
    expect(fromMs - places[index].toMs).toBe(500);
    expect(Math.abs(toMs - fromMs - (area === 'tunnel' ? 1000 : 2500))).toBeLessThanOrEqual(
      area === 'tunnel' ? 0 : 500,
    );
  }
});

test("dead zones and an area's outage take the network from whoever is there", () => {
  expect(parse(TOUR, 'outages: { area: sea, at: 5s, for: 20s }').outages).toEqual([
    { kind: 'device', device: 'van@north', fromMs: 10_000, toMs: 25_000 },
  ]);
});

test('expectations measure the links and the dead zone that a device went through', async () => {
  const { ok, promises, expectations } = await runVirtual(
    parse(
      TOUR,
      `expect: [{ latency: 20ms, percentile: 25 }, { latency: 300ms, percentile: 50 }, { delivered: 100% }, { failed: 0 },
        { backlog: 13, to: hub@north }, { backlog: 9 }, { failed: 1, method: tpyo }, { failed: 1, to: van@north }]`,
    ),
  );
  expect(expectations.map(({ met }) => met)).toEqual([true, false, true, true, true, false, false, false]);
  expect(expectations[2]).toMatchObject({ description: 'calls: at least 100% delivered', measured: '100% (40 of 40)' });
  expect(expectations[6].measured).toBe('no call matches');
  expect([ok, promises.every(({ held }) => held)]).toEqual([false, true]);
});

test('a missed expectation fails the command', async () => {
  const file = join(scratchFolder(), 'plan.yaml');
  writeFileSync(file, scenario('in: sea', 'expect: { from: van@north, latency: 100ms }'));
  const { code, stdout } = await esperanto('sim', file);
  expect(stdout).toMatch(/MISSED {2}calls from van@north: max latency at most 100ms; measured: 3\d\d/);
  expect(code).toBe(1);
});

test.each([
  ['in: hal', '', 'which is not among the areas or domains. Did you mean "hall"?'],
  ['wander: { dwell: 3s to 2s }', '', 'with the shorter first'],
  ['wander: { dwell: 3s, among: [hall, sea] }', '', 'has no way on from'],
  ['in: hall', 'links: { access: 5g }', 'Give one of wifi, bluetooth, lte, satellite'],
  ['in: hall', 'outages: { area: north, at: 0, for: 1s }', 'which is not among the areas'],
  ['in: hall', 'expect: { latency: 1s, failed: 0 }', 'must set one bound'],
])('{ %s } with "%s" is a mistake', (van, more, message) => {
  expect(() => parse(van, more)).toThrow(message);
});
