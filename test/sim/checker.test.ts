import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Checker } from '../../tools/sim/check/checker.js';
import { BREACHES } from '../../tools/sim/check/verdict.js';
import { parseScenario } from '../../tools/sim/scenario/load.js';
import { ROOT } from '../support/paths.js';

// Each story is a trace written out in full, in seconds. The grace period is 10 s and the lease 30 s.

function story({
  style = 'oneway',
  outages = '',
  faults = '',
  receiver = '{ id: b@south }',
  lease = '30s',
  domains = 'north, south, east',
} = {}) {
  const checker = new Checker(
    parseScenario(
      `{ duration: 5m, grace: 10s, domains: [${domains}], devices: [a@north, ${receiver}], outages: [${outages}],
         faults: [${faults}], workload: { style: ${style}, from: a@north, to: b@south, rate: 1/s, lease: ${lease} } }`,
      'story.yaml',
    ),
  );
  const see = (device: string, at: number, sighting: object) => {
    checker.observe({ device, atMs: at * 1000, flow: 0, ...sighting });
    return steps;
  };
  const steps = {
    ready: (at: number) => see('b@south', at, { kind: 'ready' }),
    sent: (n: number, at: number) => see('a@north', at, { kind: 'sent', n, order: n, checksum: 7 }),
    started: (n: number, at: number, changes = {}) =>
      see('b@south', at, {
        kind: 'started',
        n,
        from: 'a@north',
        order: n,
        checksum: 7,
        late: false,
        answer: 5,
        ...changes,
      }),
    answered: (n: number, at: number, answer = 5) =>
      see('a@north', at, { kind: 'answered', n, from: 'b@south', answer }),
    succeeded: (n: number, at: number, changes = {}) =>
      see('a@north', at, { kind: 'ended', n, ending: { ok: true, ...changes } }),
    failed: (n: number, at: number, changes = {}) =>
      see('a@north', at, {
        kind: 'ended',
        n,
        ending: { ok: false, code: 'deadline_exceeded', mayHaveRun: true, ...changes },
      }),
    /** The breaches found, with their counts. */
    breaches() {
      const { ok, counts } = checker.verdict(400_000, 2);
      const found = BREACHES.filter((breach) => counts[breach] > 0).map((breach) => [breach, counts[breach]]);
      expect(ok).toBe(found.length === 0);
      return Object.fromEntries(found);
    },
  };
  return steps.ready(0);
}

test('a call that runs once and is answered breaks nothing, whichever side reports first', () => {
  expect(story({ style: 'reqres' }).started(0, 1).sent(0, 0).answered(0, 2).succeeded(0, 2).breaches()).toEqual({});
});

test('a second start is a repeat', () => {
  expect(story().sent(0, 0).started(0, 1).succeeded(0, 1).started(0, 9).breaches()).toEqual({ repeated: 1 });
});

test.each([
  ['nothing was wrong', '', { lost: 1 }],
  ['the receiver was away for the whole lease', '{ device: b@south, at: 0, for: 40s }', {}],
  ['the receiver came back for less than the grace period', '{ device: b@south, at: 0, for: 25s }', {}],
  ['the receiver came back in good time', '{ device: b@south, at: 0, for: 15s }', { lost: 1 }],
  ['the sender was away with the only copy', '{ device: a@north, at: 0, for: 40s }', {}],
  ["the receiver's mediator was down", '{ mediator: south, at: 0, for: 40s }', {}],
  ['the two were partitioned', '{ partition: north, at: 0, for: 40s }', {}],
  ['only a bystander was down', '{ mediator: east, at: 0, for: 40s }', { lost: 1 }],
  ['only a bystander was cut off', '{ partition: east, at: 0, for: 40s }', { lost: 1 }],
])('a call that never starts, when %s', (_, outages, breaches) => {
  expect(story({ outages }).sent(0, 0).failed(0, 30).breaches()).toEqual(breaches);
});

