import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { defineInterface, wire } from '../../device/index.js';
import { Flights } from '../../mediator/links/flights.js';
import { Congestion } from '../../shared/transport/recovery.js';
import { upTo } from '../device/site.js';

const scan = { data: wire.octets };
const Scans = defineInterface('shop.Scans', {
  check: { kind: 'reqres', in: scan },
  file: { kind: 'oneway', in: scan },
});

/** Vans in the south, and a hub beyond a link of this quality. */
async function linked(network, { vans: count = 4, by = [], limits = {} } = {}) {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  for (const relay of by) await world.mediator(relay);
  await world.mediator({ domain: 'north', limits });
  const south = await world.mediator('south');
  if (by.length > 0) world.partition('north', 'south');
  const hub = await world.connect({ id: 'hub@north' });
  for (const peer of ['scans', 'archive']) await hub.serve(Scans, peer, { check: () => {}, file: () => {} });
  const vans = await Promise.all(upTo(count).map((n) => world.connect({ id: `van${n}@south` })));
  world.degrade(by[0] ?? 'north', 'south', network);
  await world.advance(20_000);

  let state = 1;
  // It does not compress, so a call takes about 250 bytes of the link.
  const noise = (length = 200) => ({
    data: Uint8Array.from({ length }, () => (state = (state * 48_271) % 2_147_483_647)),
  });
  const stubs = vans.map((van) => van.stub(Scans, 'hub@north/scans'));
  const outcomes = [];
  const check = (n, options) =>
    stubs[n % count].check(noise(), options).then(
      () => outcomes.push('done'),
      ({ code, mayHaveRun }) => outcomes.push(`${code} ${mayHaveRun}`),
    );
  /** Resolves to the outcomes of that time. */
  async function offer({ perSecond, seconds, timeout }) {
    const [before, perStep] = [outcomes.length, perSecond / 20];
    for (const step of upTo(20 * seconds)) {
      for (const n of upTo(perStep)) void check(step * perStep + n, { timeout });
      await world.advance(50);
    }
    return outcomes.slice(before);
  }
  const keepInFlight = (calls, untilMs) =>
    Promise.all(
      upTo(calls).map(async (n) => {
        while (world.now < untilMs && (outcomes.at(-1) ?? 'done') === 'done') await check(n);
      }),
    );
  return { world, south, vans, noise, outcomes, offer, keepInFlight };
}

const THIN = { delay: 30, bandwidth: 25_000 };

test.each([
  ['4 vans', {}],
  ['40 vans', { vans: 40 }],
  ['4 vans, by way of a relay', { by: ['middle'] }],
])(
  'a link that carries 100 calls a second and is offered 1,000 by %s still completes its share',
  async (_, options) => {
    const { world, south, offer } = await linked(THIN, options);
    await offer({ perSecond: 1_000, seconds: 8, timeout: 8_000 });
    const outcomes = await offer({ perSecond: 1_000, seconds: 5, timeout: 8_000 });
    expect(new Set(outcomes)).toEqual(new Set(['done', 'resource_exhausted false']));
    expect(outcomes.filter((outcome) => outcome === 'done').length).toBeGreaterThan(0.8 * 5 * 100);
    expect(south.counters().sendersPaced).toBe(options.vans ?? 4);

    await world.advance(8_000);
    expect(south.counters().sendersPaced).toBe(0);
  },
);

test.each([
  ['a thin link', THIN],
  ['a satellite', { delay: 300, bandwidth: 250_000 }],
  ['a lossy link', { delay: 30, bandwidth: 100_000, loss: 0.02 }],
])('a van that keeps 256 calls in flight over %s is never refused', async (_, network) => {
  const { world, outcomes, keepInFlight } = await linked(network, { vans: 1 });
  const calling = keepInFlight(256, world.now + 10_000);
  await world.advance(20_000);
  await calling;
  expect(new Set(outcomes)).toEqual(new Set(['done']));
});

test.each([2_000, 15_000])('calls wait out %i ms in which their link is silent, and none is refused', async (ms) => {
  const { world, outcomes, offer } = await linked({ delay: 10, bandwidth: 100_000 }, { vans: 1 });
  await offer({ perSecond: 100, seconds: 1 });
  world.partition('north', 'south');
  await offer({ perSecond: 100, seconds: ms / 1_000 });
  world.heal('north', 'south');
  await offer({ perSecond: 100, seconds: 10 });
  await world.advance(5_000);
  expect(outcomes).toEqual(Array(1_100 + ms / 10).fill('done'));
});

