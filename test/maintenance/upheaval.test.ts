import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { upTo } from '../device/site.js';
import { pairUp } from './load.js';

const FIRST_SEED = Number(process.env.SOAK_SEED ?? 0);
const SEEDS = upTo(Number(process.env.SOAK_UPHEAVALS ?? 1)).map((n) => FIRST_SEED + n);
const ACCESS = { delay: 10, jitter: 10, loss: 0.1, duplicate: 0.02, reorder: 0.05 };
// With a bounded wait, events that a crash holds up may come late, as promised.
const LIMITS = { causalWaitMs: Infinity };

/** A cause from one device, an effect from another that heard it, and a third that hears both. */
async function chain(first, second, witness) {
  const [heard, failures] = [[], []];
  const publish = (device, n) => void device.publish({ n }).catch((error) => failures.push(error.message));
  await second.subscribe('n > 0', ({ attributes }) => publish(second, -attributes.n));
  await witness.subscribe('n != 0', ({ attributes }) => void heard.push(attributes.n));
  let rounds = 0;
  return {
    round: () => publish(first, ++rounds),
    isSettled: () => heard.length >= 2 * rounds,
    expectAllOnceInOrder() {
      const all = upTo(rounds).map((n) => n + 1);
      expect(failures).toEqual([]);
      expect([heard.filter((n) => n > 0), heard.filter((n) => n < 0).map((n) => -n)]).toEqual([all, all]);
      expect(all.filter((n) => heard.indexOf(-n) < heard.indexOf(n))).toEqual([]);
    },
  };
}

test.each(SEEDS)('drains, crashes and a retirement lose, repeat and reorder nothing (seed %i)', async (seed) => {
  const world = createWorld({ seed, access: ACCESS });
  onTestFinished(() => world.close());
  const random = seededRandom(seed, 'faults');
  const pick = (list) => list[Math.floor(random.fraction() * list.length)];
  const mesh = pick([true, false, false]);
  const mediators = [];
  for (const n of upTo(pick([3, 4, 5]))) {
    const join = n === 0 ? [] : upTo(pick([1, 1, 2])).map(() => pick(mediators).domain);
    mediators.push(await world.mediator({ domain: `d${n}`, join, mesh, limits: LIMITS }));
  }
  await world.advance(2_000);
  const devices = [];
  for (const name of 'abcd')
    devices.push(await world.connect({ id: `${name}@${pick(mediators).domain}`, learnMediators: true }));
  const [a, b, c, d] = devices;
  const loads = [await world.run(pairUp(a, b)), await world.run(pairUp(c, d)), await world.run(chain(a, c, d))];
  const work = async (steps) => {
    for (const _ of upTo(steps)) {
      for (const load of loads) load.round({ timeout: 600_000 });
      await world.advance(pick([5, 50, 400]));
    }
  };

  const retirementTurn = pick([0, 1, 2]);
  for (const turn of upTo(4)) {
    // Nobody joins the last, so the rest stay connected without it.
    const mediator = turn === retirementTurn ? mediators.at(-1) : pick(mediators);
    const absent = pick(devices);
    await absent.moveOut();
    await work(4);
    let isOver = false;
    mediator.drain().finally(() => (isOver = true));
    await work(pick([1, 4, 8]));
    const victim = pick([undefined, ...mediators]);
    if (victim !== undefined) {
      world[pick(['crash', 'powerCut'])](victim.domain);
      await work(pick([1, 25]));
      await world.restart(victim.domain);
    }
    while (victim !== mediator && !isOver) await world.advance(500);
    if (turn === retirementTurn) {
      await world.advance(10_000);
      expect(await mediator.drain()).toMatchObject({ state: 'drained' });
      await pick(mediators).retire(mediators.pop().domain);
    }
    if (victim !== mediator) world.crash(mediator.domain);
    await absent.moveIn(undefined, { timeout: 120_000 });
    await work(3);
    if (turn !== retirementTurn) await world.restart(mediator.domain);
  }
  const isSettled = () => loads.every((load) => load.isSettled());
  for (let waits = 0; waits < 120 && !isSettled(); waits++) await world.advance(5_000);
  await world.advance(40_000);
  for (const load of loads) load.expectAllOnceInOrder();
  expect(isSettled()).toBe(true);
  for (const mediator of mediators) expect(mediator.counters()).toMatchObject({ backlog: 0, linksDown: 0 });
});
