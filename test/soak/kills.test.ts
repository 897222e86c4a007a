import { cpSync, mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { scratchFolder } from '../support/scratch.js';
import { audit } from './audit.js';
import { type Member, startFleet } from './fleet.js';
import { readRecords } from './records.js';

const KILLS = Number(process.env.SOAK_KILLS ?? 8);
const SEED = Number(process.env.SOAK_SEED ?? 1);
const LONGEST_PAUSE_MS = 800;
const LONGEST_DOWNTIME_MS = 500;
const PATIENCE_MS = 90_000;
/** More than the line ends that starting processes add. */
const LEAST_RECORD_BYTES = 20;
const FAULTS_SHOWN = 20;

async function killAtRandom(folder: string) {
  const random = seededRandom(SEED, 'kills');
  const below = (limit: number) => Math.floor(random.fraction() * limit);
  const { ring, devices, mediators } = await startFleet(['north', 'south', 'east'], folder, SEED);
  const members = [...mediators, ...devices];

  async function waitUntil(what: string, isSo: () => boolean) {
    for (const deadline = performance.now() + PATIENCE_MS; !isSo(); await sleep(20)) {
      for (const member of members) member.checkAlive();
      if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    }
  }
  const receivedBytes = (id: string) => statSync(join(folder, `${id}.received`), { throwIfNoEntry: false })?.size ?? 0;
  /** Waiting for handlers keeps the kills under load on a machine of any speed. */
  function everyDeviceWorks() {
    const before = ring.map(({ id }) => receivedBytes(id));
    return waitUntil('every device ran a handler', () =>
      ring.every(({ id }, index) => receivedBytes(id) > before[index] + LEAST_RECORD_BYTES),
    );
  }

  const restarts = new Map<Member, Promise<unknown>>();
  const killed = { mediators: 0, devices: 0 };
  let round: Member[] = [];
  try {
    for (let kill = 0; kill < KILLS; kill++) {
      // Each round kills everyone in a new order, and starts from a fleet that has recovered. Within it kills
      // overlap, and some hit a process that is still starting or has several neighbours down.
      if (round.length === 0) {
        await everyDeviceWorks();
        round = [...members, members[below(members.length)], members[below(members.length)]];
      }
      const [victim] = round.splice(below(round.length), 1);
      await Promise.all([restarts.get(victim), sleep(below(LONGEST_PAUSE_MS))]);
      expect((await victim.stop('SIGKILL')).signal, victim.name).toBe('SIGKILL');
      killed[devices.includes(victim) ? 'devices' : 'mediators']++;
      restarts.set(
        victim,
        sleep(below(LONGEST_DOWNTIME_MS)).then(() => victim.start()),
      );
    }
  } finally {
    await Promise.all(restarts.values());
  }

  writeFileSync(join(folder, 'over'), '');
  await waitUntil('every call had ended', () => devices.every(({ running }) => running.lines().includes('drained')));
  for (const member of members) member.checkAlive();
  for (const { code, stderr } of await Promise.all(devices.map((device) => device.stop('SIGTERM')))) {
    expect(code, stderr).toBe(0);
  }
  return { ring, killed };
}

async function soak(folder: string) {
  const { ring, killed } = await killAtRandom(folder);
  const audits = ring.map(({ id, to }) => ({
    id,
    ...audit(readRecords(join(folder, `${id}.sent`)), readRecords(join(folder, `${to}.received`))),
  }));
  const faults = audits.flatMap(({ id, faults }) => faults.map((fault) => `from ${id}: ${fault}`));
  if (process.env.SOAK_KILLS !== undefined) {
    console.log(`Killed ${killed.mediators} mediators and ${killed.devices} devices. ${faults.length} faults.`);
    console.table(Object.fromEntries(audits.map(({ id, counts }) => [id, counts])));
  }
  expect(faults.slice(0, FAULTS_SHOWN)).toEqual([]);
  for (const { id, counts } of audits) expect(counts.acknowledged, id).toBeGreaterThan(1);
}

test(
  `${KILLS} SIGKILLs of mediators and devices under load lose nothing acknowledged (SOAK_SEED=${SEED})`,
  { timeout: 3 * PATIENCE_MS + KILLS * 10_000 },
  async () => {
    const folder = scratchFolder();
    try {
      await soak(folder);
    } catch (error) {
      // The seed repeats the schedule but not the system's timing, so this may be the only evidence.
      const kept = mkdtempSync(join(tmpdir(), 'esperanto-soak-'));
      cpSync(folder, kept, { recursive: true });
      console.error(`The records, state files and data folders are in ${kept}.`);
      throw error;
    }
  },
);
