// MQTT 3.1.1 at QoS 1, with a topic each way for each device, and the client's own pings and way of coming back.
import { MqttClient } from 'mqtt';
import { mqttSocket } from '../drivers/mqtt-socket.js';
import { callsOver, replyTo } from '../drivers/own-ids.js';
import { startMosquitto } from '../servers.js';

const QOS = { qos: 1 };

export async function startBroker({ port, tls }, processes, folder) {
  const mosquitto = await startMosquitto(processes, folder, { port, tls });
  return { ...mosquitto, settings: { host: mosquitto.host, port, certificate: mosquitto.certificate } };
}

async function subscribe(broker, clientId, topic) {
  const client = new MqttClient(() => mqttSocket(broker), { clientId });
  // It tries again by itself.
  client.on('error', () => {});
  await new Promise((resolve) => client.once('connect', resolve));
  await client.subscribeAsync(topic, QOS);
  return client;
}

export async function serve(settings, foo) {
  const client = await subscribe(settings, 'server', 'foo/+');
  client.on('message', (topic, request) => client.publish(topic.replace('foo', 're'), replyTo(request, foo), QOS));
}

export async function connectDevice(settings, name, changed) {
  const client = await subscribe(settings, name, `re/${name}`);
  client.on('offline', () => changed(false)).on('connect', () => changed(true));
  const { call, handleReply } = callsOver((request) => client.publish(`foo/${name}`, request, QOS));
  client.on('message', (_topic, reply) => handleReply(reply));
  return call;
}

/** A call that is never answered ends the run. */
export const isTimeout = () => false;
