// MQTT 3.1.1, whose packets are the smallest, with a topic each way at the same quality of service.
import { once } from 'node:events';
import { connect } from 'node:net';
import { MqttClient } from 'mqtt';
import { startMosquitto } from '../servers.js';
import { callsOver, replyTo } from './own-ids.js';

export async function startBrokers({ qos }, processes, folder) {
  const mosquitto = await startMosquitto(processes, folder);
  return { brokers: [mosquitto], settings: { host: mosquitto.host, port: mosquitto.port, qos } };
}

async function subscribe({ host, port, qos }, topic) {
  // MQTT.js leaves Nagle's algorithm on, which would add 40 ms to a round trip.
  const client = new MqttClient(() => connect({ host, port, noDelay: true }), { reconnectPeriod: 0 });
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
