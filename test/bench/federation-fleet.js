// What a fleet adds to a federation's traffic and memory, when all its devices hold the same few filters.
import assert from 'node:assert/strict';
import { seededRandom } from '../../dist/tools/sim/seeded-random.js';
import { heldBytes, kB, Rig, UPHEAVAL_MS } from './federation-rig.js';

const DEVICES = 1_000;
const FILTERS = 10;
const REPEATS = 10;
const SPREAD_MS = 10_000;

const filtersOf = (kind) => Array.from({ length: FILTERS }, (_, zone) => `kind == "${kind}" && zone == ${zone}`);

export async function runFleet(shape, count) {
  const rig = new Rig(shape);
  const { world, mediators } = rig;
  await rig.addMediators(count);
  await world.advance(5_000);
  const connecting = Array.from({ length: DEVICES }, async (_, place) => {
    const { domain } = mediators[place % count];
    return { device: await world.connect({ id: `unit-${place}@${domain}` }), heard: 0, subscriptions: [] };
  });
  const units = await world.run(Promise.all(connecting));
  await world.advance(3_000);

  const subscribe = async (unit, filters) => {
    for (const filter of filters) unit.subscriptions.push(await unit.device.subscribe(filter, () => void unit.heard++));
  };
  const assertAllHear = async (kind) => {
    const expected = units.map(({ heard }) => heard + 1);
    await units[0].device.publish({ kind, zone: FILTERS - 1 }, { until: 'consumed', timeout: 30_000 });
    assert.deepEqual(
      units.map(({ heard }) => heard),
      expected,
    );
    await world.advance(1_000);
  };
  const forAll = (work) => world.run(Promise.all(units.map(work)));

  const together = await rig.costOf(() => forAll((unit) => subscribe(unit, filtersOf('alarm'))), 500, 2_000);
  await assertAllHear('alarm');
  await forAll((unit) => Promise.all(unit.subscriptions.splice(0).map((subscription) => subscription.close())));
  await world.advance(1_000);

  const random = seededRandom(1, 'fleet');
  const inItsTime = (unit) =>
    world.advance(random.fraction() * SPREAD_MS).then(() => subscribe(unit, filtersOf('order')));
  const spread = await rig.costOf(() => forAll(inItsTime), 500, SPREAD_MS + 2_000);
  await assertAllHear('order');

  let [alone, moves] = [0, 0];
  for (const [place, unit] of units.slice(0, REPEATS).entries()) {
    alone += await rig.costOf(() => subscribe(unit, filtersOf('order').slice(0, 1)));
    moves += await rig.costOf(() => unit.device.moveIn(mediators[(place + 1) % count].address));
  }

  const cut = () => rig.costOf(() => world.partition(mediators[1].domain, mediators[0].domain), UPHEAVAL_MS);
  await cut();
  const repair = await rig.costOf(() => world.heal(), UPHEAVAL_MS);
  await cut();
  for (const unit of units.slice(-REPEATS)) await subscribe(unit, filtersOf('recall').slice(0, 1));
  const repairWithNews = await rig.costOf(() => world.heal(), UPHEAVAL_MS);
  await assertAllHear('order');

  const beforeBytes = heldBytes();
  let cpuBefore;
  const join = await rig.costOf(() => {
    cpuBefore = process.cpuUsage();
    return rig.addMediators(1);
  }, 3_000);
  const { user, system } = process.cpuUsage(cpuBefore);
  await world.advance(15_000);
  return {
    'all subscribe at once, kB': kB(together),
    'over 10 s, kB': kB(spread),
    'one more subscription, kB': kB(alone / REPEATS),
    'a move, kB': kB(moves / REPEATS),
    'a link heals, kB': kB(repair),
    'after 10 subscriptions, kB': kB(repairWithNews),
    'a join, kB': kB(join),
    'its CPU in all, s': Number(((user + system) / 1e6).toFixed(1)),
    'KiB of that mediator': Math.round((heldBytes() - beforeBytes) / 1_024),
  };
}
