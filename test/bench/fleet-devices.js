// Many devices in one process, each with a socket of its own. Usage: node fleet-devices.js DRIVER SETTINGS NAME COUNT
import { setTimeout as sleep } from 'node:timers/promises';
import { obeyCommands, startMany } from './crowd.js';
import { checkedCaller, foo } from './workload.js';

const CONNECTING_AT_ONCE = 50;
const POLL_MS = 50;

const [driverName, settingsJson, name, count] = process.argv.slice(2);
const driver = await import(`./fleets/${driverName}.js`);
const settings = JSON.parse(settingsJson);

let callers = [];
let losses = 0;
/** Those that have connected since they were last counted, and still are. */
const returned = new Set();

await obeyCommands({
  serve: () => driver.serve(settings, foo),
  async connect() {
    callers = await startMany(Number(count), CONNECTING_AT_ONCE, async (number) => {
      const call = await driver.connectDevice(settings, `${name}-${number}`, (isConnected) => {
        if (isConnected) return returned.add(number);
        returned.delete(number);
        losses++;
      });
      return checkedCaller(call);
    });
  },
  async callOnce() {
    await startMany(callers.length, CONNECTING_AT_ONCE, (number) => callers[number]());
  },
  /** All begin at once, and each replaces its call as soon as it is answered. */
  async call({ ms }) {
    const endMs = performance.now() + ms;
    let calls = 0;
    let timeouts = 0;
    async function keepCalling(call) {
      do {
        try {
          await call();
          calls++;
        } catch (error) {
          if (!driver.isTimeout(error)) throw error;
          timeouts++;
        }
      } while (performance.now() < endMs);
    }
    await Promise.all(callers.map(keepCalling));
    return { calls, timeouts };
  },
  roll() {
    const result = { losses };
    losses = 0;
    returned.clear();
    return result;
  },
  async return({ ms }) {
    const endMs = performance.now() + ms;
    while (returned.size < callers.length && performance.now() < endMs) await sleep(POLL_MS);
    return { away: callers.length - returned.size };
  },
});
