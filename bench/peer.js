// The server or the client of one setup, as a process of its own. Usage: node peer.js DRIVER_URL server|client SETTINGS
import { createInterface } from 'node:readline';
import { measureRoundTrip, measureThroughput } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const [driverUrl, role, settingsJson] = process.argv.slice(2);
const driver = await import(driverUrl);
const settings = JSON.parse(settingsJson);
const print = (message) => console.log(JSON.stringify(message));

const call = await (role === 'server' ? driver.serve(settings, foo) : driver.connectClient(settings));
print({ ready: true });

const callers = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const { bytes, inFlight, ms } = JSON.parse(line);
  if (!callers.has(bytes)) callers.set(bytes, checkedCaller(call, bytes));
  const caller = callers.get(bytes);
  print(await (inFlight === 1 ? measureRoundTrip(caller, ms) : measureThroughput(caller, ms, inFlight)));
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
