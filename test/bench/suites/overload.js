import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ask } from '../crowd.js';
import { residentBytes } from '../processes.js';
import { interleave, medianOf } from '../rounds.js';
import { Missing, startMediator } from '../servers.js';

export const title = 'A mediator that is offered too much';

const PEER = fileURLToPath(new URL('../overload-peer.js', import.meta.url));
const FLOODS = ['calls', 'events', 'large tuples', 'subscriptions'];
const ALONE = 'Esperanto, a quiet device alone';
const TENFOLD = 'Esperanto, offered ten times its peak';
const besideFloodOf = (kind) => `Esperanto, a quiet device beside a flood of ${kind}`;
/** Two cores cannot offer ten times what a mediator carries, so its main thread gets only this share of one. */
const CORE_SHARE = 0.04;
/** While it compiles its code for overload, it has this share, and is offered three times what that carries. */
const WARM_UP_SHARE = 0.15;
const PERIOD_MS = 10;
const CALLERS = 20;
const TIMEOUT_MS = 5_000;

const UNITS = {
  p50: 'ms',
  p99: 'ms',
  'Flood/s': '/s',
  'Peak calls/s': 'calls/s',
  Offered: '×',
  'Completed at first': '%',
  Completed: '%',
  'Timed out': '%',
  'Memory, settled': 'MB',
  'Memory at last': 'MB',
};

/** Returns a function that lets the process run freely again. */
function slowDown({ pid }, share) {
  const usedMs = () => parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8')) / 1e6;
  const [startMs, usedAtStartMs, nothing] = [performance.now(), usedMs(), new Int32Array(new SharedArrayBuffer(4))];
  const timer = setInterval(() => {
    const creditMs = share * (performance.now() - startMs) - (usedMs() - usedAtStartMs);
    if (creditMs > 0) process.kill(pid, 'SIGCONT');
    // Time that it left unused is not made up for.
    Atomics.wait(nothing, 0, 0, Math.min(creditMs, 1.5 * share * PERIOD_MS));
    process.kill(pid, 'SIGSTOP');
  }, PERIOD_MS);
  return () => {
    clearInterval(timer);
    process.kill(pid, 'SIGCONT');
  };
}

function quietSetups({ processes, folder, ms }) {
  let starting;
  async function startRig() {
    const { address } = await startMediator(processes, folder);
    const [quiet, flooder] = [0, 1].map(() => processes.start(process.execPath, [PEER, address]));
    await ask(quiet, 'beQuiet');
    return { quiet, flooder };
  }
  async function round(kind) {
    const { quiet, flooder } = await starting;
    if (kind !== undefined) await ask(flooder, 'beginFlood', { kind });
    const times = await ask(quiet, 'timeCalls', { ms: 3 * ms });
    return { ...times, 'Flood/s': kind && (await ask(flooder, 'endFlood')).perSecond };
  }
  return [undefined, ...FLOODS].map((kind) => ({
    name: kind === undefined ? ALONE : besideFloodOf(kind),
    async start() {
      await (starting ??= startRig());
      return { round: () => round(kind) };
    },
  }));
}

async function whileSlowedDown(mediator, share, work) {
  const stop = slowDown(mediator, share);
  return await work().finally(stop);
}

async function startTenfold({ processes, folder, ms }) {
  if (!existsSync('/proc/self/schedstat')) throw new Missing('Slowing a process down needs /proc.');
  const mediator = await startMediator(processes, folder);
  const [server, load] = [0, 1].map(() => processes.start(process.execPath, [PEER, mediator.address]));
  await ask(server, 'serve', { name: 'hub' });
  await ask(load, 'connectCallers', { count: CALLERS });
  const peakOf = async (inFlight, ms) => (await ask(load, 'peak', { ms, inFlight })).perSecond;
  // Slowed down, it would take minutes to compile its code.
  const perSecond = 3 * WARM_UP_SHARE * (await peakOf(64, 2 * ms));
  const warmUp = { ms: 6 * ms, settleMs: 0, timeout: TIMEOUT_MS / 10, perSecond };
  await whileSlowedDown(mediator, WARM_UP_SHARE, () => ask(load, 'offer', warmUp));
  await peakOf(64, 2 * ms);
  const trials = [];
  for (const inFlight of [16, 64, 256])
    trials.push({ inFlight, peak: await whileSlowedDown(mediator, CORE_SHARE, () => peakOf(inFlight, 3 * ms)) });
  const [{ inFlight }] = trials.sort((a, b) => b.peak - a.peak);

  async function round() {
    const [settleMs, countedMs] = [TIMEOUT_MS, 10 * ms];
    const peak = await peakOf(inFlight, 6 * ms);
    const offering = ask(load, 'offer', { ms: countedMs, settleMs, perSecond: 10 * peak, timeout: TIMEOUT_MS });
    const memoryAfter = (delayMs) => sleep(delayMs).then(() => residentBytes(mediator.pid) / 1e6);
    const [{ first, settled }, firstMb, lastMb] = await Promise.all([
      offering,
      memoryAfter(settleMs),
      memoryAfter(settleMs + countedMs),
    ]);
    const atPeak = (peak * countedMs) / 1_000;
    return {
      'Peak calls/s': peak,
      Offered: settled.offered / atPeak,
      'Completed at first': (100 * first.completed) / ((peak * settleMs) / 1_000),
      Completed: (100 * settled.completed) / atPeak,
      'Timed out': (100 * settled.timedOut) / settled.offered,
      'Memory, settled': firstMb,
      'Memory at last': lastMb,
    };
  }
  return { round: () => whileSlowedDown(mediator, CORE_SHARE, round) };
}

export async function run(context) {
  const rows = await interleave(quietSetups(context), UNITS, context);
  const tenfold = { name: TENFOLD, start: () => startTenfold(context) };
  rows.push(...(await interleave([tenfold], UNITS, { ...context, warmUp: false })));
  function target(measure, setup, label, bounds) {
    const value = medianOf(rows, setup, label);
    return { measure, unit: UNITS[label], value, ...bounds, ...(value === undefined && { missing: 'it did not run' }) };
  }
  const atMost = Math.max(20, 3 * (medianOf(rows, ALONE, 'p99') ?? 0));
  return {
    rows,
    targets: [
      ...FLOODS.map((kind) => target(`A quiet p99 beside a flood of ${kind}`, besideFloodOf(kind), 'p99', { atMost })),
      target('The share of its peak that still completes', TENFOLD, 'Completed', { atLeast: 80 }),
    ],
  };
}
