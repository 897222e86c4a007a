// A publish to one stream on file, with no replicas and no consumer, resolves with the stream's acknowledgement.
import { StorageType } from 'nats';
import { startNats } from '../servers.js';
import { connectTo, TIMEOUT_MS } from './nats-client.js';
import { asBuffer } from './own-ids.js';

const STREAM = 'journal';

export const startBroker = ({ data, syncAlways }, processes, folder) =>
  startNats(processes, folder, { data, syncAlways, jetStream: true });

export async function connectWriter(address) {
  const connection = await connectTo({ address });
  const { streams } = await connection.jetstreamManager();
  await streams.add({ name: STREAM, subjects: [STREAM], storage: StorageType.File });
  const jetStream = connection.jetstream({ timeout: TIMEOUT_MS });
  return (op) => jetStream.publish(STREAM, Buffer.from(op));
}

export async function read(address, handle) {
  const consumer = await (await connectTo({ address })).jetstream().consumers.get(STREAM);
  await consumer.consume({ max_messages: 4_096, callback: ({ data }) => handle(asBuffer(data).toString()) });
}
