import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Subscribers } from '../../mediator/services/events/subscribers.js';
import { perform } from '../../mediator/services/matching/evaluator.js';
import { Judgement } from '../../mediator/services/matching/judgement.js';
import { parseFilter, writeWithThreshold } from '../../shared/match/language/filter.js';
import { FilterIndex } from '../../shared/match/tree/filter-index.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { writeParams } from '../../shared/protocol/values/params.js';
import { VirtualEvaluator } from '../../tools/sim/virtual/evaluator.js';
import { fleetOf } from '../dead-letters/supervised.js';
import { recorder, Shop, upTo } from '../device/site.js';

const SLOW = { matching: { sliceNs: 2_000_000, jobMs: 1_000 } };
const LOG = `${'Cold store four is warm. '.repeat(4_000)}gate7`;
const COSTLY = 'regex(log, "[a-z]+[0-9]")';
const itemsOf = (count: number) => upTo(count).map((n) => ({ n }));

function spyOn(prototype, method: string) {
  const spy = vi.spyOn(prototype, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

async function scene(options = {}) {
  const fleet = await fleetOf({ ...SLOW, ...options });
  const jobs = spyOn(VirtualEvaluator.prototype, 'run');
  async function subscriber(id: string, filter: string, subscribing = {}) {
    const got = [];
    const device = await fleet.connect(id);
    const handler = ({ attributes: { n }, late }) => void got.push(late ? 'late' : n);
    return { got, device, subscription: await fleet.run(device.subscribe(filter, handler, subscribing)) };
  }
  return { ...fleet, subscriber, jobs: () => jobs.mock.calls.map(([job]) => job.kind) };
}

test("a costly match holds up its publisher's later events, and nothing else", async () => {
  const { robot, connect, run, advance, subscriber, jobs } = await scene();
  const picky = await subscriber('picky@north', COSTLY);
  const all = await subscriber('all@north', 'n >= 0');
  const other = await connect('other@south');
  await run(other.serve(Shop, 'shop', recorder().handlers));
  const published = [robot.publish({ n: 1, log: LOG }), robot.publish({ n: 2, log: 'gate8' })];
  await run(other.publish({ n: 3 }));
  expect(await run(robot.stub(Shop, 'other@south/shop').ask({ n: 4 }))).toBe(8);
  await advance(300);
  expect([picky.got, all.got]).toEqual([[], [3]]);
  await run(Promise.all([...published, robot.publish({ n: 5, log: LOG.slice(0, -1) })]));
  await advance(300);
  expect([picky.got, all.got, jobs()]).toEqual([
    [1, 2],
    [3, 1, 2, 5],
    ['event', 'event'],
  ]);
});

test('a large event needs no job where its filters look only at what is small, or at the ends of a text', async () => {
  const { robot, run, advance, subscriber, jobs } = await scene();
  const { got } = await subscriber('hub@north', 'begins-with(log, "Cold") && ends-with(log, "7") && n % 2 == 1');
  const { got: none } = await subscriber('van@north', 'log == "Cold" || (n == 2 && some(items, n < 0))');
  await run(robot.publish({ n: 1, log: LOG, items: itemsOf(20_000), blob: new Uint8Array(500_000) }));
  await advance(300);
  expect([got, none, jobs()]).toEqual([[1], [], []]);
});

test('a subscription that is made during a costly match gets the retained event once', async () => {
  const { robot, run, advance, subscriber } = await scene();
  await subscriber('first@north', COSTLY);
  const published = robot.publish({ n: 1, log: LOG }, { retain: 'log' });
  await advance(100);
  const { got } = await subscriber('second@north', 'regex(log, "gate[0-9]$")');
  await run(published);
  const { got: later } = await subscriber('third@north', 'regex(log, "e[0-9]$")');
  await advance(3_000);
  expect([got, later]).toEqual([[1], [1]]);
});

test('events that wait for more memory than there is are turned down, and still come once and in order', async () => {
  const { robot, run, advance, subscriber, mediators, jobs } = await scene({ limits: { memoryBytes: 250_000 } });
  const { got } = await subscriber('picky@south', COSTLY);
  await run(Promise.all(upTo(8).map((n) => robot.publish({ n, log: LOG }))));
  await advance(1_000);
  expect([got, jobs().length, mediators.south.counters().published]).toEqual([upTo(8), 8, 8]);
});

test.each([
  ['export', 'south', 'north'],
  ['import', 'north', 'south'],
])('a costly %s filter is never run in place, on live events or on stored ones', async (direction, owner, other) => {
  const { fleet, start, robot, run, advance, subscriber } = await scene();
  fleet.crash(owner);
  await start(owner, { links: { [other]: { [direction]: COSTLY } } });
  await advance(20_000);
  const { got } = await subscriber('hub@north', 'n >= 0');
  let inPlace = 0;
  const { degreeOf } = Object.getPrototypeOf(parseFilter('true'));
  spyOn(Object.getPrototypeOf(parseFilter('true')), 'degreeOf').mockImplementation(function (attributes) {
    const isInJob = new Error().stack.includes('at perform');
    if (!isInJob && attributes.log?.length > 1_000) inPlace++;
    return degreeOf.call(this, attributes);
  });
  const publish = (first: number) =>
    Promise.all([LOG, LOG.slice(0, -1), 'gate8'].map((log, n) => robot.publish({ n: first + n, log })));
  await run(publish(0));
  await advance(20_000);
  fleet.crash('north');
  await advance(20_000);
  await run(publish(10));
  await start('north', owner === 'north' ? { links: { [other]: { [direction]: COSTLY } } } : {});
  await advance(40_000);
  expect([got, inPlace]).toEqual([[0, 2, 10, 12], 0]);
});

test('a large tuple and a large template are read apart, and a take still follows its write', async () => {
  const { robot, connect, run, jobs } = await scene();
  const other = await connect('other@south');
  const [to, params] = ['space:south', { items: itemsOf(5_000) }];
  void robot.space.write({ to, params });
  const taken = robot.space.take({ to, params });
  await run(other.space.write({ to, params: { n: 1 } }));
  expect([(await run(other.space.take({ to, params: { n: 1 } }))).params, jobs()]).toEqual([{ n: 1 }, ['tuple']]);
  expect([(await run(taken)).params, jobs()]).toEqual([params, ['tuple', 'template']]);
});

test('however little fits in a slice, the degrees are those of the filters themselves', async () => {
  const filters = [
    ...['s == "aé"', 's != "a"', 'begins-with(s, "aé")', 'ends-with(s, "𝄞a")', '!ends-with(s, "a")', 's == t.s'],
    ...['contains(s, "é𝄞é")', 'size(s) > 60', 'regex(t.s, "^(a|é)+$")', 'some(list, it == 2)', 'exists(list)'],
    ...['about(n, 2, 3) && string(s)', 'size(blob) == 2', '!exists(t.s)', 'wildcard(fold-case(s), "a*é")', 'n == 1'],
  ].map((text) => parseFilter(text));
  const index = new FilterIndex();
  for (const filter of filters) index.add({ written: writeWithThreshold(filter) }, filter);
  const text = fc.string({ unit: fc.constantFrom('a', 'é', '𝄞'), maxLength: 60, size: 'max' });
  const small = fc.integer({ min: 0, max: 3 });
  const many = Object.fromEntries(upTo(13_000).map((n) => [`f${n}`, n]));
  const events = fc.record(
    {
      s: text,
      t: fc.record({ s: text }),
      n: small,
      list: fc.array(small),
      blob: fc.uint8Array({ maxLength: 3 }),
      many: fc.oneof({ arbitrary: fc.constant(null), weight: 30 }, { arbitrary: fc.constant(many), weight: 1 }),
    },
    { requiredKeys: [] },
  );
  const property = fc.asyncProperty(events, fc.constantFrom(1, 1_000, 1e6), async (event, sliceNs) => {
    const body = encodeBody((writer) => writeParams(writer, event));
    const judgement = new Judgement({ sliceNs, run: async (job) => perform(job), close() {} }, body);
    judgement.search(index);
    if (judgement.isOpen) await judgement.settle();
    const { found, degrees } = judgement.search(index);
    expect(judgement.isOpen).toBe(false);
    expect(new Map(found.map((id) => [id.written, degrees?.get(id) ?? 1]))).toEqual(
      new Map(filters.filter((one) => one.test(event)).map((one) => [one.text, one.degreeOf(event)])),
    );
  });
  await fc.assert(property, { seed: 21, numRuns: 300 });
});

test('a quench goes through many subscriptions a slice at a time, and follows those that change meanwhile', async () => {
  const { fleet, robot, connect, run, advance } = await scene();
  const hub = await connect('hub@south');
  const subscriptions = await run(Promise.all(upTo(3_000).map((n) => hub.subscribe(`n == ${n}`, () => {}))));
  const [{ all }, moments] = [Subscribers.prototype, []];
  spyOn(Subscribers.prototype, 'all').mockImplementation(function* () {
    for (const entry of all.call(this)) {
      moments.push(fleet.timeline.nowMs);
      yield entry;
    }
  });
  const quenching = robot.quench(['n'], () => {});
  while (moments.length === 0) await advance(1);
  for (const n of [0, 2_999]) void subscriptions[n].close();
  void hub.subscribe('n == 3000', () => {});
  const quench = await run(quenching);
  expect(quench.interest.values('n').sort((a, b) => a - b)).toEqual(upTo(3_001).filter((n) => n !== 0 && n !== 2_999));
  expect(new Set(moments).size).toBeGreaterThan(10);
});

async function retainedScene() {
  const made = await scene({ matching: undefined });
  await made.run(Promise.all(upTo(3_000).map((n) => made.robot.publish({ n }, { retain: `sensor-${n}` }))));
  return made;
}

test('new subscriptions share a pass over the retained events, which reads a slice of them at a time', async () => {
  const { fleet, connect, run, advance } = await retainedScene();
  const hub = await connect('hub@north');
  const [got, readsByMoment] = [[], new Map()];
  const { search } = Judgement.prototype;
  spyOn(Judgement.prototype, 'search').mockImplementation(function (index) {
    readsByMoment.set(fleet.timeline.nowMs, (readsByMoment.get(fleet.timeline.nowMs) ?? 0) + 1);
    return search.call(this, index);
  });
  await run(Promise.all(upTo(200).map((n) => hub.subscribe(`n == ${15 * n}`, () => void got.push(n)))));
  await advance(1_000);
  const reads = [...readsByMoment.values()];
  expect(got.sort((a, b) => a - b)).toEqual(upTo(200));
  expect(reads.reduce((sum, count) => sum + count)).toBeLessThanOrEqual(3 * 3_000);
  expect(Math.max(...reads)).toBeLessThanOrEqual(1_000);
});

test('a subscription gets every retained event once, though their mediator crashes halfway through them', async () => {
  const { fleet, start, advance, subscriber } = await retainedScene();
  const { got } = await subscriber('hub@north', 'n >= 0');
  while (got.length < 500) await advance(1);
  fleet.crash('south');
  await advance(1_000);
  expect(got.length).toBeLessThan(3_000);
  await start('south');
  await advance(20_000);
  expect(got.sort((a, b) => a - b)).toEqual(upTo(3_000));
});

test('a value that is published during a catch-up comes once, and its forerunner does not follow it', async () => {
  const { robot, run, advance, subscriber } = await retainedScene();
  const { got } = await subscriber('hub@south', 'true');
  await run(robot.publish({ n: -1 }, { retain: 'sensor-2999' }));
  await advance(2_000);
  expect(got.toSorted((a, b) => a - b)).toEqual([-1, ...upTo(2_999)]);
});
