// The least that NATS core can do for a call: at most once, two fixed subjects, no inbox and no timer for each call.
import { connectTo, listen } from './nats-client.js';
import { asBuffer, callsOver, replyTo } from './own-ids.js';

export { startBrokers } from './nats-client.js';

export async function serve(settings, foo) {
  const connection = await connectTo(settings);
  await listen(connection, 'foo', ({ data }) => connection.publish('re', replyTo(asBuffer(data), foo)));
}

export async function connectClient(settings) {
  const connection = await connectTo(settings);
  const { call, handleReply } = callsOver((request) => connection.publish('foo', request));
  await listen(connection, 're', ({ data }) => handleReply(asBuffer(data)));
  return call;
}
