// npm run bench:match -- [--workload listings|alerts|nearby|intervals] [--count 1000000]
import assert from 'node:assert/strict';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { GCProfiler } from 'node:v8';
import { Matcher } from '../../dist/shared/match/index.js';
import { WORKLOADS, eventsOf, subscriptionsOf } from './match-workloads.js';

/** A million alerts, with their compiled globs, would not fit Node's default heap. */
const DEFAULT_COUNTS = { listings: 1_000_000, alerts: 100_000, nearby: 100_000, intervals: 100_000 };
const EVENTS = 100_000;
const RANKED_EVENTS = 4000;
const CHECKED_EVENTS = 20;
const ROUNDS = 5;
const BATCH = 1000;
/** Above this the oracle's own data would outweigh the index, so results are checked in passing and no scan is timed. */
const MOST_SCANNED = 2_000_000;
/** A prime, so stepping by it removes every id, in scattered order. */
const STRIDE = 15_485_863;

const shown = (value, digits = 0) => value.toLocaleString('en', { maximumFractionDigits: digits });
const report = (label, text) => console.log(`  ${label.padEnd(10)}${text}`);

function usedBytes() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** CPU time counts every thread, the collector's too, and leaves out the time that other processes took. */
class Stopwatch {
  wallMs = 0;
  cpuMs = 0;
  operations = 0;

  time(operations, work) {
    const [cpu, startMs] = [process.cpuUsage(), performance.now()];
    work();
    this.wallMs += performance.now() - startMs;
    const { user, system } = process.cpuUsage(cpu);
    this.cpuMs += (user + system) / 1000;
    this.operations += operations;
  }

  rate(clock) {
    return (this.operations * 1000) / this[clock];
  }

  toString() {
    const digits = this.rate('wallMs') < 100 ? 1 : 0;
    return `${shown(this.rate('wallMs'), digits)}/s (${shown(this.rate('cpuMs'), digits)} per CPU second)`;
  }
}

/** Times each change alone as well as all together. Making the inputs is not timed. */
function timeChanges(label, inputs, change) {
  const stopwatch = new Stopwatch();
  const profiler = new GCProfiler();
  let [longestMs, slow, done] = [0, 0, 0];
  const run = (batch) =>
    stopwatch.time(batch.length, () => {
      let lastMs = performance.now();
      for (const input of batch) {
        change(input, done++);
        const nowMs = performance.now();
        longestMs = Math.max(longestMs, nowMs - lastMs);
        if (nowMs - lastMs > 1) slow++;
        lastMs = nowMs;
      }
    });
  profiler.start();
  const batch = [];
  for (const input of inputs) if (batch.push(input) === BATCH) run(batch.splice(0));
  run(batch);
  const pauseMs = profiler.stop().statistics.reduce((most, { cost }) => Math.max(most, cost / 1000), 0);
  report(label, `${stopwatch}`);
  report(
    '',
    `longest ${shown(longestMs, 1)} ms, ${shown(slow)} over 1 ms; longest collector pause ${shown(pauseMs, 1)} ms`,
  );
}

function* filtersOf(workload, count) {
  for (const { text, options } of subscriptionsOf(workload, count)) yield { text, options };
}

function* scatteredIds(count) {
  for (let step = 0, id = 0; step < count; step++, id = (id + STRIDE) % count) yield id;
}

function check(matcher, workload, count, events) {
  const expected = events.map(() => []);
  let id = 0;
  for (const { conditions } of subscriptionsOf(workload, count)) {
    events.forEach((event, n) => workload.holds(conditions, event) && expected[n].push(id));
    id++;
  }
  const found = events.map((event) => matcher.match(event).sort((a, b) => a - b));
  assert.deepEqual(found, expected);
  report('oracle', `agrees on ${events.length} events, ${expected.flat().length} matches`);
}

/** The index and the scan take turns, so that both meet the same load on the machine. */
function timeMatching(matcher, workload, count, events) {
  const all = count > MOST_SCANNED ? undefined : Array.from(subscriptionsOf(workload, count), (s) => s.conditions);
  const [index, scan] = [new Stopwatch(), new Stopwatch()];
  const find = workload.isRanked ? (event) => matcher.rank(event) : (event) => matcher.match(event);
  let matches = 0;
  globalThis.gc();
  for (let round = 0; round < ROUNDS; round++) {
    index.time(events.length, () => events.forEach((event) => (matches += find(event).length)));
    for (const event of all ? events.slice(round * 4, round * 4 + 4) : []) {
      let found;
      scan.time(1, () => (found = all.filter((conditions) => workload.holds(conditions, event))));
      assert.equal(found.length, matcher.match(event).length);
    }
  }
  report(workload.isRanked ? 'rank' : 'match', `${index}, ${shown(matches / index.operations, 1)} matches an event`);
  if (!all) return;
  const ratio = (clock) => shown(index.rate(clock) / scan.rate(clock));
  report('scan', `${scan}; the index is ${ratio('wallMs')} times as fast (${ratio('cpuMs')} by CPU time)`);
}

function measure(name, count) {
  console.log(`${name}, ${shown(count)} subscriptions`);
  const workload = WORKLOADS[name](count);
  const emptyBytes = usedBytes();
  const matcher = new Matcher();
  timeChanges('add', filtersOf(workload, count), ({ text, options }, id) => matcher.add(id, text, options));
  report('memory', `${shown((usedBytes() - emptyBytes) / count)} bytes a subscription`);
  check(matcher, workload, count, eventsOf(workload, CHECKED_EVENTS));
  timeMatching(matcher, workload, count, eventsOf(workload, workload.isRanked ? RANKED_EVENTS : EVENTS));
  if (count > MOST_SCANNED) report('peak', `${shown((process.resourceUsage().maxRSS * 1024) / 1e9, 2)} GB resident`);
  globalThis.gc();
  timeChanges('remove', scatteredIds(count), (id) => matcher.remove(id));
  report('left', `${shown((usedBytes() - emptyBytes) / 1e6, 1)} MB`);
  assert.equal(matcher.size, 0);
}

const { values } = parseArgs({
  options: { workload: { type: 'string' }, count: { type: 'string' } },
});
const names = values.workload === undefined ? Object.keys(WORKLOADS) : [values.workload];
const countFor = (name) => Number(values.count ?? DEFAULT_COUNTS[name]);
const isValid = (name) => Object.hasOwn(WORKLOADS, name) && Number.isSafeInteger(countFor(name)) && countFor(name) > 0;
if (!names.every(isValid)) {
  console.error(`Usage: npm run bench:match -- [--workload ${Object.keys(WORKLOADS).join('|')}] [--count 1000000]`);
  process.exit(2);
}
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);
for (const name of names) measure(name, countFor(name));
