import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Topology } from '../../mediator/links/topology.js';
import { DOMAINS, plainMesh } from './draw-topology.js';
import { drawSchedule } from './draw.js';
import { plantedSources, PLANTS } from './plants.js';
import { play } from './play.js';
import { scheduleOf } from './saved.js';

const PATIENCE_MS = 300_000;
const saved = (name: string) => fileURLToPath(new URL(`schedules/${name}.json`, import.meta.url));

function run(script: string, ...args: string[]) {
  const path = fileURLToPath(new URL(script, import.meta.url));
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
  ['full-mailbox-takes-awaited', 'a mailbox full of successors still takes the tuple that they wait for'],
  ['replaced-event-sent-again', 'an event that went for a newer one does not come back behind its successors'],
  ['replaced-by-one-that-expired', 'nor does it once the newer one has expired'],
  ['wiped-host-flags-events', 'a wiped host flags events whose past it cannot wait for'],
  ['resent-event-at-named-subscription', 'a resent event does not run again at a named subscription'],
  [
    'late-after-restart',
    'a named subscription is told that an event is late, though its earlier process got the successor',
  ],
  ['resent-event-after-restore', 'so it is of one that a copy of a state file sends again'],
  ['cancel-lost-in-a-crash', 'a call that was cancelled just before a crash is not said to be consumed'],
  ['subscriber-comes-to-held-event', 'so it is of one that waited where the subscriber then moves'],
  ['marks-lost-with-a-connection', 'a new process whose first connection dies is sent its marks again'],
  ['late-at-a-cut-off-host', 'so it is by a host that never heard of its stay elsewhere'],
  ['dropped-on-a-failing-disk', 'an event that is dropped while the disk fails is counted, or comes again'],
  ['late-after-host-lost-power', 'so it is after its host has lost power too'],
  ['awaited-call-past-twice-the-limit', 'a call that a stored one waits for may take a mailbox past twice its limit'],
  ['adverts-after-restart', 'a restarted mediator is sent the adverts that its earlier process had passed on'],
  [
    'dead-process-does-not-supersede',
    'the connection of a dead process does not supersede its successor, which is away',
  ],
  [
    'turned-down-events-not-awaited',
    'a host does not wait for events that it turned down, and that went to another host meanwhile',
  ],
  ['wiped-founder-knows-no-home', "a wiped mediator that cannot ask a device's home marks what may have run"],
  ['same-reply-from-two-processes', 'a reply that the next process writes again is kept once'],
  [
    'purged-call-runs-in-cut-off-domain',
    'the letter of a purged call that ran behind a partition says that it may have',
  ],
  ['purged-call-back-from-a-backup', 'a purged call that a restored mediator sends does not start after its successor'],
  ['last-attempt-ends-offline', 'a call whose last attempt ends with no network is not blamed for the next death'],
  ['purge-slips-in-a-reboot', 'a mediator that lost the date learns from the others when a purge was'],
  ['purged-here-set-aside-there', 'of two letters, one that says the call has run outlasts that of its purge'],
  ['flood-shed-again-and-again', 'a flood that finds no room to wait still gets through'],
  ['event-behind-one-that-fills-memory', 'an event crosses a link behind one that fills the memory at its end'],
  ['stored-event-awaits-its-cause', 'a large event that was read back leaves room for what it waits for'],
  ['late-after-host-lost-the-date', 'a lasting subscription is told that an event of unknown age may be late'],
  ['last-handshake-of-dead-mediator', "a dead process's last handshake is not taken for a second mediator"],
  ['asleep-before-a-welcome', 'a device that sleeps in a handshake does not time its sleep'],
  ['dead-process-with-a-fast-clock', "a dead process does not outrank its successor by its mediator's wall clock"],
  ['replaced-event-left-behind', 'an event that is replaced during a move is not overtaken by the next'],
  ['refused-call-left-behind', 'a request that a stricter mediator refuses does not start behind its successors'],
])('the saved schedule %s: %s', async (name) => {
  expect((await play(scheduleOf(saved(name)))).breaches).toEqual([]);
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
    ...scheduleOf(saved('duplicate-calls')),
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

test.each([
  ['replaced event that comes again', 'replaced-event-sent-again'],
  ['deduplication of calls', 'duplicate-calls'],
  ['the past of an event', 'event-with-a-past'],
  ['handover gate', 'events-across-a-handover'],
  ['overtakes their deferral', 'deferred-and-wanted-at-once'],
  ['heard once it is queued', 'news-lost-in-a-break'],
  ['an evicted call', 'evicted-behind-a-refusal'],
  ['purged call that comes', 'purged-call-back-from-a-backup'],
  ['end of a last attempt', 'last-attempt-ends-offline'],
  ['fills a mailbox for all', 'second-sender-at-a-full-mailbox'],
  ['slowed down for good', 'floods-at-a-slow-mediator'],
  ['shed without a word', 'floods-without-room-to-wait'],
  ['from a link finds no room', 'floods-converge-without-room'],
  ['vouches for the events', 'events-of-a-link-wait-their-turn'],
  ['that a link has taken', 'event-behind-one-that-fills-memory'],
  ['counts as not yet stored', 'stored-event-awaits-its-cause'],
  ['program died in is not marked', 'program-dies-in-a-call'],
])('the sweep catches a planted bug: %s', { timeout: PATIENCE_MS }, async (words, name) => {
  expect(await run('planted-bugs.ts', words, '--replay', saved(name))).toContain('caught 1 of 1');
});

test.each(Object.keys(PLANTS))('the source still has a place for the bug: %s', (name) => {
  expect(() => plantedSources(name)).not.toThrow();
  expect(() => plantedSources(name, () => '')).toThrow('Update test/sweep/plants.js');
});
