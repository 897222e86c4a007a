// One end of the stalls suite. Usage: node stalls-peer.js quiet|TROUBLE MEDIATOR
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { sizeFrom, startMany } from './crowd.js';
import { Measure } from './gen/measure.js';
import { IN_FLIGHT, percentile } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const [role, mediator] = process.argv.slice(2);
const RETAINED = sizeFrom('BENCH_RETAINED', 90_000);
const PEERS = sizeFrom('BENCH_PEERS', 20_000);
const SUBSCRIPTIONS = 200;
const OTHERS_CALLS = 100;

const open = (name) => connect({ id: `${name}@north`, mediators: [mediator] });
const anyOf = (count, part) => Array.from({ length: count }, (_, index) => part(index)).join(' || ');
const itemsOf = (length) => Array.from({ length }, (_, n) => ({ n }));

/** Each filter matches its event only by its last term, or at the event's very end. */
async function matching(cases) {
  const [publisher, subscriber] = await Promise.all([open('publisher'), open('subscriber')]);
  let arrived;
  for (const [filter] of cases) await subscriber.subscribe(filter, () => arrived(filter));
  return async () => {
    for (const [filter, event] of cases) {
      const arrival = new Promise((resolve) => (arrived = resolve));
      await publisher.publish(event);
      if ((await arrival) !== filter) throw new Error(`Another filter matched the event for ${filter.slice(0, 40)}.`);
    }
  };
}

/** Each prepares its trouble, and resolves to a function that makes it once. */
const TROUBLES = {
  none: () => () => sleep(1_000),

  filters() {
    const text = 'Cold store four is warm. '.repeat(42_000).slice(0, 1024 * 1024);
    return matching([
      [`some(items, ${anyOf(340, (n) => `n == ${n === 339 ? 49_999 : -1 - n}`)})`, { items: itemsOf(50_000) }],
      ['regex(log, "[a-z]+[0-9]")', { log: `${text}gate7` }],
      [anyOf(100, (n) => `contains(fold-case(text), "gate ${n}!")`), { text: `${text}Gate 99!` }],
    ]);
  },

  decoding: () => matching([['kind == "stock"', { kind: 'stock', items: itemsOf(200_000) }]]),

  async templates() {
    const { space } = await open('writer');
    const params = { items: itemsOf(50_000) };
    return async () => {
      await space.write({ to: 'space:north', params });
      if (!(await space.take({ to: 'space:north', params }))) throw new Error('The template did not match.');
    };
  },

  async retained() {
    const [publisher, subscriber] = await Promise.all([open('publisher'), open('subscriber')]);
    await startMany(RETAINED, IN_FLIGHT, (n) => publisher.publish({ sensor: n, celsius: 4 }, { retain: `s${n}` }));
    return async () => {
      const subscribe = async (n) => {
        let subscribing;
        const wanted = Math.floor(((n + 1) * RETAINED) / SUBSCRIPTIONS) - 1;
        await new Promise((resolve) => (subscribing = subscriber.subscribe(`sensor == ${wanted}`, resolve)));
        return subscribing;
      };
      const subscriptions = await startMany(SUBSCRIPTIONS, SUBSCRIPTIONS, subscribe);
      await Promise.all(subscriptions.map((subscription) => subscription.close()));
    };
  },

  async waiting() {
    const [{ space }] = await Promise.all([open('sender'), open('receiver')]);
    await startMany(PEERS, IN_FLIGHT, (n) => space.write({ to: `receiver@north/peer-${n}`, params: { n } }));
    // V8 compacts its heap a few times after a burst, which is not the cost of waiting.
    await sleep(30_000);
    return () => sleep(10_000);
  },

  async mailbox() {
    const [filler, other] = await Promise.all([open('filler'), open('other')]);
    const isTaken = (device) =>
      device.space.write({ to: 'away@north/jobs', params: { job: 1 } }).then(
        () => true,
        (error) => (error.code === 'resource_exhausted' ? false : Promise.reject(error)),
      );
    return async () => {
      await startMany(IN_FLIGHT, IN_FLIGHT, async () => {
        while (await isTaken(filler));
      });
      const taken = await startMany(OTHERS_CALLS, 1, () => isTaken(other));
      return { takenPercent: (100 * taken.filter(Boolean).length) / OTHERS_CALLS };
    };
  },
};

/** Calls another device once a millisecond, from one line on stdin to the next. */
async function startQuiet() {
  const [server, client] = await Promise.all([open('quiet-server'), open('quiet')]);
  await server.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
  const stub = client.stub(Measure, 'quiet-server@north/measure');
  const call = checkedCaller((op) => stub.foo({ op }));
  for (let count = 0; count < 2_000; count++) await call();
  let [timesMs, calling] = [[], undefined];
  async function keepCalling(times) {
    while (times === timesMs) {
      const startMs = performance.now();
      await call();
      times.push(performance.now() - startMs);
      await sleep(1);
    }
    return { longestMs: percentile(times, 100), p99Ms: percentile(times, 99) };
  }
  return () => {
    timesMs = [];
    const ending = calling;
    calling = ending ? undefined : keepCalling(timesMs);
    return ending;
  };
}

const act = await (role === 'quiet' ? startQuiet() : TROUBLES[role]());
console.log('{}');
createInterface({ input: process.stdin })
  .on('line', async () => console.log(JSON.stringify((await act()) ?? {})))
  // The run is over, however it ended.
  .on('close', () => process.exit());
