import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { typed } from '../../shared/protocol/values/params.js';
import { ROOT } from '../support/paths.js';
import { HOUR, kitchen, MINUTE, SECOND } from './kitchen.js';

const SETTLE = 2 * SECOND;
const rule = (fields: string, name = 'r') => `  - { name: ${name}, ${fields} }\n`;
const rules = (...some: string[]) => `rules:\n${some.join('')}`;
const WARM = 'when: exists(opened), absent: exists(cooled), join: can, within: 20s, publish: { summary: warm }';
const THRICE = 'when: exists(n), count: 3, within: 10s, publish: { summary: thrice }, copy: { last: n }';
const [opened, cooled] = ['opened', 'cooled'].map((name) => (can: unknown) => ({ [name]: true, can }));
const warm = (can: unknown) => ({ summary: 'warm', can });

test('the example: a can that is opened and not put in the fridge is reported after two hours, at an ad break', async () => {
  const home = await kitchen(readFileSync(join(ROOT, 'examples/tomatoes/rules.yaml'), 'utf8'));
  await home.play({ action: 'opened', can: 1, contents: 'tomatoes' }, { action: 'opened', can: 2, contents: 'beans' });
  await home.play(MINUTE, { action: 'placed', place: 'fridge', can: 2 }, { action: 'placed', place: 'table', can: 1 });
  await home.sensor.moveOut();
  await home.pass(2 * HOUR - MINUTE - 5 * SECOND);
  await home.run(home.sensor.moveIn());
  await home.play({ programme: 'ad break' }, 4 * SECOND);
  expect(home.heard).toEqual([]);

  await home.play(10 * SECOND, { programme: 'ad break' }, SETTLE);
  expect(home.summaries()).toEqual([
    { alert: 'getting warm', can: 1, food: 'tomatoes' },
    { show: 'An open can has been getting warm for over two hours.', seconds: 10, food: 'tomatoes' },
  ]);
  expect(home.warnings).toEqual([]);
});

test('a sequence needs its order and one window, which slides to the latest start', async () => {
  const steps = '[{ name: first, when: exists(a) }, { when: exists(b), count: 2 }, exists(c)]';
  const home = await kitchen(
    rules(rule(`sequence: ${steps}, within: 5s, publish: { summary: 1 }, copy: { a: first.a }`)),
  );
  await home.play({ b: 0 }, { a: 1 }, { b: 0 }, { c: 0 }, { b: 0 }, 6 * SECOND, { c: 0 });
  await home.play({ a: 2 }, 3 * SECOND, { a: 3 }, { b: 0 }, { b: 0 }, { a: 4 }, 3 * SECOND, { c: 0 }, { c: 0 }, SETTLE);
  expect(home.summaries()).toEqual([{ summary: 1, a: 3 }]);
});

test('a conjunction takes any order, and an event that fits two steps fills the one that needs it, and other rules', async () => {
  const both = 'all: [{ name: any, when: n > 0 }, { name: big, when: n > 9 }], within: 9s, publish: { summary: both }';
  const home = await kitchen(
    rules(rule(`${both}, copy: { any: any.n, big: big.n }`), rule('when: n > 9, publish: { summary: big }', 'big')),
  );
  await home.play({ n: 10 }, { n: 1 }, { n: 2 }, { n: 20 }, SETTLE);
  expect(home.summaries()).toEqual([
    { summary: 'big' },
    { summary: 'both', any: 1, big: 10 },
    { summary: 'both', any: 2, big: 20 },
    { summary: 'big' },
  ]);
});

test('a join compares as filters do, under another name if a step says so', async () => {
  const steps = '[exists(sold), { when: exists(left), join: tag.item }]';
  const home = await kitchen(rules(rule(`sequence: ${steps}, join: id, within: 9s, publish: { summary: paid }`)));
  await home.play({ sold: 1, id: 7n }, { sold: 1, id: '8' }, { sold: 1 });
  await home.play({ left: 1, tag: { item: 8 } }, { left: 1, tag: { item: typed('short', 7) } }, SETTLE);
  expect(home.summaries()).toEqual([{ summary: 'paid', id: 7n }]);
  expect(home.counts().unjoined).toBe(1);
});

