// What the NATS drivers share.
import { connect } from 'nats';
import { startNats } from '../servers.js';

export const TIMEOUT_MS = 30_000;

export async function startBrokers(options, processes, folder) {
  const nats = await startNats(processes, folder, options);
  return { brokers: [nats], settings: { address: nats.address, certificate: nats.certificate } };
}

/** Without `noAsyncTraces` every request captures a stack. The client turns off Nagle's algorithm by itself. */
export const connectTo = ({ address, certificate }, options) =>
  connect({
    servers: address,
    noAsyncTraces: true,
    reconnect: false,
    ...(certificate && { tls: { caFile: certificate } }),
    ...options,
  });

/** A callback is faster than the subscription's iterator. */
export async function listen(connection, subject, handle) {
  connection.subscribe(subject, {
    callback(error, message) {
      if (error) throw error;
      handle(message);
    },
  });
  await connection.flush();
}
