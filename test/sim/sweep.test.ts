import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Topology } from '../../src/mediator/federation/topology.js';
import { DOMAINS, plainMesh } from '../../sweep/draw-topology.js';
import { drawSchedule } from '../../sweep/draw.js';
import { plantIn, PLANTS, urlOf } from '../../sweep/plants.js';
import { play } from '../../sweep/play.js';

const PATIENCE_MS = 300_000;

function run(script: string, ...args: string[]) {
  const path = fileURLToPath(new URL(`../../sweep/${script}`, import.meta.url));
  return new Promise<string>((resolve) =>
    execFile(process.execPath, ['--import', 'tsx', path, ...args, '--workers', '1'], (_, out, errors) =>
      resolve(out + errors),
    ),
  );
}

test('40 random fault schedules keep every promise', { timeout: PATIENCE_MS }, async () => {
  expect(await run('main.ts', '--schedules', '40')).toMatch(/^40 of 40 schedules kept every promise/);
});

test.each([
  [9650, 'a mailbox full of successors still takes the tuple that they wait for'],
  [2134, 'a wiped host flags events whose past it cannot wait for'],
  [722, 'a resent event does not run again at a named subscription'],
  [2567, 'a named subscription is told that an event is late, though its earlier process got the successor'],
  [2893, 'so it is after its host has lost power too'],
  [4879, 'a call that a stored one waits for may take a mailbox past twice its limit'],
  [6181, 'a restarted mediator is sent the adverts that its earlier process had passed on'],
  [6239, 'the connection of a dead process does not supersede its successor, which is away'],
  [8950, 'a host does not wait for events that it turned down, and that went to another host meanwhile'],
  [2005, "a dead process's last handshake is not taken for a second mediator"],
])('schedule %i: %s', async (seed) => {
  expect((await play(drawSchedule(seed))).breaches).toEqual([]);
});

test('a seed replays its schedule exactly', async () => {
  const story = (await play(drawSchedule(3))).story.join('\n');
  expect(story).toMatch(/FAULT[^]*STARTS/);
  expect(await run('main.ts', '--seed', '3')).toContain(`${story}\n\nEvery promise held.`);
});

test('the sweep demands a way round a broken link before the link heals', async () => {
  const domains = DOMAINS.slice(0, 3);
  const [from, to] = ['ant@north', 'bee@south'];
  const device = (id, domain) => ({
    id,
    domains: [domain],
    hasState: false,
    concurrency: 256,
    limits: {},
    subscriptions: [],
  });
  const schedule = {
    ...drawSchedule(2),
    domains,
    topology: plainMesh(domains),
    devices: [device(from, 'north'), device(to, 'south')],
    haven: ['north', 'south', from, to],
    faults: [{ kind: 'partition', host: 'north', other: 'south', atMs: 0, forMs: 20_000 }],
    calls: [{ n: 1, atMs: 100, from, to, style: 'reqres', leaseMs: 60_000 }],
    calmAtMs: 20_001,
  };
  expect((await play(schedule)).breaches).toEqual([]);
  const routeTo = vi.spyOn(Topology.prototype, 'routeTo').mockReturnValue(undefined);
  onTestFinished(() => routeTo.mockRestore());
  expect((await play(schedule)).breaches).toMatchObject([{ rule: 'stalled on a path' }]);
});

// Each search starts at a schedule that is known to catch its bug. It goes on if a change has made that one harmless.
test.each([
  ['deduplication of calls', 2],
  ['the past of an event', 17],
  ['handover gate', 27],
])('the sweep catches a planted bug: %s', { timeout: PATIENCE_MS }, async (words, seed) => {
  expect(await run('teeth.ts', words, '--from', `${seed}`, '--schedules', '200')).toContain('caught 1 of 1');
});

test.each(Object.keys(PLANTS))('the source still has a place for the bug: %s', (name) => {
  expect(() => plantIn(readFileSync(urlOf(name), 'utf8'), name)).not.toThrow();
  expect(() => plantIn('', name)).toThrow('Update sweep/plants.js');
});
