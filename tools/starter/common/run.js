// Runs a module such as server.js against real mediators. Usage: node run.js MODULE ID [MEDIATOR...]
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { connect } from 'esperanto-broker';

const [module, id, ...mediators] = process.argv.slice(2);
if (id === undefined) {
  console.error('Name a module and a device, as in: node run.js server.js hub@north 127.0.0.1:7400');
  process.exit(2);
}
const { default: app } = await import(pathToFileURL(module));

const device = await connect({ id, mediators: mediators.length > 0 ? mediators : ['127.0.0.1:7400'] });
const show = ({ state, domain }) => console.log(state === 'connected' ? `connected in ${domain}` : state);
show(device.status);
device.on('status', show);

const stopping = new AbortController();
const { signal } = stopping;
for (const name of ['SIGINT', 'SIGTERM']) {
  process.once(name, () => {
    stopping.abort();
    void device.close();
  });
}

try {
  await app(device, {
    settings: {},
    signal,
    sleep: (ms) => sleep(ms, undefined, { signal }).catch(() => {}),
    now: () => performance.now(),
    random: Math.random,
    log: console.log,
  });
} catch (error) {
  // Closing the device fails the calls that were still under way.
  if (!signal.aborted) throw error;
}
