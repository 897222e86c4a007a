// At least once both ways: requests and replies each pass through a stream, and are acknowledged in and out.
import { AckPolicy, StorageType } from 'nats';
import { startNats } from '../servers.js';
import { connectTo, TIMEOUT_MS } from './nats-client.js';
import { asBuffer, callsOver, replyTo } from './own-ids.js';

const CONSUMER = 'reader';
/** Far more than are in flight, so that no message waits for the next pull. */
const PULL_MESSAGES = 4_096;
const KEPT_MESSAGES = 100_000;
/** An acknowledgement covers all messages before it, which spares the broker a third of its work. */
const ACK_EVERY = 128;

export async function startBrokers(_options, processes, folder) {
  const nats = await startNats(processes, folder, { jetStream: true });
  const settings = { address: nats.address };
  const connection = await connectTo(settings);
  const { streams, consumers } = await connection.jetstreamManager();
  for (const name of ['foo', 're']) {
    // A log in memory is faster than one on file or a work queue, and a mediator does not write calls to disk either.
    await streams.add({ name, subjects: [name], storage: StorageType.Memory, max_msgs: KEPT_MESSAGES });
    await consumers.add(name, { durable_name: CONSUMER, ack_policy: AckPolicy.All, max_ack_pending: -1 });
  }
  await connection.close();
  return { brokers: [nats], settings };
}

const connectJetStream = async (settings) => (await connectTo(settings)).jetstream({ timeout: TIMEOUT_MS });

function acknowledge(message) {
  if (message.seq % ACK_EVERY === 0) message.ack();
}

async function consume(jetStream, stream, callback) {
  const consumer = await jetStream.consumers.get(stream, CONSUMER);
  await consumer.consume({ max_messages: PULL_MESSAGES, callback });
}

export async function serve(settings, foo) {
  const jetStream = await connectJetStream(settings);
  await consume(jetStream, 'foo', (message) => {
    jetStream.publish('re', replyTo(asBuffer(message.data), foo)).then(() => acknowledge(message));
  });
}

export async function connectClient(settings) {
  const jetStream = await connectJetStream(settings);
  // A call does not wait for the stream's acknowledgement. If that fails, the rejection ends the process.
  const { call, handleReply } = callsOver((request) => jetStream.publish('foo', request));
  await consume(jetStream, 're', (message) => {
    handleReply(asBuffer(message.data));
    acknowledge(message);
  });
  return call;
}
