// The server or the client of one setup, as a process of its own. Usage: node peer.js DRIVER server|client SETTINGS
import { createInterface } from 'node:readline';
import { measureRound } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const [driverName, role, settingsJson] = process.argv.slice(2);
const driver = await import(`./drivers/${driverName}.js`);
const settings = JSON.parse(settingsJson);
const print = (message) => console.log(JSON.stringify(message));

let call;
if (role === 'server') await driver.serve(settings, foo);
else call = checkedCaller(await driver.connectClient(settings));
print({ ready: true });

for await (const line of createInterface({ input: process.stdin })) {
  print(await measureRound(call, JSON.parse(line).durationMs));
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