const MESH = 'north, south, east';
const LINE = 'north, { name: east, mesh: false }, { name: south, join: east, mesh: false }';
const NATS = '{ name: north, nat: true }, { name: south, nat: true }, east';
const cut = (a, b, at = 0) => `{ link: [${a}, ${b}], at: ${at}s, for: 40s }`;

test.each([
  ['a way round the broken link', MESH, cut('north', 'south'), { lost: 1 }],
  ['both ways broken', MESH, `${cut('north', 'south')}, ${cut('east', 'south')}`, {}],
  ['a way round for long enough', MESH, `${cut('north', 'south')}, ${cut('east', 'south', 15)}`, { lost: 1 }],
  [
    'a way round only through a dead mediator',
    MESH,
    `${cut('north', 'south')}, { mediator: east, at: 0, for: 1m }`,
    {},
  ],
  ['a whole line', LINE, '', { lost: 1 }],
  ['a broken line', LINE, cut('north', 'east'), {}],
  ['a relay between two NATs', NATS, '', { lost: 1 }],
  ['a dead relay between two NATs', NATS, '{ mediator: east, at: 0, for: 40s }', {}],
])('a call that never starts, with %s', (_, domains, outages, breaches) => {
  expect(story({ domains, outages }).sent(0, 0).failed(0, 30).breaches()).toEqual(breaches);
});

test('an event is owed while a broken link parts nobody', () => {
  const missed = (domains) =>
    story({ style: 'notify', domains, outages: cut('north', 'east') })
      .sent(0, 0)
      .succeeded(0, 1);
  expect(missed(MESH).breaches()).toEqual({ lost: 1 });
  expect(missed(LINE).breaches()).toEqual({});
});

test('a slow mediator may hold up what is relayed, and nothing else', () => {
  const faults = '{ kind: throttle, mediator: east, at: 0, for: 40s, by: 1m }';
  const missed = (outages) =>
    story({ domains: `${MESH}, west`, faults, outages })
      .sent(0, 0)
      .failed(0, 30);
  expect(missed('').breaches()).toEqual({ lost: 1 });
  expect(missed(cut('north', 'south')).breaches()).toEqual({});
});

test('a stored call is owed even though its sender has gone', () => {
  const outages = '{ device: a@north, at: 2s, for: 1m }, { device: b@south, at: 0, for: 5s }';
  expect(story({ outages }).sent(0, 0).succeeded(0, 1).breaches()).toEqual({ lost: 1 });
});

test('a stored call may wait for an earlier one that left with its sender', () => {
  const outages = '{ device: a@north, at: 2s, for: 1m }';
  expect(story({ outages }).sent(0, 0).sent(1, 1).succeeded(1, 1).failed(0, 30).breaches()).toEqual({});
});

test('a refused call is not lost, but one that fails for another reason is', () => {
  expect(story().sent(0, 0).failed(0, 0, { code: 'resource_exhausted', mayHaveRun: false }).breaches()).toEqual({});
  expect(story().sent(0, 0).failed(0, 0, { code: 'internal' }).breaches()).toEqual({ lost: 1 });
});

test('a call that expires behind a backlog that is still moving is not lost', () => {
  expect(story().sent(0, 0).sent(1, 1).started(0, 28).succeeded(0, 28).failed(1, 31).breaches()).toEqual({});
});

test('an answer that never comes back is lost, unless the caller was away', () => {
  const timedOut = (outages: string) => story({ style: 'reqres', outages }).sent(0, 0).started(0, 1).failed(0, 30);
  expect(timedOut('').breaches()).toEqual({ lost: 1 });
  expect(timedOut('{ device: a@north, at: 1s, for: 1m }').breaches()).toEqual({});
});

test('an event is not owed to a listener that had not registered', () => {
  const late = () => story({ style: 'notify', receiver: '{ id: b@south, joins: 5s }' }).ready(5);
  expect(late().sent(0, 4).succeeded(0, 4).breaches()).toEqual({});
  expect(late().sent(0, 20).succeeded(0, 20).breaches()).toEqual({ lost: 1 });
});

