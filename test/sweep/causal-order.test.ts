import { expect, test } from 'vitest';
import { causalBreaches } from './causal-order.js';
import { drawSchedule } from './draw.js';
import { History } from './history.js';

const cut = (forMs, atMs = 0) => ({ kind: 'partition', host: 'north', other: 'south', atMs, forMs });
const crash = (host) => ({ kind: 'crash', host, atMs: 0, forMs: 5_000 });

/** A subscriber gets an effect and its cause, in the order given, 20 s into the run. */
function judge(order, { late = false, faults = [], limits = {} } = {}) {
  const history = new History({ ...drawSchedule(1), devices: [], limits }, () => 0);
  const [publisher, life] = [history.born('ant@north'), history.born('bee@south')];
  const event = (n, past) => ({
    n,
    style: 'publish',
    to: '',
    atMs: 17_000,
    life: publisher,
    past,
    starts: [],
    trail: [],
  });
  const cause = event(1, new Set());
  const events = { cause, effect: event(2, new Set([cause])), stranger: event(3, new Set()) };
  for (const made of Object.values(events)) history.calls.set(made.n, made);
  for (const [serial, name] of order.entries())
    events[name].starts.push({ serial, life, handler: 'first', atMs: 20_000, late: late && name === 'cause' });
  history.faults.push(...faults);
  return causalBreaches(history).map(({ rule }) => rule);
}

test('a cause comes before its effect, and unrelated events in any order', () => {
  expect(judge(['stranger', 'cause', 'effect'])).toEqual([]);
  expect(judge(['effect', 'cause'])).toEqual(['out of order']);
});

test('an overtaken event must both say late and have met a long enough fault', () => {
  const overtaken = (options) => judge(['effect', 'cause'], { late: true, ...options });
  expect(overtaken({ faults: [cut(3_000)] })).toEqual([]);
  expect(overtaken({ faults: [cut(3_000)], late: false })).toEqual(['out of order']);
  for (const faults of [[], [cut(100, 17_000)], [cut(1_500)], [cut(3_000, 21_000)], [crash('bee@south')]])
    expect(overtaken({ faults })).toEqual(['late for no reason']);
});

test('an endless wait outlasts any partition, but not the crash of a mediator', () => {
  const options = { late: true, limits: { causalWaitMs: Infinity } };
  expect(judge(['effect', 'cause'], { ...options, faults: [cut(19_000)] })).toEqual(['late for no reason']);
  expect(judge(['effect', 'cause'], { ...options, faults: [crash('north')] })).toEqual([]);
});

test('while devices only roam, the late mark is itself a breach', () => {
  const faults = [{ kind: 'move out', host: 'bee@south', atMs: 15_000, forMs: 4_000 }];
  expect(judge(['cause', 'effect'], { late: true, faults })).toEqual(['late for no reason']);
});
