// The server or the client of one setup, as a process of its own. Usage: node peer.js DRIVER_URL server|client SETTINGS
import { answerRequests } from './measure.js';
import { checkedCaller, foo } from './workload.js';

const [driverUrl, role, settingsJson] = process.argv.slice(2);
const driver = await import(driverUrl);
const settings = JSON.parse(settingsJson);

const call = await (role === 'server' ? driver.serve(settings, foo) : driver.connectClient(settings));
const callers = {};
await answerRequests((bytes) => (callers[bytes] ??= checkedCaller(call, bytes)));
