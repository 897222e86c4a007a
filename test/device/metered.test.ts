// What a device pays for, counted in virtual time. The simulator's datagrams are the real ones, so the counts are exact.
import { describe, expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { eventsOf, Files, outcomeOf, recorder, Shop, upTo } from './site.js';

const [MINUTE_MS, HOUR_MS] = [60_000, 3_600_000];

/** A van 60 ms from its mediator, and a hub in another domain. */
async function depot(vanOptions = {}, { access = { delay: 30 }, northLimits = {}, work = undefined } = {}) {
  const world = createWorld({ seed: 5, access, limit: 48 * HOUR_MS });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', keepalive: '30m', limits: northLimits });
  const south = await world.mediator('south');
  const hub = await world.connect({ id: 'hub@south', keepalive: MINUTE_MS });
  const van = await world.connect({ id: 'van@north', keepalive: MINUTE_MS, ...vanOptions });
  const { ran, handlers } = recorder(work);
  await hub.serve(Shop, 'shop', handlers);
  await van.serve(Shop, 'shop', handlers);
  await world.advance(1_000);
  async function bytesFor(action: () => Promise<unknown>, device = van) {
    const before = device.traffic;
    await action();
    return device.traffic.sent + device.traffic.received - before.sent - before.received;
  }
  const [shop, vanShop] = [van.stub(Shop, 'hub@south/shop'), hub.stub(Shop, 'van@north/shop')];
  return { world, north, south, hub, van, shop, vanShop, ran, bytesFor };
}

describe('lone calls', () => {
  async function meanBytes({ world, bytesFor }, call: (n: number) => Promise<unknown>) {
    const lone = async (count: number) => {
      for (const n of upTo(count)) await call(100_000 + n).then(() => world.advance(5_000));
    };
    await world.run(lone(35));
    return (await bytesFor(() => world.run(lone(30)))) / 30;
  }

  test.each([
    ['a new connection', 0, {}],
    ['one that has carried 20,000 calls through loss', 20_000, {}],
    ['a path that jitters', 0, { jitter: 10 }],
  ])('cost 300 bytes with a reply and 220 without, on %s', async (_, earlier, path) => {
    const scene = await depot({}, { access: { delay: 30, ...path } });
    const { world, shop, vanShop } = scene;
    world.degrade('van@north', { delay: 30, loss: 0.05 });
    for (const _ of upTo(earlier / 500)) await world.run(Promise.all(upTo(500).map((n) => shop.ask({ n }))));
    world.heal();
    const bytes = {
      request: await meanBytes(scene, (n) => shop.ask({ n })),
      oneWay: await meanBytes(scene, (n) => shop.tell({ n })),
      served: await meanBytes(scene, (n) => vanShop.ask({ n })),
      told: await meanBytes(scene, (n) => vanShop.tell({ n })),
    };
    expect(Math.max(bytes.request, bytes.served)).toBeLessThanOrEqual(300);
    expect(Math.max(bytes.oneWay, bytes.told)).toBeLessThanOrEqual(220);
  });

  test('a lone event takes its subscriber one datagram each way', async () => {
    const scene = await depot();
    await scene.van.subscribe('true', () => {});
    // A third datagram would add about 45 bytes.
    expect(await meanBytes(scene, (n) => scene.hub.publish({ n }))).toBeLessThanOrEqual(220);
  });

  test('a receipt that is lost, and that nothing acknowledges, is asked for within a round trip', async () => {
    const scene = await depot();
    const { world, shop } = scene;
    await meanBytes(scene, (n) => shop.tell({ n }));
    const startMs = world.now;
    const told = shop.tell({ n: 1 }, { until: 'consumed' });
    // The acknowledgement of the call is through, and the receipt would come at 140 ms.
    await world.advance(100);
    world.block('north', 'van@north');
    await world.advance(50);
    world.heal();
    await told;
    expect(world.now - startMs).toBeGreaterThan(150);
    expect(world.now - startMs).toBeLessThan(140 + 2 * 60);
  });

  test('at 5% loss, 99 of 100 one-way calls resolve within two round trips more than without', async () => {
    const { world, shop } = await depot();
    world.degrade('van@north', { delay: 30, loss: 0.05 });
    const timesMs = [];
    for (const n of upTo(1_000)) {
      const startMs = world.now;
      await shop.tell({ n });
      timesMs.push(world.now - startMs);
      await world.advance(2_000);
    }
    expect(timesMs.sort((a, b) => a - b)[989]).toBeLessThan(140 + 2 * 60 + 20);
  });

  test('calls to more peers than there are aliases all reach the right one, through reordering', async () => {
    const { world, hub, van } = await depot();
    const got = [];
    const names = upTo(150).map((n) => `peer-${n}`);
    await world.run(
      Promise.all(names.map((name) => hub.serve(Shop, name, recorder(({ n }) => got.push(`${name} ${n}`)).handlers))),
    );
    world.degrade('van@north', { delay: 30, reorder: 0.2, loss: 0.05 });
    const calls = upTo(3).flatMap((n) => names.map((name) => ({ name, n })));
    await world.run(Promise.all(calls.map(({ name, n }) => van.stub(Shop, `hub@south/${name}`).ask({ n }))));
    expect(got.sort()).toEqual(calls.map(({ name, n }) => `${name} ${n}`).sort());
  });
});

describe('a long keepalive', () => {
  test.each([
    ['keeps its binding', false],
    ['forgets it between pings', true],
  ])('of 60 s costs under 6 MB a month, behind a NAT that %s', async (_, forgets) => {
    const { world, north, bytesFor } = await depot();
    await world.advance(3 * HOUR_MS);
    const idle = async () => {
      for (const _ of upTo(60)) await world.advance(MINUTE_MS).then(() => forgets && world.rebind('van@north'));
    };
    const bytes = await bytesFor(() => world.run(idle()));
    expect(31 * 24 * bytes).toBeLessThan(6e6);
    expect(north.counters().handshakes).toBe(1);
  });

  test('is not undone by a call that waits for an absent peer', async () => {
    const { world, van, bytesFor } = await depot();
    await van.stub(Shop, 'nobody@north/shop').tell({ n: 1 });
    await world.advance(HOUR_MS);
    expect(31 * 24 * (await bytesFor(() => world.advance(HOUR_MS)))).toBeLessThan(8e6);
  });

  test.each([MINUTE_MS, 30 * MINUTE_MS])(
    'of %i ms: a call to a device whose binding has lapsed arrives at its next ping, with no handshake',
    async (keepalive) => {
      const { world, north, van, vanShop, ran } = await depot({ keepalive });
      const statuses = eventsOf(van, 'status');
      await world.advance(10_000);
      world.rebind('van@north');
      const startMs = world.now;
      expect(await vanShop.ask({ n: 1 }, { timeout: HOUR_MS })).toBe(2);
      expect(world.now - startMs).toBeLessThan(keepalive - 10_000);
      expect([ran, statuses, north.counters().handshakes]).toEqual([[1], [], 1]);
    },
  );

  test('a call reaches a quiet device at once while its binding holds, also from a new port', async () => {
    const { world, vanShop } = await depot();
    world.rebind('van@north');
    await world.advance(90_000);
    const startMs = world.now;
    await vanShop.ask({ n: 1 });
    expect(world.now - startMs).toBeLessThan(250);
  });

  test.each([
    ['a reply', ({ van }) => van.stub(Shop, 'nobody@north/shop').ask({ n: 1 }, { timeout: HOUR_MS })],
    ['consumption', ({ van }) => van.stub(Shop, 'nobody@north/shop').tell({ n: 1 }, { until: 'consumed' })],
    ['a take', ({ van }) => van.space.take({ to: 'space:south', params: { job: 1 } }, { timeout: HOUR_MS })],
  ])('while %s is awaited, a dead path is noticed within 6 s', async (_, wait) => {
    const scene = await depot({ keepalive: 30 * MINUTE_MS });
    void outcomeOf(wait(scene));
    await scene.world.advance(100_000);
    scene.world.partition('van@north');
    await scene.world.advance(6_000);
    expect(scene.van.status.state).toBe('offline');
  });

  test('a device that has died counts as online for its keepalive and 6 s', async () => {
    const { world, north } = await depot();
    world.powerCut('van@north');
    await world.advance(MINUTE_MS);
    expect(north.counters().devices).toBe(1);
    await world.advance(6_000);
    expect(north.counters().devices).toBe(0);
  });

  test.each([999, 1_800_001, NaN, 'soon'])('of %s is refused with the range', async (keepalive) => {
    expect(await outcomeOf(depot({ keepalive }))).toMatchObject({
      code: 'invalid_argument',
      message: expect.stringMatching(/^keepalive is .* from (1000 to 1800000|1s to 30m)/),
    });
  });
});

describe('compression', () => {
  const log = (lines: number) =>
    Buffer.from(
      upTo(lines)
        .map((n) => `12:00:${n % 60} door ${n % 7} closed\n`)
        .join(''),
    );

  async function echoing(...options) {
    const scene = await depot(...options);
    await scene.hub.serve(Files, 'files', { resize: ({ data }) => data });
    const echo = async (data) => {
      const reply = await scene.van.stub(Files, 'hub@south/files').resize({ data, size: 0 });
      expect(Buffer.from(reply).equals(data)).toBe(true);
    };
    return { ...scene, echo };
  }

  test.each([100, 50_000])('a log of %i lines crosses in under half its size, both ways', async (lines) => {
    const { hub, echo, bytesFor } = await echoing();
    const data = log(lines);
    for (const device of [undefined, hub]) expect(await bytesFor(() => echo(data), device)).toBeLessThan(data.length);
  });

  test('a body that was sent before costs as much again, and a random one grows no larger', async () => {
    const { echo, bytesFor } = await echoing();
    const data = Buffer.from(seededRandom(1, 'photo').bytes(8_000));
    // The second time, the mediator still probes for a larger datagram.
    for (const _ of upTo(2)) await echo(data);
    const bytes = await bytesFor(() => echo(data));
    expect(bytes).toBeGreaterThan(2 * data.length);
    expect(bytes).toBeLessThan(2.2 * data.length);
  });

  test("a filter at a mediator reads a compressed event's attributes, and each subscriber gets it whole", async () => {
    const { world, van, hub, bytesFor } = await depot();
    const heard = [];
    for (const device of [hub, await world.connect({ id: 'desk@south' })])
      await device.subscribe('level > 2', ({ attributes }) => void heard.push(attributes));
    const text = log(400).toString();
    const publish = () => Promise.all([1, 3].map((level) => van.publish({ level, text })));
    expect(await bytesFor(() => world.run(publish()))).toBeLessThan(text.length);
    await world.advance(1_000);
    expect(heard).toEqual([0, 1].map(() => ({ level: 3, text })));
  });

  test("a body that is small only when compressed is refused by the mediator's limit, and the next call runs", async () => {
    const { world, van, shop } = await echoing({}, { northLimits: { tupleBytes: 10_000 } });
    // A device that has not been welcomed yet does not know the limit.
    const late = await world.connect({ id: 'late@north', wait: false });
    const call = late.stub(Files, 'hub@south/files').resize({ data: new Uint8Array(5_000_000), size: 0 });
    expect(await world.run(outcomeOf(call))).toMatchObject({
      code: 'resource_exhausted',
      message: expect.stringMatching(/has 50000\d\d bytes, but the mediator of north takes 10000/),
    });
    expect([await late.stub(Shop, 'hub@south/shop').ask({ n: 2 }), await shop.ask({ n: 1 })]).toEqual([4, 2]);
    expect(van.status.state).toBe('connected');
  });

  test('a device with a lower limit than the sender is sent the body as it is', async () => {
    const { van, hub } = await depot({ limits: { tupleBytes: 1_000 } });
    await van.serve(Files, 'files', { resize: ({ data }) => data.subarray(0, 3) });
    const reply = await hub.stub(Files, 'van@north/files').resize({ data: new Uint8Array(20_000), size: 0 });
    expect([reply.length, van.traffic.received > 20_000]).toEqual([3, true]);
  });
});

describe('a device that cannot connect', () => {
  const silent = (count: number) => upTo(count).map((n) => `127.9.9.${n + 1}:7400`);

  test.each([
    [3_000, 1, 333_000],
    [3_000, 12, 333_000],
    [10_000, 3, 100_000],
    [MINUTE_MS, 1, 20_000],
    [30 * MINUTE_MS, 3, 20_000],
  ])('with a keepalive of %i ms and %i addresses spends %i bytes an hour', async (keepalive, count, most) => {
    const { world, bytesFor } = await depot();
    const lost = await world.connect({ id: 'lost@north', mediators: silent(count), keepalive, wait: false });
    const first = await bytesFor(() => world.advance(30_000), lost);
    await world.advance(MINUTE_MS);
    const bytes = await bytesFor(() => world.advance(4 * HOUR_MS), lost);
    expect(first / count).toBeLessThan(20_000);
    // Half an hour's worth may be spent ahead.
    expect(bytes / 4.5).toBeLessThan(1.02 * most);
  });

  test('keeps to that when a mediator answers, and turns it away', async () => {
    const { world, north, bytesFor } = await depot({}, { northLimits: { devices: 1 } });
    const extra = await world.connect({ id: 'x@north', mediators: [north.address], keepalive: MINUTE_MS, wait: false });
    await world.advance(MINUTE_MS);
    const bytes = await bytesFor(() => world.advance(10 * HOUR_MS), extra);
    expect([extra.status.state, bytes / 10.5 < 1.02 * 20_000]).toEqual(['connecting', true]);
  });

  test.each([
    [3_000, 6_000],
    [MINUTE_MS, 61_000],
  ])('with a keepalive of %i ms is back within %i ms of the end of an hour in a dead zone', async (keepalive, ms) => {
    const { world, van } = await depot({ keepalive });
    world.partition('van@north');
    await world.advance(HOUR_MS);
    world.heal();
    await world.advance(ms);
    expect(van.status.state).toBe('connected');
  });
});
