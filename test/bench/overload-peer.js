// The devices of the overload suite, as one process. Usage: node overload-peer.js NORTH SOUTH
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { obeyCommands, startMany } from './crowd.js';
import { Measure } from './gen/measure.js';
import { percentile } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const QUIET_PAUSE_MS = 4;
const LARGE_BYTES = 1_000_000;
const OFFER_STEP_MS = 5;
const REFUSED_PAUSE_MS = 100;

const MEDIATORS = { north: process.argv[2], south: process.argv[3] };

const switchOn = (name, domain = 'north') => connect({ id: `${name}@${domain}`, mediators: [MEDIATORS[domain]] });

async function startServer(name) {
  const server = await switchOn(name);
  await server.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
  return server;
}

function callerOf(device, server, options) {
  const stub = device.stub(Measure, `${server}@north/measure`, options);
  return checkedCaller((op) => stub.foo({ op }));
}

/** Keeps so many under way for as long as `goesOn` says, and resolves to how many ended. */
async function keepUp(inFlight, goesOn, work) {
  let ended = 0;
  async function pauseIfRefused(error) {
    if (error.code !== 'resource_exhausted') throw error;
    await sleep(REFUSED_PAUSE_MS);
  }
  async function repeat() {
    while (goesOn()) await work().then(() => ended++, pauseIfRefused);
  }
  await Promise.all(Array.from({ length: inFlight }, repeat));
  return ended;
}

/** Each gives how many to keep under way, and what one of them is. */
const FLOODS = {
  calls: (flooder) => [10_000, callerOf(flooder, 'sink')],
  async events(flooder, sink) {
    await sink.subscribe('load > 0', () => {});
    return [10_000, () => flooder.publish({ load: 1 })];
  },
  async 'large tuples'(flooder, sink) {
    const params = { data: randomBytes(LARGE_BYTES) };
    await sink.space.subscribe({ to: `${sink.id}/large` }, () => {});
    return [32, () => flooder.space.write({ to: `${sink.id}/large`, params })];
  },
  subscriptions(flooder) {
    let count = 0;
    return [2_000, async () => (await flooder.subscribe(`part == ${count++} && weight > 3`, () => {})).close()];
  },
};

let quietCall;
let flood;
let callingDevices = [];

await obeyCommands({
  serve: async ({ name }) => void (await startServer(name)),
  async beQuiet() {
    await startServer('desk');
    quietCall = callerOf(await switchOn('quiet'), 'desk');
  },
  async timeCalls({ ms }) {
    const timesMs = [];
    for (const endMs = performance.now() + ms; performance.now() < endMs; await sleep(QUIET_PAUSE_MS)) {
      const startMs = performance.now();
      await quietCall();
      timesMs.push(performance.now() - startMs);
    }
    return { p50: percentile(timesMs, 50), p99: percentile(timesMs, 99) };
  },
  async beginFlood({ kind, domain }) {
    const devices = [await switchOn('flooder', domain), await startServer('sink')];
    const [inFlight, work] = await FLOODS[kind](...devices);
    flood = { devices, goesOn: true, beganMs: performance.now() };
    flood.ending = keepUp(inFlight, () => flood.goesOn, work);
  },
  async endFlood() {
    flood.goesOn = false;
    const perSecond = (1_000 * (await flood.ending)) / (performance.now() - flood.beganMs);
    for (const device of flood.devices) await device.close();
    return { perSecond };
  },
  async connectCallers({ count, domain }) {
    callingDevices = await startMany(count, count, (n) => switchOn(`caller-${n}`, domain));
  },
  /** Each caller replaces its calls as they end. */
  async peak({ ms, inFlight }) {
    const startMs = performance.now();
    const goesOn = () => performance.now() < startMs + ms;
    const ended = await Promise.all(callingDevices.map((device) => keepUp(inFlight, goesOn, callerOf(device, 'hub'))));
    return { perSecond: (1_000 * ended.reduce((sum, count) => sum + count)) / (performance.now() - startMs) };
  },
  /** Calls at a steady rate, whatever becomes of them. What ends within `settleMs` is counted apart. */
  async offer({ ms, settleMs, perSecond, timeout }) {
    const callers = callingDevices.map((device) => callerOf(device, 'hub', { timeout }));
    const startMs = performance.now();
    const [first, settled] = [0, 1].map(() => ({ offered: 0, completed: 0, refused: 0, timedOut: 0 }));
    const open = new Set();
    function count(outcome) {
      const sinceMs = performance.now() - startMs;
      if (sinceMs <= settleMs + ms) (sinceMs <= settleMs ? first : settled)[outcome]++;
    }
    function failed(error) {
      if (error.code !== 'deadline_exceeded' && error.code !== 'resource_exhausted') throw error;
      count(error.code === 'deadline_exceeded' ? 'timedOut' : 'refused');
    }
    // A stack for each refusal would cost the load generator more than all else.
    Error.stackTraceLimit = 0;
    for (let made = 0; performance.now() < startMs + settleMs + ms; await sleep(OFFER_STEP_MS)) {
      for (const due = ((performance.now() - startMs) * perSecond) / 1_000; made < due; made++) {
        count('offered');
        const calling = callers[made % callers.length]().then(() => count('completed'), failed);
        open.add(calling);
        void calling.then(() => open.delete(calling));
      }
    }
    await Promise.all(open);
    return { first, settled };
  },
});
