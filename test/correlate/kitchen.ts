import { onTestFinished } from 'vitest';
import { Correlator } from '../../tools/correlate/correlator.js';
import type { Limits } from '../../tools/correlate/rules.js';
import { parseRules } from '../../tools/correlate/rules-file.js';
import { State } from '../../tools/correlate/state.js';
import { Tally } from '../../tools/correlate/tally.js';
import { silentLogger } from '../../shared/base/log.js';
import { Fleet, type MediatorLimits } from '../../tools/sim/virtual/fleet.js';
import { EVERYONE } from '../../tools/sim/virtual/topology.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';

export const [SECOND, MINUTE, HOUR] = [1_000, 60_000, 3_600_000];
const CORRELATOR = 'correlator@home';

/** A mediator, a correlator and a listener for events with a `summary`, an `alert` or a `show`, in virtual time. */
export async function kitchen(
  source: string,
  { limits = {} as Partial<Limits>, mediatorLimits = {} as MediatorLimits } = {},
) {
  const fleet = new Fleet({
    seed: 1,
    quality: () => ({ delayMs: 2, jitterMs: 0, loss: 0, duplicate: 0 }),
    logFor: () => silentLogger,
  });
  const run = <T>(work: Promise<T>) => fleet.timeline.run(work, HOUR);
  const connect = (id: string, wait = true) =>
    run(fleet.startDevice({ id, mediators: [fleet.addressOf('home')], wait }));
  onTestFinished(() => fleet.timeline.abandon(new Error('The test is over.')));
  await run(fleet.startMediator('home', { limits: mediatorLimits }));
  const sensor = await connect('sensor@home');
  const heard = [];
  const wanted = 'exists(summary) || exists(alert) || exists(show)';
  await run(sensor.subscribe(wanted, (event) => heard.push({ ...event, at: fleet.timeline.nowMs })));

  const tables = new Map<string, Map<string, Uint8Array>>();
  const tableOf = (name: string) => tables.get(name) ?? tables.set(name, new Map()).get(name);
  const disk = { isFull: false, afterCommit: (_: (table: string) => number) => {} };
  const store: RecordStore = {
    async commit(records) {
      if (disk.isFull) throw new Error('The disk is full.');
      for (const { table, key, value } of records) {
        if (value) tableOf(table).set(key, value);
        else tableOf(table).delete(key);
      }
      disk.afterCommit((table) => tableOf(table).size);
    },
    records: async (table) => [...tableOf(table)].map(([key, value]) => ({ key, value })),
    close: async () => {},
  };
  const warnings = [];
  const log = { ...silentLogger, warn: (fields, message) => warnings.push({ ...fields, message }) };
  const kill = () => fleet.crash(CORRELATOR);
  let tally: Tally;

  async function start(text = source) {
    kill();
    const device = await connect(CORRELATOR, false);
    const { clock, random } = fleet.processOn(CORRELATOR);
    tally = new Tally(clock, log);
    const state = await State.open(store, clock, () => tally.warn('unsaved'));
    const parts = { rules: parseRules(text, 'rules.yaml'), device, state, clock, random, log, tally, limits };
    const kept = new Promise<number>((ready, failed) => {
      Correlator.open({ ...parts, ready, failed, published() {} })
        .then((correlator) => correlator.start())
        .catch(failed);
    });
    return run(kept);
  }
  await start();

  return {
    ...{ fleet, run, connect, sensor, heard, warnings, disk, start, kill },
    summaries: () => heard.map(({ attributes }) => attributes),
    counts: () => tally.counts,
    pass: (ms: number) => fleet.timeline.advance(ms),
    setDate: (dateMs: number) => fleet.stepWallClock(CORRELATOR, dateMs - fleet.wallClockOf(CORRELATOR)),
    cut: () => fleet.topology.cut(CORRELATOR, EVERYONE),
    heal: () => fleet.topology.heal(undefined, undefined),
    /** Publishes each event, and lets each number of milliseconds pass. */
    async play(...script: (number | object)[]) {
      for (const item of script)
        await (typeof item === 'number' ? fleet.timeline.advance(item) : run(sensor.publish({ ...item })));
    },
  };
}