test.each([
  ['oneway', false, '', { outOfOrder: 1 }],
  ['oneway', true, '{ partition: east, at: 0, for: 3s }', { outOfOrder: 1 }],
  ['notify', false, '{ partition: east, at: 0, for: 3s }', { outOfOrder: 1 }],
  ['notify', true, '', { outOfOrder: 1 }],
  ['notify', true, '{ partition: east, at: 1m, for: 3s }', { outOfOrder: 1 }],
  ['notify', true, '{ partition: east, at: 0, for: 3s }', {}],
])('an overtaken %s, marked late: %s, with outages [%s]', (style, late, outages, breaches) => {
  const sent = story({ style, outages }).sent(0, 0).sent(1, 1).succeeded(0, 1).succeeded(1, 1);
  expect(sent.started(1, 3).started(0, 4, { late }).breaches()).toEqual(breaches);
});

test('a start after the lease is caught', () => {
  expect(story().sent(0, 0).succeeded(0, 1).started(0, 30.01).breaches()).toEqual({ startedAfterLease: 1 });
});

test('a call must end by its deadline', () => {
  expect(story().sent(0, 0).started(0, 1).breaches()).toEqual({ unanswered: 1 });
  expect(story().sent(0, 0).started(0, 1).failed(0, 31).breaches()).toEqual({ unanswered: 1 });
  expect(story({ lease: '1h' }).sent(0, 0).started(0, 1).breaches()).toEqual({});
});

test('mayHaveRun: false must stay true to the end', () => {
  expect(story().sent(0, 0).failed(0, 1, { mayHaveRun: false }).started(0, 2).breaches()).toEqual({
    wrongMayHaveRun: 1,
  });
});

test('damaged arguments, crossed answers, false summaries and uncoded errors are wrong results', () => {
  const wrong = { wrongResults: 1 };
  expect(story().sent(0, 0).started(0, 1, { checksum: 8 }).succeeded(0, 1).breaches()).toEqual(wrong);
  expect(story({ style: 'reqres' }).sent(0, 0).started(0, 1).answered(0, 2, 6).succeeded(0, 2).breaches()).toEqual(
    wrong,
  );
  expect(story({ style: 'solres', lease: '5s' }).sent(0, 0).succeeded(0, 1, { complete: true }).breaches()).toEqual(
    wrong,
  );
  expect(story().sent(0, 0).started(0, 1).failed(0, 2, { code: undefined }).breaches()).toEqual(wrong);
  expect(story().started(0, 1).breaches()).toEqual(wrong);
  expect(story().started(9999, 1).breaches()).toEqual(wrong);
});

test('neighbours must not wait for a distant mediator, unless it holds an earlier call of theirs', () => {
  const neighbours = () =>
    story({ receiver: '{ id: b@south, in: north }', outages: '{ mediator: south, at: 10s, for: 1m }', lease: '1h' });
  expect(neighbours().sent(0, 20).started(0, 21).succeeded(0, 21).breaches()).toEqual({});
  expect(neighbours().sent(0, 20).started(0, 71).succeeded(0, 71).breaches()).toEqual({ stalledLocally: 1 });
  const held = neighbours().sent(0, 9).succeeded(0, 9.5).sent(1, 20).succeeded(1, 21);
  expect(held.started(0, 71).started(1, 71).breaches()).toEqual({});
});

test('the checker imports nothing that it checks', () => {
  const folder = join(ROOT, 'tools/sim/check');
  const files = [...readdirSync(folder), '../plan.ts', '../graph.ts', '../link-quality.ts'];
  const imports = files.flatMap((name) => readFileSync(join(folder, name), 'utf8').match(/(?<=from ')[^']+/g) ?? []);
  expect(imports).toContain('../plan.js');
  // Spelling only words a hint.
  expect(
    imports.filter(
      (path) => !/^(node:|(\.\.\/)+shared\/base\/spelling\.js$|\.\/[\w-]+\.js$|\.\.\/(plan|graph)\.js$)/.test(path),
    ),
  ).toEqual([]);
});
