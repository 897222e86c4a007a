// MQTT 3.1.1, whose packets are the smallest, with a topic each way at the same quality of service.
import { once } from 'node:events';
import { MqttClient } from 'mqtt';
import { startMosquitto } from '../servers.js';
import { mqttSocket } from './mqtt-socket.js';
import { callsOver, replyTo } from './own-ids.js';

export async function startBrokers({ qos, tls }, processes, folder) {
  const mosquitto = await startMosquitto(processes, folder, { tls });
  const { host, port, certificate } = mosquitto;
  return { brokers: [mosquitto], settings: { host, port, certificate, qos } };
}

async function subscribe({ qos, ...broker }, topic) {
  const client = new MqttClient(() => mqttSocket(broker), { reconnectPeriod: 0 });
  await once(client, 'connect');
  await client.subscribeAsync(topic, { qos });
  return client;
}

export async function serve(settings, foo) {
  const client = await subscribe(settings, 'foo');
  client.on('message', (_topic, request) => client.publish('re', replyTo(request, foo), { qos: settings.qos }));
}

export async function connectClient(settings) {
  const client = await subscribe(settings, 're');
  const { call, handleReply } = callsOver((request) => client.publish('foo', request, { qos: settings.qos }));
  client.on('message', (_topic, reply) => handleReply(reply));
  return call;
}