test('a heartbeat ends one wait and starts the next, and nobody sees the probes', async () => {
  const home = await kitchen(
    rules(rule('when: exists(up), absent: exists(up), within: 5s, publish: { summary: down }')),
  );
  const all = [];
  await home.run(home.sensor.subscribe('true', ({ attributes }) => all.push(attributes)));
  await home.play({ up: 1 }, 4 * SECOND, { up: 2 }, 4 * SECOND, { up: 3 }, 20 * SECOND);
  expect(all).toEqual([{ up: 1 }, { up: 2 }, { up: 3 }, { summary: 'down' }]);
});

test.each(['killed', 'cut off'])('a backlog is judged by when it was published, after being %s', async (how) => {
  const home = await kitchen(rules(rule(WARM), rule(THRICE, 'thrice')));
  await home.play(opened(1), opened(2), { n: 1 }, SETTLE);
  (how === 'killed' ? home.kill : home.cut)();
  await home.play(cooled(1), { n: 2 }, { n: 3 }, { n: 4 }, 11 * SECOND, { n: 5 }, 11 * SECOND, { n: 6 }, cooled(2));
  expect(home.heard).toEqual([]);

  if (how === 'killed') expect(await home.start()).toBe(0);
  else home.heal();
  await home.pass(30 * SECOND);
  expect(home.summaries()).toEqual([{ summary: 'thrice', last: 3 }, warm(2)]);
});

test('a long backlog from a publisher whose date is wrong is still waited for, and put in order', async () => {
  const home = await kitchen(rules(rule(WARM)));
  const fridge = await home.connect('fridge@home');
  home.fleet.stepWallClock('fridge@home', HOUR);
  home.kill();
  await home.play(opened(1), SECOND);
  await home.run(Promise.all(Array.from({ length: 4_500 }, () => fridge.publish(cooled(0)))));
  await home.run(fridge.publish(cooled(1)));
  await home.play(SECOND, opened(2), 25 * SECOND);
  await home.start();
  await home.pass(SETTLE);
  expect(home.summaries()).toEqual([warm(2)]);
});

test('an event from a device that was offline meets what came after it', async () => {
  const home = await kitchen(rules(rule(WARM)));
  const opener = await home.connect('opener@home');
  await opener.moveOut();
  for (const can of [1, 2]) void opener.publish(opened(can));
  await home.play(SECOND, cooled(1), 5 * SECOND);
  await home.run(opener.moveIn());
  await home.pass(20 * SECOND);
  expect(home.summaries()).toEqual([warm(2)]);
  expect(home.counts().late).toBe(2);
});

test('an absence is not reported for a time whose events may have expired, unless the rule asks for that', async () => {
  const anyway = rule(`${WARM}, ifUnsure: publish`, 'anyway');
  const home = await kitchen(`eventLease: 10s\n${rules(rule(WARM), anyway)}`);
  await home.play(opened(1), SETTLE);
  home.kill();
  await home.run(home.sensor.publish(cooled(1), { lease: 10 * SECOND }));
  await home.pass(25 * SECOND);
  await home.start();
  await home.play(opened(2), 25 * SECOND);
  expect(home.heard.map(({ attributes, metadata }) => [attributes.can, metadata['correlate-unsure']])).toEqual([
    [1, 'true'],
    [2, undefined],
    [2, undefined],
  ]);
  expect(home.counts().unsure).toBe(2);
});

test('nor for a time from which the mediator dropped events', async () => {
  const home = await kitchen(rules(rule(WARM)), { mediatorLimits: { mailboxTuples: 5 } });
  await home.play(opened(1), SETTLE);
  home.kill();
  await home.play(...[2, 3, 4, 5, 6, 7].map(cooled), 8 * SECOND, cooled(1), SECOND);
  await home.start();
  await home.play(SECOND, opened(8), 25 * SECOND);
  expect(home.summaries()).toEqual([warm(8)]);
  expect(home.counts()).toMatchObject({ unsure: 1, dropped: expect.any(Number) });
});

