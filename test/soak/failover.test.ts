import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { expect, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { COMMAND } from '../support/paths.js';
import { type Cluster, withPostgres } from '../support/postgres.js';
import { startMediatorProcess } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { audit } from './audit.js';
import { Member } from './fleet.js';
import { followRecords, readRecords } from './records.js';

const ROUNDS = Number(process.env.SOAK_FAILOVERS ?? 1);
const IS_SOAK = process.env.SOAK_FAILOVERS !== undefined;
const PATIENCE_MS = 90_000;
/** Long enough for the active mediator to learn of a standby, and to tell its devices. */
const SETTLE_MS = 1_000;

/** A mediator of north, on ports that change with each start. */
class Candidate extends Member {
  constructor(store: string) {
    const flags = ['--domain', 'north', '--store', store, '--listen', '127.0.0.1:0', '--json'];
    super('north', () => [COMMAND, 'mediator', ...flags, ...(IS_SOAK ? [] : ['--failover-after', '2s'])]);
  }

  async addresses() {
    return JSON.parse(await this.running.firstLine());
  }

  async status() {
    return (await (await fetch(`http://${(await this.addresses()).admin}/readyz`)).json()).status;
  }
}

/** Writes to a device that stays away to the end. Once the writer has gone, only the database has those tuples. */
async function writeThrough(id: string, mediator: string, fault: () => Promise<unknown>) {
  const clerk = await connect({ id, mediators: [mediator] });
  const writes: Promise<unknown>[] = [];
  const write = () => writes.push(clerk.space.write({ to: 'till@north', params: { id, n: writes.length } }));
  const writing = setInterval(write, IS_SOAK ? 20 : 100);
  try {
    await sleep(SETTLE_MS + randomInt(IS_SOAK ? 3_000 : 1));
    await fault();
    clearInterval(writing);
    await Promise.all(writes);
    return writes.length;
  } finally {
    clearInterval(writing);
    await clerk.close({ timeout: 1_000 });
  }
}

async function failOver(cluster: Cluster, { isFederated }: { isFederated: boolean }) {
  const [folder, store] = [scratchFolder(), await cluster.createDatabase()];
  let active = new Candidate(store);
  const first = await active.addresses();
  let standby = new Candidate(store);
  await standby.addresses();
  const south = isFederated ? await startMediatorProcess('south', { join: first.federation }) : undefined;
  const pair = [
    { id: 'one@north', to: 'two@north', mediators: [first.address] },
    { id: 'two@north', to: 'one@north', mediators: [(south ?? first).address] },
  ];
  const settings = { folder, seed: 1, stays: true, everyMs: IS_SOAK ? undefined : 200 };
  const devices = pair.map(
    (place) => new Member(place.id, (life) => ['test/soak/worker.js', JSON.stringify({ ...place, ...settings, life })]),
  );

  async function waitUntil(what: string, isSo: () => boolean | Promise<boolean>) {
    for (const deadline = performance.now() + PATIENCE_MS; !(await isSo()); await sleep(IS_SOAK ? 50 : 250)) {
      for (const member of [active, standby, ...devices]) member.checkAlive();
      if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.\n${active.running.stderr()}`);
    }
  }
  const logs = pair.map(({ id }) => followRecords(join(folder, `${id}.sent`)));
  /** Until each device has the reply to a request that it sent after now, or has yet to send. */
  async function callsFlow() {
    const sent = logs.map((log) => log().findLast(({ event }) => event === 'sending')?.n ?? 0);
    await waitUntil('calls flowed', () =>
      logs.every((log, index) => (log().findLast(({ answer }) => answer !== undefined)?.n ?? 0) > sent[index]),
    );
  }
  const someoneIsReady = (...candidates: Candidate[]) =>
    waitUntil('a mediator was ready', async () => {
      const statuses = await Promise.all(candidates.map((candidate) => candidate.status()));
      const ready = candidates[statuses.indexOf('ready')];
      if (ready === standby) [active, standby] = [standby, active];
      return ready !== undefined;
    });

  const seconds: Record<string, number[]> = {};
  async function recovery(fault: string, ...candidates: Candidate[]) {
    const startedAtMs = performance.now();
    await Promise.all([callsFlow(), someoneIsReady(...candidates)]);
    (seconds[fault] ??= []).push(Math.round((performance.now() - startedAtMs) / 100) / 10);
  }
  const replace = (signal: NodeJS.Signals) => async (fault: string) => {
    await Promise.all([active.stop(signal), recovery(fault, standby)]);
    if (IS_SOAK) standby.start();
  };
  const faults: Record<string, (fault: string) => Promise<void>> = {
    'SIGSTOP, and later SIGCONT': async (fault) => {
      active.running.child.kill('SIGSTOP');
      await recovery(fault, standby);
      // Asked while it is frozen, so this is among the first things that it sees on waking.
      const status = standby.status();
      await sleep(100);
      standby.running.child.kill('SIGCONT');
      expect(await status).toBe('standby');
      await waitUntil('it stepped down', () => /now a standby.*\n(?!.*now the active)/s.test(standby.running.stderr()));
    },
    'PostgreSQL crashes and restarts': async (fault) => {
      await cluster.stop('crash');
      await Promise.all([recovery(fault, active, standby), cluster.start()]);
    },
    SIGKILL: replace('SIGKILL'),
    ...(IS_SOAK && {
      SIGTERM: replace('SIGTERM'),
      'PostgreSQL returns after 10 s': async (fault) => {
        await cluster.stop('cleanly');
        await sleep(10_000);
        await Promise.all([recovery(fault, active, standby), cluster.start()]);
      },
    }),
  };

  await callsFlow();
  const written: Record<string, number> = {};
  for (let round = 0; round < ROUNDS; round++) {
    for (const [fault, inflict] of Object.entries(faults)) {
      const id = `clerk-${Object.keys(written).length}@north`;
      await standby.addresses();
      await someoneIsReady(active, standby);
      written[id] = await writeThrough(id, (await active.addresses()).address, () => inflict(fault));
    }
  }

  writeFileSync(join(folder, 'over'), '');
  const till = await connectDevice('till@north', (await active.addresses()).address);
  const read: Record<string, number> = {};
  const strays: unknown[] = [];
  await till.space.subscribe({ to: 'till@north' }, ({ params }) => {
    if (params.n !== (read[params.id] ?? 0)) strays.push(params);
    read[params.id] = params.n + 1;
  });
  await expect.poll(() => read, { timeout: PATIENCE_MS }).toEqual(written);
  await waitUntil('every call had ended', () => devices.every(({ running }) => running.lines().includes('drained')));
  const audits = pair.map(({ id, to }) =>
    audit(readRecords(join(folder, `${id}.sent`)), readRecords(join(folder, `${to}.received`))),
  );
  if (IS_SOAK) {
    const calls = audits.reduce((sum, { counts }) => sum + counts.acknowledged, 0);
    console.log(
      `${calls} calls and ${Object.values(written).reduce((a, b) => a + b)} stored writes. Seconds:`,
      seconds,
    );
  }
  expect([...strays, ...audits.flatMap((result) => result.faults)].slice(0, 20)).toEqual([]);
  for (const { counts } of audits) expect(counts).toMatchObject({ acknowledged: counts.sent, started: counts.sent });
}

withPostgres('failover under load', (cluster) => {
  const timeout = 3 * PATIENCE_MS + ROUNDS * 120_000;
  test(
    'freezing and killing the active mediator, and restarting PostgreSQL, lose and repeat nothing',
    { timeout },
    () => failOver(cluster, { isFederated: false }),
  );
  if (IS_SOAK) test('nor do they in a federation', { timeout }, () => failOver(cluster, { isFederated: true }));
});