test.each([8, 20])('none is refused while a thin link catches up after a cut of %i s', async (seconds) => {
  const { world, outcomes, offer } = await linked({ delay: 10, bandwidth: 10_000 }, { vans: 1 });
  world.partition('north', 'south');
  await offer({ perSecond: 20, seconds, timeout: 1_250 * seconds });
  world.heal('north', 'south');
  await offer({ perSecond: 20, seconds: 30, timeout: 1_250 * seconds });
  expect(outcomes).not.toContain('resource_exhausted false');
  expect(outcomes.slice(-100)).toEqual(Array(100).fill('done'));
});

test('a few calls over a link that loses a fifth of its packets are late, but never refused', async () => {
  const { world, outcomes, offer } = await linked({ delay: 50, loss: 0.2 }, { vans: 1 });
  await offer({ perSecond: 20, seconds: 50 });
  await world.advance(30_000);
  expect(outcomes).toEqual(Array(1_000).fill('done'));
});

test('a mediator that is behind and keeps stalling, as in a throttled container, still completes its peak', async () => {
  const { world, offer } = await linked({ delay: 1 }, { limits: { tuplesPerSecond: 2_000 } });
  const stalling = (async () => {
    for (const _ of upTo(80)) {
      world.suspend('north');
      await world.advance(149);
      world.resume('north');
      await world.advance(1);
    }
  })();
  await offer({ perSecond: 1_000, seconds: 8, timeout: 5_000 });
  const outcomes = await offer({ perSecond: 1_000, seconds: 4, timeout: 5_000 });
  await stalling;
  expect(new Set(outcomes)).toEqual(new Set(['done', 'resource_exhausted false']));
  // Each of its 27 moments is worth 21 ms of its rate, and a call is two tuples.
  expect(outcomes.filter((outcome) => outcome === 'done').length).toBeGreaterThan(0.8 * 27 * 21);
});

test('slow answers narrow a link to almost nothing, unless a mediator is known to be their cause', () => {
  function narrowestBytes(hostBusyUntilMs) {
    const flights = Object.assign(new Flights(new Congestion(1, 1 << 22), 1 << 16), { hostBusyUntilMs });
    const windows = [];
    let nowMs = 0;
    for (const round of upTo(200)) {
      while (flights.congestion.sendAtMs(nowMs, flights.nextBytes) < Infinity)
        flights.handleSent(flights.nextBytes, nowMs);
      nowMs += round % 4 === 0 ? 1 : 400 / (round % 4);
      flights.acknowledge(flights.sentBytes, nowMs);
      windows.push(flights.congestion.windowBytes);
    }
    return Math.min(...windows.slice(100));
  }
  expect(narrowestBytes(-Infinity)).toBeLessThan(3_000);
  expect(narrowestBytes(Infinity)).toBeGreaterThan(6_000);
});

/** The longest queue in ms, from 10 s on, of a full link whose mediator is behind. `wideMs` pass before it carries 256 kbit/s. */
function longestQueueMs({ wideMs }) {
  const flights = Object.assign(new Flights(new Congestion(1, 1 << 22), 1 << 16), { hostBusyUntilMs: Infinity });
  const [answers, queuesMs] = [[], []];
  let freeAtMs = 0;
  for (const nowMs of upTo(20_000)) {
    while (answers[0]?.atMs <= nowMs) flights.acknowledge(answers.shift().totalBytes, nowMs);
    while (flights.congestion.sendAtMs(nowMs, flights.nextBytes) <= nowMs) {
      const [bytes, bytesPerMs] = [flights.nextBytes, nowMs < wideMs ? 1_000 : 32];
      flights.handleSent(bytes, nowMs);
      freeAtMs = Math.max(freeAtMs, nowMs) + bytes / bytesPerMs;
      // One segment may hold several flights.
      const segmentMs = 1_440 / bytesPerMs;
      answers.push({ atMs: segmentMs * Math.ceil(freeAtMs / segmentMs), totalBytes: flights.sentBytes });
    }
    queuesMs.push(freeAtMs - nowMs);
  }
  return Math.max(...queuesMs.slice(10_000));
}

test('while a mediator is behind, a thin link keeps its queue short, and one that was wide is not taken for thin', () => {
  expect(longestQueueMs({ wideMs: 0 })).toBeLessThan(120);
  expect(longestQueueMs({ wideMs: 1_000 })).toBeGreaterThan(300);
});

test('one-way calls that fill a link are stored at full speed, and get no request refused', async () => {
  const { world, south, vans, noise, outcomes, offer } = await linked(THIN, { vans: 2 });
  const filed = Promise.all(upTo(400).map(() => vans[1].stub(Scans, 'hub@north/archive').file(noise(2_000))));
  await offer({ perSecond: 20, seconds: 3 });
  expect(south.counters().stored).toBeGreaterThanOrEqual(400);
  await offer({ perSecond: 20, seconds: 10 });
  await world.advance(40_000);
  await filed;
  expect(outcomes).toEqual(Array(260).fill('done'));
});
