import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';

const Log = defineInterface('fleet.Log', { add: { kind: 'oneway', in: { data: wire.octets } } });
const BOUNDS = { latency: 100, loss: 0.05, bandwidth: 20_000 };
const HOPS = [
  ['van@depot', 'depot'],
  ['depot', 'port'],
  ['port', 'city'],
  ['city', 'office@city'],
];

/** A van, and an office two links away. */
async function fleet({ seed = 1, keepalive = undefined } = {}) {
  const world = createWorld({ seed, limit: 86_400_000 });
  onTestFinished(() => world.close());
  const port = await world.mediator({ domain: 'port', mesh: false });
  for (const domain of ['depot', 'city']) await world.mediator({ domain, join: ['port'], mesh: false });
  const van = await world.connect({ id: 'van@depot', keepalive });
  const office = await world.connect({ id: 'office@city', keepalive });
  await world.advance(3_000);

  /** Collects verdicts. `news` gives the causes since it was last asked, with `met` for none. */
  function watch(bounds) {
    const stop = new AbortController();
    const verdicts = [];
    let told = 0;
    void (async () => {
      for await (const verdict of van.watchQos('office@city/log', { ...bounds, signal: stop.signal }))
        verdicts.push(verdict);
    })();
    async function news(ms: number) {
      await world.advance(ms);
      return verdicts.slice(told, (told = verdicts.length)).map(({ cause }) => cause ?? 'met');
    }
    return { verdicts, news, stop: () => stop.abort() };
  }

  /** What the two devices spend in some time. */
  async function bytesIn(ms: number) {
    const read = () => [van, office].map(({ traffic }) => traffic.sent + traffic.received);
    const before = read();
    await world.advance(ms);
    return read().map((bytes, index) => bytes - before[index]);
  }
  return { world, port, van, office, watch, bytesIn };
}

test('a healthy path through a relay gets one verdict, with the sum of its delays', async () => {
  const { news, verdicts } = (await fleet()).watch(BOUNDS);
  expect(await news(8_000)).toEqual(['met']);
  expect(verdicts[0]).toMatchObject({ met: true, latency: expect.closeTo(24, -1), loss: 0, cause: undefined });
  expect(verdicts[0].bandwidth).toBeGreaterThan(BOUNDS.bandwidth);
  expect(await news(600_000)).toEqual([]);
});

const TROUBLES = [
  ...HOPS.map((hop) => ['latency', ...hop, { delay: 200 }, [190, 230]]),
  ...HOPS.map((hop) => ['bandwidth', ...hop, { bandwidth: 8_000 }, [6_000, 8_500]]),
  ...[HOPS[0], HOPS[3]].map((hop) => ['loss', ...hop, { loss: 0.2 }, [0.1, 0.35]]),
];

test.each(TROUBLES)(
  'on an idle path, poor %s from %s to %s is named, and so is its end',
  async (measure, from, to, link, [least, most]) => {
    const { world, watch } = await fleet();
    const { news, verdicts } = watch({ [measure]: BOUNDS[measure] });
    await news(10_000);
    world.degrade(from, to, link);
    expect(await news(measure === 'latency' ? 15_000 : 90_000)).toEqual([`${from} -> ${to}`]);
    expect(verdicts[1][measure]).toBeGreaterThan(least);
    expect(verdicts[1][measure]).toBeLessThan(most);
    expect(await news(120_000)).toEqual([]);
    world.heal();
    expect(await news(measure === 'latency' ? 20_000 : 90_000)).toEqual(['met']);
  },
);

test('a bandwidth is read off a backlog within seconds, and costs it nothing', async () => {
  const { world, van, office, watch } = await fleet();
  let logged = 0;
  await office.serve(Log, 'log', { add: ({ data }) => void (logged += data.length) });
  world.degrade('depot', 'port', { bandwidth: 32_000 });
  const { news, verdicts } = watch({ bandwidth: 20_000 });
  expect(await news(10_000)).toEqual(['met']);
  for (let n = 0; n < 500; n++) void van.stub(Log, 'office@city/log').add({ data: randomBytes(4_000) });
  expect(await news(30_000)).toEqual([]);
  expect(logged).toBeGreaterThan(0.88 * 30 * 32_000);
  world.degrade('depot', 'port', { bandwidth: 12_000 });
  expect(await news(10_000)).toEqual(['depot -> port']);
  expect(verdicts[1].bandwidth / 12_000).toBeCloseTo(1, 0.5);
});

test('a satellite is given time to show its bandwidth', async () => {
  const { world, watch } = await fleet();
  world.degrade('van@depot', { delay: 300, bandwidth: 500_000, buffer: 2_000 });
  await world.advance(20_000);
  expect(await watch({ bandwidth: 250_000 }).news(30_000)).toEqual(['met']);
});

