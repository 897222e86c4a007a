import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';

const Van = defineInterface('fleet.Van', {
  log: { kind: 'oneway', in: { data: wire.octets } },
  stop: { kind: 'reqres', in: { n: wire.long } },
});
/** 256 kbit/s, behind a buffer of a thousand packets. */
const THIN = { delay: 25, bandwidth: 32_000, buffer: 45_000 };
const NOISE = randomBytes(16 * 1024 * 1024 - 1_000);

/** Each says where the van and the office are, and narrows one hop between them. */
const PATHS = {
  'its own link': ['depot', (world) => world.degrade('van@depot', THIN)],
  'a WebSocket': ['depot', (world) => world.degrade('van@depot', { ...THIN, udp: false })],
  'a link between mediators': ['port', (world) => world.degrade('depot', 'port', THIN)],
  'the link to a relay': ['city', (world) => world.degrade('depot', 'port', THIN)],
  'the link beyond a relay': ['city', (world) => world.degrade('port', 'city', THIN)],
};
const BACKLOGS = {
  '25 MB of calls': Array.from({ length: 2_500 }, (_, index) => NOISE.subarray(index * 5_000, index * 5_000 + 10_000)),
  'one tuple of 16 MiB': [NOISE],
};

async function fleet(path: string) {
  const [home, narrow] = PATHS[path];
  const world = createWorld();
  onTestFinished(() => world.close());
  await world.mediator({ domain: 'port', mesh: false });
  for (const domain of ['depot', 'city']) await world.mediator({ domain, join: ['port'], mesh: false });
  const [van, office] = [await world.connect({ id: 'van@depot' }), await world.connect({ id: `office@${home}` })];
  const logged = { bytes: 0 };
  for (const device of [van, office])
    await device.serve(Van, 'van', { log: ({ data }) => void (logged.bytes += data.length), stop() {} });
  narrow(world);
  await world.advance(30_000);

  /** The longest round trip of some urgent calls, a third of a second apart. */
  async function slowestMs(from, to, count: number) {
    let longestMs = 0;
    for (let n = 0; n < count; n++) {
      const sentAtMs = world.now;
      await from.stub(Van, `${to.id}/van`).stop({ n }, { priority: 'urgent' });
      longestMs = Math.max(longestMs, world.now - sentAtMs);
      await world.advance(333);
    }
    return longestMs;
  }
  await slowestMs(van, office, 2);
  await slowestMs(office, van, 2);
  return { world, van, office, logged, slowestMs };
}

const cases = Object.keys(PATHS).flatMap((path) =>
  Object.keys(BACKLOGS).flatMap((backlog) => ['from', 'to'].map((direction) => [backlog, direction, path])),
);

test.each(cases)('behind %s %s a van, over %s, urgent calls are prompt both ways', async (backlog, direction, path) => {
  const { world, van, office, logged, slowestMs } = await fleet(path);
  const boundMs = 1.5 * (await slowestMs(van, office, 3)) + 100;
  const [from, to] = direction === 'from' ? [van, office] : [office, van];
  const stub = from.stub(Van, `${to.id}/van`);
  for (const data of BACKLOGS[backlog]) void stub.log({ data }).catch(() => {});
  const beganAtMs = world.now;

  expect(await slowestMs(from, to, 40)).toBeLessThan(boundMs);
  expect(await slowestMs(to, from, 40)).toBeLessThan(boundMs);
  if (BACKLOGS[backlog].length > 1) expect(logged.bytes / (world.now - beganAtMs) / 32).toBeGreaterThan(0.85);
});

test.each(['a link between mediators', 'the link beyond a relay'])(
  'over %s, a normal call to another peer waits seconds for a backlog, not minutes',
  async (path) => {
    const { world, van, office } = await fleet(path);
    await office.serve(Van, 'desk', { log() {}, stop() {} });
    for (const data of BACKLOGS['25 MB of calls'].slice(0, 500))
      void van
        .stub(Van, `${office.id}/van`)
        .log({ data })
        .catch(() => {});
    const other = await world.connect({ id: 'other@depot' });
    await world.advance(5_000);
    const sentAtMs = world.now;
    await other.stub(Van, `${office.id}/desk`).stop({ n: 1 });
    expect(world.now - sentAtMs).toBeLessThan(10_000);
  },
);

test('a link between mediators outlives its own backlog at 16 kbit/s', async () => {
  const { world, van, logged } = await fleet('a link between mediators');
  world.degrade('depot', 'port', { ...THIN, bandwidth: 2_000 });
  const stub = van.stub(Van, 'office@port/van');
  const presence = [];
  void (async () => {
    for await (const { id, online } of van.watchDevices()) if (id === 'office@port') presence.push(online);
  })().catch(() => {});
  void stub.log({ data: NOISE.subarray(0, 400_000) });
  await world.advance(240_000);
  expect([logged.bytes, presence]).toEqual([400_000, [true]]);
});