test('an event waits for a full disk, and counts once if the correlator dies between commit and receipt', async () => {
  const home = await kitchen(rules(rule(THRICE)));
  home.disk.isFull = true;
  await home.play({ n: 1 }, SETTLE);
  home.kill();
  home.disk.isFull = false;
  await home.start();
  home.disk.afterCommit = (size) => size('ids') === 2 && home.kill();
  await home.play({ n: 2 }, SETTLE);
  home.disk.afterCommit = () => {};
  await home.start();
  await home.play({ n: 3 }, SETTLE);
  expect(home.summaries()).toEqual([{ summary: 'thrice', last: 3 }]);
  expect(home.counts()).toMatchObject({ events: 1, repeats: 1 });
});

test('a summary survives a crash before it is sent, and keeps its id if a crash has it sent again', async () => {
  const home = await kitchen(rules(rule('when: exists(n), publish: { summary: 1 }')));
  home.disk.afterCommit = (size) => size('summaries') === 1 && home.kill();
  await home.play({ n: 1 }, SETTLE);
  expect(home.heard).toEqual([]);
  home.disk.afterCommit = () => (home.disk.isFull = true);
  void home.start().catch(() => {});
  await home.pass(SETTLE);
  home.kill();
  Object.assign(home.disk, { isFull: false, afterCommit() {} });
  await home.start();
  await home.pass(SETTLE);
  await home.start();
  await home.play({ n: 2 }, SETTLE);
  const ids = home.heard.map(({ metadata }) => metadata['correlate-id']);
  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 0, 2]);
});

test('a restart keeps the matches of a rule whose pattern is the same, and a new rule trusts no earlier silence', async () => {
  const home = await kitchen(rules(rule(THRICE, 'same'), rule(THRICE, 'changed'), rule(THRICE, 'gone')));
  await home.play({ n: 1 }, { n: 2 }, SETTLE);
  home.kill();
  await home.play({ n: 3, ...opened(1) }, cooled(1), SETTLE);
  await home.start(
    rules(rule(WARM), rule(THRICE.replace('thrice', 'reworded'), 'same'), rule(THRICE.replace('10s', '9s'), 'changed')),
  );
  await home.pass(25 * SECOND);
  expect(home.summaries()).toEqual([{ summary: 'reworded', last: 3 }]);
  expect(home.warnings).toMatchObject([
    { rule: 'changed', discarded: 2 },
    { rule: 'gone', discarded: 2 },
    { rule: 'r', counter: 'unsure' },
  ]);
});

test('rules that feed each other stop when a summary comes back to its origin', async () => {
  const ping = rule('when: exists(n) || summary == "pong", publish: { summary: ping }', 'ping');
  const home = await kitchen(rules(ping, rule('when: summary == "ping", publish: { summary: pong }', 'pong')));
  await home.play({ n: 1 }, 5 * SECOND);
  // As another correlator would pass one on.
  await home.run(
    home.sensor.publish({ n: 2 }, { metadata: { 'correlate-id': 'x', 'correlate-chain': 'correlator@home/ping' } }),
  );
  await home.pass(SETTLE);
  expect(home.summaries()).toEqual([{ summary: 'ping' }, { summary: 'pong' }]);
  expect(home.counts().looped).toBe(2);
});

test("another correlator's summary counts once, however long a chain it claims", async () => {
  const home = await kitchen(rules(rule('when: exists(n), publish: { summary: 1 }')));
  const metadata = { 'correlate-id': 'x', 'correlate-chain': 'y'.repeat(16_330) };
  for (const n of [1, 1]) await home.run(home.sensor.publish({ n }, { metadata }));
  await home.pass(SETTLE);
  expect(home.summaries()).toEqual([{ summary: 1 }]);
});

