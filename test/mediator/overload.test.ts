import { expect, onTestFinished, test } from 'vitest';
import { ArrivalQueue, Flow } from '../../mediator/sessions/arrival-queue.js';
import { Pacer } from '../../mediator/sessions/pacing.js';
import { createWorld } from '../../tools/sim/index.js';
import { eventsOf, outcomeOf, recorder, Shop, upTo } from '../device/site.js';

/** A mediator that takes 1,000 tuples a second, and so 500 requests with their replies. That of south has no limit. */
async function slowSite(limits = {}, hogsAt = 'north') {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits: { tuplesPerSecond: 1_000, ...limits } });
  if (hogsAt === 'south') await world.mediator('south');
  const ids = ['hub@north', 'quiet@north', ...upTo(4).map((n) => `hog${n}@${hogsAt}`)];
  const [hub, quiet, ...hogs] = await Promise.all(ids.map((id) => world.connect({ id })));
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await quiet.serve(Shop, 'shop', recorder().handlers);
  const shopOf = (device) => device.stub(Shop, 'hub@north/shop');
  async function quietCallMs() {
    const beganAt = world.now;
    await quiet.stub(Shop, 'quiet@north/shop').ask({ n: 1 });
    return world.now - beganAt;
  }
  return { world, north, hub, quiet, hogs, ran, shopOf, quietCallMs };
}

const DOMAINS = ['north', 'south'];

test.each(DOMAINS)(
  'offered ten times its peak from %s, north still completes that, and the rest is refused at once',
  async (hogsAt) => {
    const { world, north, hogs, shopOf } = await slowSite({}, hogsAt);
    const statuses = hogs.map((hog) => eventsOf(hog, 'status'));
    const [outcomes, waiting] = [[], []];
    const offerFor = async (ms) => {
      for (const _ of upTo(ms / 20)) {
        for (const shop of hogs.map(shopOf))
          for (const n of upTo(25)) {
            const madeAt = world.now;
            const end = (outcome) => outcomes.push({ outcome, tookMs: world.now - madeAt });
            shop.ask({ n }, { timeout: 2_000 }).then(() => end('done'), end);
          }
        await world.advance(20);
        waiting.push(north.counters().arrivalsWaiting);
      }
    };
    await offerFor(6_000);
    outcomes.length = waiting.length = 0;
    await offerFor(2_000);

    const failures = outcomes.filter(({ outcome }) => outcome !== 'done');
    expect(outcomes.length - failures.length).toBeGreaterThan(0.9 * 2 * 500);
    expect(new Set(failures.map(({ outcome, tookMs }) => `${outcome.code} ${outcome.mayHaveRun} ${tookMs}`))).toEqual(
      new Set(['resource_exhausted false 0']),
    );
    expect(failures[0].outcome.message).toMatch(
      /^A mediator or link is overloaded: .* Retry later, or give it four times that\.$/,
    );
    expect(Math.max(...waiting)).toBeLessThan(200);
    expect(north.counters().sendersPaced).toBe(4);
    expect(statuses.flat()).toEqual([]);

    // When the load ends, so does the trouble.
    await world.advance(4_000);
    expect(north.counters()).toMatchObject({ sendersPaced: 0, arrivalsWaiting: 0 });
    const burst = Promise.all(upTo(200).map((n) => shopOf(hogs[0]).ask({ n }, { timeout: 1_000 })));
    await world.advance(1_000);
    expect(await burst).toHaveLength(200);
  },
);

test('an overloaded mediator that keeps stalling is not sent calls that have no time left', async () => {
  const { world, hogs, shopOf } = await slowSite();
  const outcomes = [];
  for (const step of upTo(600)) {
    // It runs for a quarter of each 1.2 s.
    if (step % 60 === 15) world.suspend('north');
    if (step % 60 === 0 && step > 0) world.resume('north');
    const end = (outcome) => step >= 300 && outcomes.push(outcome);
    for (const shop of hogs.map(shopOf))
      for (const n of upTo(12))
        shop.ask({ n }, { timeout: 2_500 }).then(
          () => end('done'),
          ({ code }) => end(code),
        );
    await world.advance(20);
  }
  world.resume('north');
  await world.advance(3_000);
  expect(new Set(outcomes)).toEqual(new Set(['done', 'resource_exhausted']));
  expect(outcomes.filter((outcome) => outcome === 'done').length).toBeGreaterThan(0.8 * 1.5 * 500);
});

