// The servers or the clients of the loss suite. Usage: node loss-peer.js SYSTEM server|client HOST PORT PAIRS
// Each pair of a client and its server has two connections of its own, so pairs do not repair each other's losses.
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { MqttClient } from 'mqtt';
import { callsOver, replyTo } from './drivers/own-ids.js';
import { Measure } from './gen/measure.js';
import { percentile } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const QOS = { qos: 1 };
const [system, role, host, port, pairs] = process.argv.slice(2);

const connectDevice = (name) => connect({ id: `${name}@north`, mediators: [`${host}:${port}`], insecure: true });

async function subscribe(topic, handle) {
  const client = new MqttClient(() => connectTcp({ host, port: Number(port), noDelay: true }), { reconnectPeriod: 0 });
  await once(client, 'connect');
  await client.subscribeAsync(topic, QOS);
  return client.on('message', (_topic, message) => handle(message));
}

const SYSTEMS = {
  esperanto: {
    async server(pair) {
      await (await connectDevice(`server-${pair}`)).serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
    },
    async client(pair) {
      const stub = (await connectDevice(`client-${pair}`)).stub(Measure, `server-${pair}@north/measure`);
      return (op) => stub.foo({ op });
    },
  },
  mosquitto: {
    async server(pair) {
      const client = await subscribe(`foo${pair}`, (bytes) => client.publish(`re${pair}`, replyTo(bytes, foo), QOS));
    },
    async client(pair) {
      const { call, handleReply } = callsOver((request) => client.publish(`foo${pair}`, request, QOS));
      const client = await subscribe(`re${pair}`, handleReply);
      return call;
    },
  },
};

async function timeMs(call) {
  const startMs = performance.now();
  await call();
  return performance.now() - startMs;
}

async function callInTurn(call, count) {
  const timesMs = [];
  while (timesMs.length < count) timesMs.push(await timeMs(call));
  return timesMs;
}

/** A late answer holds up no later call. */
async function callSteadily(call, count, everyMs) {
  const timesMs = [];
  const startMs = performance.now();
  while (timesMs.length < count) {
    timesMs.push(timeMs(call));
    await sleep(Math.max(0, startMs + timesMs.length * everyMs - performance.now()));
  }
  return Promise.all(timesMs);
}

const print = (message) => console.log(JSON.stringify(message));
const started = await Promise.all(Array.from({ length: Number(pairs) }, (_, pair) => SYSTEMS[system][role](pair)));
const callers = role === 'client' ? started.map((call) => checkedCaller(call)) : [];
print({ ready: true });

for await (const line of createInterface({ input: process.stdin })) {
  const { calls, everyMs } = JSON.parse(line);
  const timesMs = everyMs
    ? await callSteadily(callers[0], calls, everyMs)
    : (await Promise.all(callers.map((call) => callInTurn(call, calls / callers.length)))).flat();
  print({ p50Ms: percentile(timesMs, 50), p99Ms: percentile(timesMs, 99) });
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