test('a rule at its limit leaves events out, says so once and then with a count, and recovers', async () => {
  const home = await kitchen(rules(rule(WARM)), { limits: { keptEvents: 2 } });
  await home.play(...[1, 2, 3, 4, 5].map(opened), 25 * SECOND, opened(6), 40 * SECOND);
  expect(home.summaries()).toEqual([1, 2, 6].map(warm));
  expect(home.warnings).toMatchObject([1, 2].map((count) => ({ counter: 'full', rule: 'r', count })));
});

test('a backlog beyond the limits is judged as it comes, with nothing lost and no false absence', async () => {
  const each = rule('when: exists(n), publish: { summary: each }, copy: { n: n }', 'each');
  const home = await kitchen(rules(rule(WARM), each), { limits: { heldEvents: 10, unsentSummaries: 4 } });
  home.kill();
  const numbers = Array.from({ length: 40 }, (_, n) => n);
  await home.play(opened(1), ...numbers.map((n) => ({ n })), cooled(1), 25 * SECOND);
  await home.start();
  await home.pass(SETTLE);
  expect(home.summaries().map(({ n }) => n)).toEqual(numbers);
  expect(home.counts().hurried).toBeGreaterThan(0);
});

test.each([
  ['in 1970', 0],
  ['behind an earlier date', Date.UTC(2027, 0, 1)],
])('after a boot %s, the backlog is judged behind what was kept, and time goes on from there', async (_, date) => {
  const home = await kitchen(rules(rule(WARM)));
  await home.play(opened(1), opened(2), SETTLE);
  home.kill();
  await home.play(5 * SECOND, cooled(1), opened(3), opened(4), 10 * SECOND, cooled(3), 15 * SECOND, cooled(4), MINUTE);
  home.setDate(date);
  await home.start();
  await home.play(opened(5), SETTLE);
  expect(home.summaries()).toEqual([warm(2), warm(4)]);

  home.setDate(Date.UTC(2031, 0, 1));
  await home.start();
  await home.play(10 * SECOND);
  expect(home.summaries()).toHaveLength(2);
  await home.play(15 * SECOND);
  expect(home.summaries()).toEqual([warm(2), warm(4), warm(5)]);
  expect(home.warnings).toEqual([]);
});

test('an absence is still reported after an outage of hours, since events outlast it by default', async () => {
  const home = await kitchen(rules(rule(WARM)));
  await home.play(opened(1), SETTLE);
  home.kill();
  await home.pass(2 * HOUR);
  await home.start();
  await home.pass(SETTLE);
  expect(home.summaries()).toEqual([warm(1)]);
});

test('a summary without a lease is taken by a mediator that allows only short ones', async () => {
  const home = await kitchen(rules(rule(THRICE)), { mediatorLimits: { leaseMs: 10 * MINUTE } });
  await home.play({ n: 1 }, { n: 2 }, { n: 3 }, SETTLE);
  expect(home.summaries()).toEqual([{ summary: 'thrice', last: 3 }]);
});

test('a summary without a lease waits hours for its subscriber', async () => {
  const home = await kitchen(rules(rule(THRICE)));
  const panel = await home.connect('panel@home');
  const seen = [];
  await home.run(panel.subscribe('exists(summary)', ({ attributes }) => seen.push(attributes.last)));
  await home.run(panel.moveOut());
  await home.play({ n: 1 }, { n: 2 }, { n: 3 }, SETTLE);
  home.kill();
  await home.run(home.sensor.close());
  await home.pass(2 * HOUR);
  await home.run(panel.moveIn());
  await home.pass(SETTLE);
  expect(seen).toEqual([3]);
});

test("the chain that comes with an event counts towards its rule's bytes", async () => {
  const home = await kitchen(rules(rule(WARM)), { limits: { keptBytes: 2_000 } });
  const metadata = (id) => ({ 'correlate-id': id, 'correlate-chain': `${'x'.repeat(500)} ${'y'.repeat(500)}` });
  for (const can of ['a', 'b', 'c']) await home.run(home.sensor.publish(opened(can), { metadata: metadata(can) }));
  await home.pass(SETTLE);
  expect(home.counts().full).toBe(2);
});