// What south stores meanwhile makes room for a few more.
test.each([
  ['north', 400],
  ['south', 600],
])(
  'one-way calls from %s with time to spare are paused, and all run once and in order',
  async (hogsAt, mostWaiting) => {
    const { world, north, hogs, ran, shopOf } = await slowSite({}, hogsAt);
    const sent = Promise.all(upTo(12_000).map((n) => shopOf(hogs[0]).tell({ n })));
    await world.advance(6_000);
    expect(north.counters().arrivalsWaiting).toBeLessThan(mostWaiting);
    await world.advance(7_000);
    await sent;
    expect(ran).toEqual(upTo(12_000));
    expect(north.counters().delivered).toBe(12_000);
  },
);

test.each([
  ['calls', ({ hogs, shopOf }, n) => shopOf(hogs[0]).tell({ n })],
  ['urgent calls', ({ hogs, shopOf }, n) => shopOf(hogs[0]).tell({ n }, { priority: 'urgent' })],
  ['events', ({ hogs }, n) => hogs[0].publish({ n })],
  ['subscriptions', ({ hogs }, n) => hogs[0].subscribe(`n == ${n}`, () => {})],
])('a quiet device does not wait behind a flood of %s', async (_, send) => {
  const site = await slowSite();
  const aloneMs = await site.quietCallMs();
  for (const n of upTo(3_000)) outcomeOf(send(site, n));
  await site.world.advance(500);
  expect(site.north.counters().arrivalsWaiting).toBeGreaterThan(1_000);
  expect(await site.quietCallMs()).toBeLessThan(aloneMs + 10);
});

test.each([
  ['calls', ({ hogs, shopOf }, n) => shopOf(hogs[0]).tell({ n })],
  ['events', ({ hogs }, n) => hogs[0].publish({ n })],
])('a quiet device does not wait behind a flood of %s from another domain', async (_, send) => {
  const site = await slowSite({}, 'south');
  await site.hub.subscribe('n >= 0', () => {});
  const aloneMs = await site.quietCallMs();
  for (const n of upTo(3_000)) outcomeOf(send(site, n));
  await site.world.advance(500);
  expect(site.north.counters().arrivalsWaiting).toBeGreaterThan(1_000);
  expect(await site.quietCallMs()).toBeLessThan(aloneMs + 10);
});

/** A robot in south that north has slowed down, and that keeps a backlog of calls for the hub. */
async function slowedFromAfar() {
  const site = await slowSite({ tuplesPerSecond: 10 }, 'south');
  const [robot] = site.hogs;
  const isRefused = async (to = 'hub@north/shop') => {
    const asked = upTo(50).map((n) => outcomeOf(robot.stub(Shop, to).ask({ n }, { timeout: 200 })));
    await site.world.advance(300);
    return (await Promise.all(asked)).some((outcome) => outcome?.code === 'resource_exhausted');
  };
  for (const n of upTo(1_000)) outcomeOf(site.shopOf(robot).tell({ n }));
  await site.world.advance(1_000);
  expect(await isRefused()).toBe(true);
  return { ...site, robot, isRefused };
}

test('a device that another domain slows down calls the peers in its own at full speed', async () => {
  const { hogs, isRefused } = await slowedFromAfar();
  const { ran, handlers } = recorder();
  await hogs[1].serve(Shop, 'shop', handlers);
  expect(await isRefused('hog1@south/shop')).toBe(false);
  expect(ran).toEqual(upTo(50));
});

test('once the overloaded domain is cut off, calls for it wait in the store and are no longer refused', async () => {
  const { world, isRefused } = await slowedFromAfar();
  world.partition('north', 'south');
  await world.advance(20_000);
  expect(await isRefused()).toBe(false);
});

test('a device that connects anew is slowed down again by the other domain', async () => {
  const { world, isRefused } = await slowedFromAfar();
  await world.advance(8_000);
  world.partition('hog0@south');
  await world.advance(20_000);
  world.heal();
  await world.advance(4_000);
  expect(await isRefused()).toBe(true);
});

