// NATS core's own request and reply: at most once, with one shared inbox subscription.
import { connectTo, listen, TIMEOUT_MS } from './nats-client.js';
import { asBuffer } from './own-ids.js';

export { startBrokers } from './nats-client.js';

export const answerOf = ({ data }) => asBuffer(data).readInt32LE();

export async function serve(settings, foo) {
  await respond(await connectTo(settings), foo);
}

export async function respond(connection, foo) {
  await listen(connection, 'foo', (message) => {
    const reply = Buffer.allocUnsafe(4);
    reply.writeInt32LE(foo(asBuffer(message.data).toString()));
    message.respond(reply);
  });
}

export async function connectClient(settings) {
  const connection = await connectTo(settings);
  return (op) => connection.request('foo', Buffer.from(op), { timeout: TIMEOUT_MS }).then(answerOf);
}
