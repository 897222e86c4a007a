// What mediators say to each other, and what they hold, as a federation grows. Each run has a process of its own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { cpus, loadavg } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { diameterOf, linksOf } from '../../dist/tools/sim/graph.js';
import { seededRandom } from '../../dist/tools/sim/seeded-random.js';
import { runFleet } from './federation-fleet.js';
import { heldBytes, kB, PERIOD_MS, Rig, SHAPES, UPHEAVAL_MS } from './federation-rig.js';

const REPEATS = 5;
const EVENT_BYTES = 10_000;
/** After this the pairs across a break have to compare their clocks again. */
const LONG_BREAK_MS = 660_000;

function assertWhole({ mediators }) {
  for (const { domain, counters } of mediators) {
    assert.equal(counters().links, mediators.length - 1, `${domain} does not reach every other domain`);
  }
}

async function start(shape, count) {
  const rig = new Rig(shape);
  const traffic = await rig.measure(() => rig.addMediators(count), 5_000);
  assertWhole(rig);
  return { rig, traffic };
}

/** A device that subscribes to what is meant for it or for all, and counts what it hears. */
async function settle({ world }, { domain }) {
  const resident = { device: await world.connect({ id: `unit@${domain}` }), domain, heard: 0 };
  await resident.device.subscribe(`to == "${domain}" || to == "all"`, () => void resident.heard++);
  return resident;
}

async function assertReaches(from, to, address = to.domain) {
  const before = to.heard;
  await from.device.publish({ to: address }, { until: 'consumed', timeout: 30_000 });
  assert.equal(to.heard, before + 1, `${to.domain} did not hear ${from.domain} once`);
}

async function run(shape, count) {
  // The first federation loads and compiles the code, which is no part of what a mediator holds.
  (await start(shape, 4)).rig.world.close();
  const emptyBytes = heldBytes();
  const { rig, traffic: startUp } = await start(shape, count);
  const mediatorBytes = (heldBytes() - emptyBytes) / count;
  const { world, mediators } = rig;
  const domains = mediators.map(({ domain, join }) => ({ name: domain, join, mesh: SHAPES[shape].mesh, nat: false }));
  const links = linksOf(domains).length;

  const residents = [];
  for (const mediator of mediators) residents.push(await settle(rig, mediator));
  await world.advance(3_000);
  const populatedBytes = (heldBytes() - emptyBytes) / count;
  const idle = await rig.measure(() => {}, PERIOD_MS);
  const costOf = rig.costOf.bind(rig);
  assert.equal(await costOf(() => {}, UPHEAVAL_MS), 0, 'doing nothing has a cost, which would blur the others');
  const random = seededRandom(1, 'federation');
  const [first, last] = [residents[0], residents.at(-1)];

  let [moves, busiestInMoves, subscriptions] = [0, 0, 0];
  for (let round = 0; round < REPEATS; round++) {
    const place = Math.floor(random.fraction() * count);
    const mover = residents[place];
    const there = mediators[(place + 1 + Math.floor(random.fraction() * (count - 1))) % count];
    for (const { address, domain } of [there, mediators[place]]) {
      moves += await costOf(() => mover.device.moveIn(address));
      busiestInMoves += rig.busiestBytes;
      assert.equal(mover.device.status.domain, domain);
      await assertReaches(first, mover);
      await world.advance(500);
    }
    subscriptions += await costOf(() => mover.device.subscribe(`to == "extra-${round}"`, () => void mover.heard++));
    await assertReaches(last, mover, `extra-${round}`);
    await world.advance(500);
  }

  const heard = residents.map((resident) => resident.heard + 1);
  // Random, or it would cross the links compressed.
  const event = await costOf(() => last.device.publish({ to: 'all', body: randomBytes(EVENT_BYTES) }), 1_000);
  assert.deepEqual(
    residents.map((resident) => resident.heard),
    heard,
  );

  const ends = [mediators[1].domain, mediators[0].domain];
  const failure = await costOf(() => world.partition(...ends), UPHEAVAL_MS);
  if (shape !== 'tree') assertWhole(rig);
  const repair = await costOf(() => world.heal(), UPHEAVAL_MS);
  assertWhole(rig);
  await assertReaches(first, residents[1]);

  // Only in the tree do pairs stay apart for as long as the link is down.
  let lateRepair;
  if (shape === 'tree') {
    world.partition(...ends);
    await world.advance(LONG_BREAK_MS);
    lateRepair = await costOf(() => world.heal(), UPHEAVAL_MS);
    assertWhole(rig);
  }

  const join = await costOf(() => rig.addMediators(1), 3_000);
  assertWhole(rig);
  await assertReaches(await settle(rig, mediators.at(-1)), first);

  let reroute = 'no way round';
  if (shape !== 'tree') {
    const fromMs = world.now;
    world.partition(...ends);
    await assertReaches(first, residents[1]);
    reroute = Number(((world.now - fromMs) / 1_000).toFixed(1));
  }
  return {
    links,
    'longest path': diameterOf(domains),
    'idle, B/s a link': Math.round(idle.bytes / idle.seconds / links),
    'idle, frames/s a link': Number((idle.frames / idle.seconds / links).toFixed(1)),
    'idle, B/s a mediator': Math.round(idle.bytes / idle.seconds / count),
    'idle, B/s the busiest': Math.round(Math.max(...idle.bytesByDomain.values()) / idle.seconds),
    'start of all, kB': kB(startUp.bytes - startUp.keepaliveBytes),
    'a move, kB': kB(moves / REPEATS / 2),
    'of that, the busiest, kB': kB(busiestInMoves / REPEATS / 2),
    'a subscription, kB': kB(subscriptions / REPEATS),
    'a link fails, kB': kB(failure),
    'it heals, kB': kB(repair),
    'after 11 min, kB': lateRepair === undefined ? 'no break' : kB(lateRepair),
    'a join, kB': kB(join),
    'an event for all, copies': Number((event / EVENT_BYTES).toFixed(1)),
    'round a silent link, s': reroute,
    'KiB a mediator': Math.round(mediatorBytes / 1_024),
    'KiB with its device': Math.round(populatedBytes / 1_024),
  };
}

const { values } = parseArgs({
  options: {
    fleet: { type: 'boolean' },
    domains: { type: 'string' },
    shapes: { type: 'string', default: Object.keys(SHAPES).join() },
    child: { type: 'boolean' },
  },
});
const sizes = (values.domains ?? (values.fleet ? '10' : '10,100')).split(',').map(Number);
const shapes = values.shapes.split(',');
if (
  !sizes.every((size) => Number.isInteger(size) && size >= 3) ||
  !shapes.every((shape) => Object.hasOwn(SHAPES, shape))
) {
  console.error(`Give --domains whole numbers from 3 up, and --shapes some of ${Object.keys(SHAPES).join()}.`);
  process.exit(2);
}
if (values.child) console.log(JSON.stringify(await (values.fleet ? runFleet : run)(shapes[0], sizes[0])));
else {
  const table = {};
  for (const [shape, size] of shapes.flatMap((shape) => sizes.map((size) => [shape, size]))) {
    const script = [
      '--expose-gc',
      fileURLToPath(import.meta.url),
      '--child',
      ...(values.fleet ? ['--fleet'] : []),
      '--shapes',
      shape,
      '--domains',
      `${size}`,
    ];
    const figures = JSON.parse(execFileSync(process.execPath, script, { encoding: 'utf8' }));
    for (const [name, figure] of Object.entries(figures))
      table[name] = { ...table[name], [`${shape} ${size}`]: figure };
  }
  console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}, load ${loadavg()[0].toFixed(1)}`);
  console.table(table);
}
