import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { roam, sizeOf, totalsOf } from './roaming.js';

const SEEDS = Array.from({ length: Number(process.env.USAGE_SEEDS ?? 1) }, (_, index) => index + 2);
const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);
const producers = (rows) => rows.filter(({ role }) => role === 'producer');

async function site(options = {}, ...others) {
  const world = createWorld();
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', usage: true, ...options });
  const rest = [];
  for (const other of others) rest.push(await world.mediator({ usage: true, ...other }));
  const hub = await world.connect({ id: 'hub@north' });
  await world.advance(1_000);
  const write = (to = 'robot@north', terms = {}) => hub.space.write({ to, params: { n: 1 } }, terms);
  return { world, north, rest, hub, write };
}

test.each(SEEDS)('totals equal what the programs did, through loss, partitions and roaming: seed %i', async (seed) => {
  const { rows, expected, arrivals } = await roam(seed);
  expect(totalsOf(rows)).toEqual(expected);
  expect(arrivals).toBeGreaterThan(1.2 * sum(producers(rows), 'tuples'));
  expect(rows.some(({ home, domain }) => home !== domain)).toBe(true);
});

test.each(SEEDS)('crashes never make a tuple count twice: seed %i', async (seed) => {
  const { rows, expected } = await roam(seed, { crashes: true });
  const totals = totalsOf(rows);
  expect(Object.keys(totals).sort()).toEqual(Object.keys(expected).sort());
  for (const [name, { tuples }] of Object.entries(totals)) expect(tuples).toBeLessThanOrEqual(expected[name].tuples);
});

test('a crash loses the last five seconds at most, and what is sent again counts once', async () => {
  const { world, north, hub, write } = await site();
  await write();
  await hub.publish({ n: 1 });
  await world.advance(5_100);
  await write();
  await world.restart('north');
  await world.advance(15_000);
  expect(north.counters().written).toBeGreaterThanOrEqual(2);
  expect(producers(await north.usage())).toMatchObject([{ tuples: 3, bytes: 3 * sizeOf({ n: 1 }) }]);
});

test('a tuple in doubt waits out a long partition and a restart, and then counts where it came first', async () => {
  const { world, north, rest, hub, write } = await site({}, { domain: 'south' });
  const [south] = rest;
  await write('robot@north', { lease: 60_000 });
  world.isolate();
  await hub.moveOut();
  write('robot@south', { lease: 60_000 }).catch(() => {});
  await world.advance(1_000);
  await hub.moveIn(south.address);
  await world.advance(120_000);
  await world.restart('south');
  await world.advance(600_000);
  expect(producers(await south.usage())).toEqual([]);

  world.heal();
  await world.advance(60_000);
  expect(producers([...(await north.usage()), ...(await south.usage())])).toMatchObject([
    { device: 'hub@north', home: 'north', domain: 'north', tuples: 1 },
    { device: 'hub@north', home: 'north', domain: 'south', tuples: 1 },
  ]);
});

test('neither a domain without accounting nor a retired one keeps a tuple in doubt', async () => {
  const { world, north, rest, hub, write } = await site({}, { domain: 'south', usage: false }, { domain: 'west' });
  await expect(rest[0].usage()).rejects.toMatchObject({ code: 'failed_precondition' });
  world.crash('west');
  await hub.moveOut();
  const written = write();
  await world.advance(1_000);
  await hub.moveIn();
  await written;
  await world.advance(30_000);
  expect(producers(await north.usage())).toEqual([]);
  await north.retire('west');
  await world.advance(61_000);
  expect(producers(await north.usage())).toMatchObject([{ tuples: 1 }]);
});

test('stored time is split at the periods: a mailbox for its owner, a space and a retained event for the writer', async () => {
  const { world, north, hub, write } = await site({ usagePeriod: '1m' });
  await write('robot@north', { lease: 150_000 });
  await write('space:north', { lease: 100_000 });
  await hub.publish({ n: 1 }, { retain: 'n', lease: 30_000 });
  await world.advance(200_000);
  const rows = await north.usage();
  const robot = rows.filter(({ device }) => device === 'robot@north');
  expect(robot[1]).toMatchObject({ role: 'consumer', tuples: 0, tupleSeconds: expect.closeTo(60, 1) });
  expect(Math.abs(sum(robot, 'tupleSeconds') - 150)).toBeLessThan(1.1);
  expect(sum(producers(rows), 'tupleSeconds')).toBeCloseTo(130, 0);
  expect(robot[1].byteSeconds / 60).toBeGreaterThan(sizeOf({ n: 1 }));
  expect(new Set(rows.map(({ device }) => device))).toEqual(new Set(['hub@north', 'robot@north']));
});

test.each([
  { usageRetention: '2m', kept: 2 },
  { limits: { usageRows: 3 }, kept: 3 },
])('old periods go, and setting the date deletes none: %j', async ({ kept, ...options }) => {
  const { world, north, hub } = await site({ usagePeriod: '1m', ...options });
  world.stepClock('north', new Date('2031-01-01T00:00:10Z'));
  for (let minute = 0; minute < 5; minute++) {
    await world.advance(2_000);
    await hub.publish({ minute });
    await world.advance(58_000);
  }
  const starts = [2, 3, 4].slice(-kept).map((minute) => ({ start: `2031-01-01T00:0${minute}:00.000Z`, tuples: 1 }));
  expect(await north.usage()).toMatchObject(starts);
  world.stepClock('north', new Date('2040-01-01'));
  await world.advance(3_000);
  await world.restart('north');
  expect(await north.usage()).toMatchObject(starts);
});

test('nothing is lost while the disk is full, or past the limit on streams', async () => {
  const { world, north, hub, write } = await site({ limits: { usageStreams: 2 } });
  const robot = await world.connect({ id: 'robot@north' });
  await robot.space.subscribe({ to: robot.id }, () => {});
  world.disk('north', { full: true });
  await write(robot.id, { until: 'consumed' });
  await hub.publish({ n: 1 });
  await world.advance(20_000);
  await expect(north.usage()).rejects.toMatchObject({ code: 'unavailable' });
  world.disk('north');
  await world.advance(20_000);
  await world.restart('north');
  expect(await north.usage()).toMatchObject([
    { device: hub.id, tuples: 2 },
    { device: robot.id, tuples: 1 },
  ]);
});

test('confirming an event to a publisher that waits for it is an empty reply', async () => {
  const { world, north, hub } = await site();
  const robot = await world.connect({ id: 'robot@north' });
  await robot.subscribe('true', () => {});
  await hub.publish({ n: 1 }, { until: 'consumed' });
  expect(producers(await north.usage())).toMatchObject([
    { device: 'hub@north', tuples: 1, bytes: sizeOf({ n: 1 }) },
    { device: 'robot@north', tuples: 1, bytes: 0 },
  ]);
});
