// NATS core's request and reply, with the client's own pings and its own way of coming back.
import { connectTo, TIMEOUT_MS } from '../drivers/nats-client.js';
import { answerOf, respond } from '../drivers/nats-request.js';
import { startNats } from '../servers.js';

const COMES_BACK = { reconnect: true, maxReconnectAttempts: -1 };

export async function startBroker({ port, tls }, processes, folder) {
  const nats = await startNats(processes, folder, { port, tls });
  return { ...nats, settings: { address: nats.address, certificate: nats.certificate } };
}

export async function serve(settings, foo) {
  await respond(await connectTo(settings, COMES_BACK), foo);
}

async function followStatus(connection, changed) {
  for await (const { type } of connection.status()) if (/^(dis|re)connect$/.test(type)) changed(type === 'reconnect');
}

export async function connectDevice(settings, _name, changed) {
  const connection = await connectTo(settings, COMES_BACK);
  void followStatus(connection, changed);
  return (op) => connection.request('foo', Buffer.from(op), { timeout: TIMEOUT_MS }).then(answerOf);
}

export const isTimeout = ({ code }) => code === 'TIMEOUT';
