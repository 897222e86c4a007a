// Many devices in one process, each with a socket of its own. Usage: node fleet-devices.js MEDIATOR NAME COUNT
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { startMany } from './crowd.js';
import { Measure } from './gen/measure.js';
import { checkedCaller, foo } from './workload.js';

const CONNECTING_AT_ONCE = 50;
const CONNECT_MS = 60_000;
const POLL_MS = 50;
const SERVER = 'server@north';

const [mediator, name, count] = process.argv.slice(2);
const switchOn = (id) => connect({ id, mediators: [mediator], timeout: CONNECT_MS });

function callerOf(device) {
  const stub = device.stub(Measure, `${SERVER}/measure`);
  return checkedCaller((op) => stub.foo({ op }));
}

let devices = [];
let losses = 0;
/** Those that have been welcomed since they were last counted, and are still connected. */
const returned = new Set();

const COMMANDS = {
  async serve() {
    const server = await switchOn(SERVER);
    await server.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
  },
  async connect() {
    devices = await startMany(Number(count), CONNECTING_AT_ONCE, async (number) => {
      const device = await switchOn(`${name}-${number}@north`);
      return device.on('status', ({ state }) => {
        if (state === 'connected') return returned.add(device);
        returned.delete(device);
        losses++;
      });
    });
  },
  async callOnce() {
    await startMany(devices.length, CONNECTING_AT_ONCE, (number) => callerOf(devices[number])());
  },
  /** Each device replaces its call as soon as it is answered. */
  async call({ ms }) {
    const endMs = performance.now() + ms;
    let calls = 0;
    let timeouts = 0;
    async function keepCalling(device) {
      const call = callerOf(device);
      do {
        try {
          await call();
          calls++;
        } catch (error) {
          if (error.code !== 'deadline_exceeded') throw error;
          timeouts++;
        }
      } while (performance.now() < endMs);
    }
    await Promise.all(devices.map(keepCalling));
    return { calls, timeouts };
  },
  roll() {
    const result = { losses };
    losses = 0;
    returned.clear();
    return result;
  },
  async return({ ms }) {
    for (const endMs = performance.now() + ms; returned.size < devices.length;) {
      if (performance.now() > endMs) throw new Error(`Only ${returned.size} of ${devices.length} devices are back.`);
      await sleep(POLL_MS);
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  console.log(JSON.stringify((await COMMANDS[request.command](request)) ?? {}));
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
