import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ask } from '../crowd.js';
import { residentBytes } from '../processes.js';
import { interleave, medianOf } from '../rounds.js';
import { Missing, startMediator } from '../servers.js';

export const title = 'A mediator that is offered too much';

const PEER = fileURLToPath(new URL('../overload-peer.js', import.meta.url));
const DOMAINS = ['north', 'south'];
const FLOODS = [
  ...['calls', 'events', 'large tuples', 'subscriptions'].map((kind) => ({ kind, domain: 'north' })),
  ...['calls', 'events'].map((kind) => ({ kind, domain: 'south' })),
];
const ALONE = 'Esperanto, a quiet device alone';
/** The mediator that is measured is north's. */
const originOf = (domain) => (domain === 'north' ? '' : ' from another domain');
const tenfoldFrom = (domain) => `Esperanto, offered ten times its peak${originOf(domain)}`;
const describe = ({ kind, domain }) => `a flood of ${kind}${originOf(domain)}`;
const beside = (flood) => `Esperanto, a quiet device beside ${describe(flood)}`;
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

/** Resolves to north's mediator, and to two processes for devices. */
async function startRig({ processes, folder }) {
  const mediator = await startMediator(processes, folder);
  const south = await startMediator(processes, folder, { domain: 'south', flags: ['--join', mediator.federation] });
  return [mediator, ...[0, 1].map(() => processes.start(process.execPath, [PEER, mediator.address, south.address]))];
}

function quietSetups(context) {
  let starting;
  async function startQuiet() {
    const [, quiet, flooder] = await startRig(context);
    await ask(quiet, 'beQuiet');
    return { quiet, flooder };
  }
  async function round(flood) {
    const { quiet, flooder } = await starting;
    if (flood !== undefined) await ask(flooder, 'beginFlood', flood);
    const times = await ask(quiet, 'timeCalls', { ms: 3 * context.ms });
    return { ...times, 'Flood/s': flood && (await ask(flooder, 'endFlood')).perSecond };
  }
  return [undefined, ...FLOODS].map((flood) => ({
    name: flood === undefined ? ALONE : beside(flood),
    async start() {
      await (starting ??= startQuiet());
      return { round: () => round(flood) };
    },
  }));
}

async function whileSlowedDown(mediator, share, work) {
  const stop = slowDown(mediator, share);
  return await work().finally(stop);
}

async function startTenfold(context, domain) {
  if (!existsSync('/proc/self/schedstat')) throw new Missing('Slowing a process down needs /proc.');
  const { ms } = context;
  const [mediator, server, load] = await startRig(context);
  await ask(server, 'serve', { name: 'hub' });
  await ask(load, 'connectCallers', { count: CALLERS, domain });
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
  for (const domain of DOMAINS) {
    const tenfold = { name: tenfoldFrom(domain), start: () => startTenfold(context, domain) };
    rows.push(...(await interleave([tenfold], UNITS, { ...context, warmUp: false })));
  }
  function target(measure, setup, label, bounds) {
    const value = medianOf(rows, setup, label);
    return { measure, unit: UNITS[label], value, ...bounds, ...(value === undefined && { missing: 'it did not run' }) };
  }
  const atMost = Math.max(20, 3 * (medianOf(rows, ALONE, 'p99') ?? 0));
  return {
    rows,
    targets: [
      ...FLOODS.map((flood) => target(`A quiet p99 beside ${describe(flood)}`, beside(flood), 'p99', { atMost })),
      ...DOMAINS.map((domain) =>
        target(`The share of its peak that still completes${originOf(domain)}`, tenfoldFrom(domain), 'Completed', {
          atLeast: 80,
        }),
      ),
    ],
  };
}