test('copies of events from another domain stay in order when too many wait', async () => {
  const { world, north, hub, quiet, hogs } = await slowSite({ tuplesPerSecond: 5_000 }, 'south');
  const others = await Promise.all(upTo(4).map((n) => world.connect({ id: `screen${n}@north` })));
  const heard = [hub, quiet, ...others].map(() => []);
  for (const [index, device] of [hub, quiet, ...others].entries())
    await device.subscribe('n >= 0', ({ attributes }) => void heard[index].push(attributes.n));
  for (const n of upTo(4_000)) outcomeOf(hogs[0].publish({ n }));
  const waiting = [];
  for (const _ of upTo(100)) {
    await world.advance(50);
    waiting.push(north.counters().arrivalsWaiting);
  }
  expect(Math.max(...waiting)).toBeGreaterThan(16_000);
  expect(Math.max(...waiting)).toBeLessThan(16_400);
  expect(new Set(heard.map(String))).toEqual(new Set([upTo(4_000).join()]));
});

/** A queue whose time passes only when the test says so. */
function queueOnManualClock() {
  const turns = [];
  const clock = { nowMs: 0, now: () => clock.nowMs, soon: (turn) => turns.push(turn) };
  const queue = new ArrivalQueue({ clock, limits: { tuplesPerSecond: Infinity, memoryBytes: Infinity } });
  function flowOf(kind, costsMs) {
    const flow = new Flow(queue, { take: (costMs) => (clock.nowMs += costMs) }, 2, kind);
    for (const costMs of costsMs) flow.add(costMs, 10, clock.nowMs);
    return flow;
  }
  function endTurnAfter(turnMs) {
    clock.nowMs += turnMs;
    if (turns.length === 0) queue.admitsAtOnce(clock.nowMs - turnMs);
    turns.shift()();
  }
  return { flowOf, endTurnAfter };
}

test.each([
  [100, 1],
  [200, 40],
  [5_000, 50],
])('after a turn of %i ms on other things, %i tuples of 1 ms are taken: more only if overdue', (turnMs, taken) => {
  const { flowOf, endTurnAfter } = queueOnManualClock();
  const calls = flowOf('work', Array(100).fill(1));
  endTurnAfter(turnMs);
  expect(calls.takenCount).toBe(taken);
});

test('calls do not sit out many turns because the process paused while it took one', () => {
  const { flowOf, endTurnAfter } = queueOnManualClock();
  const calls = flowOf('work', [0.25, 40, ...Array(100).fill(0.25)]);
  flowOf('begun', Array(1_000).fill(0.25));
  for (const _ of upTo(20)) endTurnAfter(0);
  expect(calls.takenCount).toBeGreaterThan(2);
});

test('a sender that has nothing to send for a while is not taken for slower than it was', () => {
  const timers = new Set();
  let nowMs = 0;
  const after = (_, ring) => (timers.add(ring), { cancel: () => timers.delete(ring) });
  const context = { clock: { now: () => nowMs, after }, log: { warn: () => {} } };
  const pacer = new Pacer(context, { name: 'this mediator', motion: 'steady', rampMs: () => 0 });
  const [backlog, told] = [{ size: 100, firstSinceMs: 0, takenCount: 0 }, []];
  pacer.watch(backlog, { name: 'van@north', rttMs: () => 500, tell: ({ tupleMs }) => told.push(tupleMs) });
  const carry = (tuples) => {
    [nowMs, backlog.takenCount] = [nowMs + 100, backlog.takenCount + tuples];
    for (const ring of [...timers]) if (timers.delete(ring)) ring();
  };
  for (const _ of upTo(10)) carry(10);
  const [busyMs] = told.splice(0).slice(-1);
  Object.assign(backlog, { size: 0, firstSinceMs: Infinity });
  for (const _ of upTo(10)) carry(0);
  expect(told.length).toBeGreaterThan(0);
  expect(Math.max(...told)).toBeLessThan(1.1 * busyMs);
});

