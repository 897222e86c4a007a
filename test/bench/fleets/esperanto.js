// A fleet's driver says how one system starts, serves and connects a device. The suite measures.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'esperanto-broker';
import { Measure } from '../gen/measure.js';

const MEDIATOR = fileURLToPath(new URL('./mediator.js', import.meta.url));
const CONNECT_MS = 60_000;
const SERVER = 'server@north';

export async function startBroker({ port, keepalive }, processes, folder) {
  const address = `127.0.0.1:${port}`;
  const child = processes.start(process.execPath, [MEDIATOR, address, join(folder, `data-${port}`)]);
  await child.receive();
  return { ...child, settings: { address, keepalive } };
}

const switchOn = ({ address, keepalive }, id) => connect({ id, mediators: [address], keepalive, timeout: CONNECT_MS });

export async function serve(settings, foo) {
  const server = await switchOn(settings, SERVER);
  await server.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
}

/** Resolves to a function from the argument to a promise of the answer. `changed` hears whether it is connected. */
export async function connectDevice(settings, name, changed) {
  const device = await switchOn(settings, `${name}@north`);
  device.on('status', ({ state }) => changed(state === 'connected'));
  const stub = device.stub(Measure, `${SERVER}/measure`);
  return (op) => stub.foo({ op });
}

export const isTimeout = ({ code }) => code === 'deadline_exceeded';