test('a handover is no news, and the watch follows either device to its new path', async () => {
  const { world, port, van, office, watch } = await fleet();
  const { news } = watch(BOUNDS);
  await news(10_000);
  await office.moveIn(port.address);
  expect(await news(20_000)).toEqual([]);
  world.degrade('port', 'office@city', { delay: 200 });
  expect(await news(15_000)).toEqual(['port -> office@city']);
  world.heal();
  await van.moveIn(port.address);
  expect(await news(30_000)).toEqual(['met']);
  world.degrade('depot', 'port', { delay: 500 });
  expect(await news(30_000)).toEqual([]);
});

test.each([
  ['depot', 'van@depot -> depot'],
  ['port', 'depot -> city'],
  ['city', 'depot -> city'],
  ['office@city', 'city -> office@city'],
])('while %s is down the cause is %s, and the watch outlives its restart', async (name, cause) => {
  const { world, watch } = await fleet();
  const { news, verdicts } = watch({ loss: 0.05 });
  await news(10_000);
  world.crash(name);
  expect(await news(20_000)).toEqual([cause]);
  expect(verdicts[1]).toMatchObject({ met: false, latency: Infinity, loss: 1, bandwidth: 0 });
  await world.restart(name);
  expect((await news(60_000)).at(-1)).toBe('met');
});

test.each([1, 2, 3])('a path that hovers at its bounds changes the verdict seldom (seed %i)', async (seed) => {
  const { world, watch } = await fleet({ seed });
  world.degrade('van@depot', { delay: 45, jitter: 60, loss: 0.04 });
  expect((await watch({ latency: 100, loss: 0.05 }).news(1_800_000)).length).toBeLessThan(12);
});

test('a link that is bad every other ten seconds is not reported each time', async () => {
  const { world, watch } = await fleet();
  const { news } = watch({ latency: 100 });
  for (let turn = 0; turn < 60; turn++) {
    world.degrade('depot', 'port', { delay: turn % 2 === 0 ? 10 : 300 });
    await world.advance(10_000);
  }
  const told = await news(0);
  expect([told.length < 8, told.at(-1)]).toEqual([true, 'depot -> port']);
});

test.each([undefined, 60_000])(
  'with a keepalive of %s a watch adds little to idle bytes, and nothing once it has ended',
  async (keepalive) => {
    const { watch, bytesIn } = await fleet({ keepalive });
    const HOUR_MS = 3_600_000;
    const idle = await bytesIn(HOUR_MS);
    const ratios = async (ms) => (await bytesIn(ms)).map((bytes, index) => ((bytes / idle[index]) * HOUR_MS) / ms);
    const cheap = watch({ latency: 100, loss: 0.05 });
    expect(Math.max(...(await bytesIn(10_000)))).toBeLessThan(12_000);
    expect(Math.max(...(await ratios(HOUR_MS)))).toBeLessThan(1.5);
    const dear = watch({ bandwidth: 20_000 });
    expect(Math.max(...(await bytesIn(10_000)))).toBeLessThan(2 * 20_000);
    expect(Math.max(...(await ratios(HOUR_MS)))).toBeLessThan(2.6);
    cheap.stop();
    dear.stop();
    expect(Math.max(...(await ratios(HOUR_MS)))).toBeLessThan(1.1);
  },
);

test('watching again and again earns no more probes', async () => {
  const { world, office, watch } = await fleet();
  for (let turn = 1; turn <= 20; turn++) {
    const { stop } = watch({ bandwidth: 10_000 * 1.5 ** Math.min(turn, 8) });
    await world.advance(3_000);
    stop();
  }
  expect(office.traffic.received).toBeLessThan(300_000);
});

test('a device that nobody has seen has no path, and bad input is named', async () => {
  const { world, van } = await fleet();
  const watch = van.watchQos('ghost@city');
  expect((await watch.next()).value).toMatchObject({ met: false, cause: 'city -> ghost@city' });
  expect(() => van.watchQos('group:vans')).toThrow(/Give a device like/);
  expect(() => van.watchQos('office@city', { loss: 5 })).toThrow(/a share from 0 to 1/);
  expect(() => van.watchQos('office@city', { bandwidth: 1e9 })).toThrow(/from 0 to 12500000/);
  expect(() => van.watchQos('office@city', { latancy: 5 })).toThrow(/latency/);
  for (let count = 1; count < 64; count++) van.watchQos('office@city');
  expect(() => van.watchQos('office@city')).toThrow(/64 paths/);
  await world.advance(1_000);
  await van.close();
  expect((await watch.next()).done).toBe(true);
});