test('one burst is enough to slow its sender down, however few follow', async () => {
  const { world, north, hogs, shopOf } = await slowSite({ tuplesPerSecond: 10 });
  for (const n of upTo(1_000)) outcomeOf(shopOf(hogs[0]).tell({ n }));
  await world.advance(500);
  expect(north.counters().sendersPaced).toBe(1);
  expect(await outcomeOf(shopOf(hogs[0]).ask({ n: 1 }))).toMatchObject({ code: 'resource_exhausted' });
});

test('tuples of which no two have room to wait get through all the same', async () => {
  const { world, hub, hogs } = await slowSite({ tuplesPerSecond: 20, memoryBytes: 50_000 });
  const heard = [];
  await hub.subscribe('n >= 0', ({ attributes }) => void heard.push(attributes.n));
  for (const n of upTo(40)) outcomeOf(hogs[0].publish({ n, text: `${n} `.repeat(15_000) }));
  await world.advance(10_000);
  expect(heard).toEqual(upTo(40));
});

test("a device's urgent call passes its own backlog at the mediator", async () => {
  const { world, hogs, ran, shopOf } = await slowSite();
  for (const n of upTo(3_000)) outcomeOf(shopOf(hogs[0]).tell({ n }));
  await world.advance(500);
  await shopOf(hogs[0]).ask({ n: -1 }, { priority: 'urgent' });
  expect(ran.indexOf(-1)).toBeLessThan(600);
});

test('an event does not overtake the subscriptions that its publisher has just made', async () => {
  const { world, hogs } = await slowSite();
  const heard = [];
  for (const n of upTo(300)) outcomeOf(hogs[0].subscribe(`n == ${n}`, () => void heard.push(n)));
  await hogs[0].publish({ n: 299 });
  await world.advance(1_000);
  expect(heard).toEqual([299]);
});

test('a call whose time ran out while it waited goes no further', async () => {
  const { world, north, hogs, ran, shopOf } = await slowSite();
  const outcomes = Promise.all(upTo(2_000).map((n) => outcomeOf(shopOf(hogs[0]).ask({ n }, { timeout: 200 }))));
  await world.advance(4_000);
  await outcomes;
  const { delivered, expired, stored } = north.counters();
  expect(ran.length).toBeLessThan(300);
  expect(delivered).toBeLessThan(2 * ran.length + 20);
  expect({ stored, isCounted: expired >= 2_000 - ran.length }).toEqual({ stored: 0, isCounted: true });
});

test.each(DOMAINS)(
  'what has no room to wait is sent again from %s, and nothing is lost or out of order',
  async (hogsAt) => {
    const { world, north, hub, hogs, ran, shopOf } = await slowSite({ memoryBytes: 100_000 }, hogsAt);
    const heard = [];
    await hub.subscribe('n >= 0', ({ attributes }) => void heard.push(attributes.n));
    const sent = Promise.all(upTo(1_000).flatMap((n) => [shopOf(hogs[0]).tell({ n }), hogs[1].publish({ n })]));
    const waiting = [];
    for (const _ of upTo(200)) {
      await world.advance(50);
      waiting.push(north.counters().arrivalsWaiting);
    }
    expect([ran.join(), heard.join()]).toEqual([upTo(1_000).join(), upTo(1_000).join()]);
    await sent;
    expect(north.counters().shed).toBeGreaterThan(0);
    expect(Math.max(...waiting)).toBeLessThan(500);
  },
);

test('a device that closes has what it sent taken first', async () => {
  const { world, hogs, ran, shopOf } = await slowSite();
  for (const n of upTo(500)) outcomeOf(shopOf(hogs[0]).tell({ n }));
  await world.advance(50);
  await hogs[0].close({ timeout: 0 });
  await world.advance(1_000);
  expect(ran).toEqual(upTo(500));
});

test('when thousands of requests are late at once, few are stored before they have been late for seconds', async () => {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  const north = await world.mediator('north');
  const [hub, robot] = await Promise.all(['hub', 'robot'].map((name) => world.connect({ id: `${name}@north` })));
  await hub.serve(Shop, 'shop', recorder().handlers);
  world.suspend('hub@north');
  for (const n of upTo(4_000)) outcomeOf(robot.stub(Shop, 'hub@north/shop').ask({ n }));
  await world.advance(3_000);
  expect(north.counters().stored).toBeLessThan(1_100);
  await world.advance(3_000);
  expect(north.counters().stored).toBe(4_000);
});
