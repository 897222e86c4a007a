// The server or the device of the air suite. Usage: node air-peer.js server|device SETTINGS
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, defineInterface, wire } from 'esperanto-broker';
import { MqttClient } from 'mqtt';
import { mqttSocket } from './drivers/mqtt-socket.js';

const role = process.argv[2];
const { system, host, port, qos, certificate, keepaliveMs, serverMs } = JSON.parse(process.argv[3]);

const Meter = defineInterface('fleet.Meter', {
  ask: { kind: 'reqres', in: { value: wire.long }, returns: wire.long },
  tell: { kind: 'oneway', in: { value: wire.long } },
});
const TOPICS = { ask: 'hub/meter/ask', tell: 'hub/meter/tell', reply: 'van-7/re' };

const work = (value) => (serverMs > 0 ? sleep(serverMs, value + 1) : value + 1);
const connectDevice = (name) =>
  connect({ id: `${name}@north`, mediators: [`${host}:${port}`], insecure: true, keepalive: keepaliveMs });

function longOf(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32LE(value);
  return bytes;
}

async function connectMqtt(topics) {
  const client = new MqttClient(() => mqttSocket({ host, port, certificate }), {
    protocolVersion: 5,
    keepalive: keepaliveMs / 1_000,
    autoAssignTopicAlias: true,
    properties: { topicAliasMaximum: 10 },
    reconnectPeriod: 0,
  });
  await once(client, 'connect');
  await client.subscribeAsync(topics, { qos });
  return client;
}

const SYSTEMS = {
  esperanto: {
    async server() {
      const handle = ({ value }) => work(value);
      await (await connectDevice('hub')).serve(Meter, 'meter', { ask: handle, tell: handle });
    },
    async device() {
      const meter = (await connectDevice('van-7')).stub(Meter, 'hub@north/meter');
      return { ask: (value) => meter.ask({ value }), tell: (value) => meter.tell({ value }) };
    },
  },
  // Calls are lone, so a reply needs no id, and its topic is agreed beforehand. That leaves MQTT the fewest bytes.
  mosquitto: {
    async server() {
      const client = await connectMqtt([TOPICS.ask, TOPICS.tell]);
      client.on('message', async (topic, bytes) => {
        if (topic === TOPICS.ask) client.publish(TOPICS.reply, longOf(await work(bytes.readInt32LE())), { qos });
      });
    },
    async device() {
      const client = await connectMqtt([TOPICS.reply]);
      async function ask(value) {
        client.publish(TOPICS.ask, longOf(value), { qos });
        return (await once(client, 'message'))[1].readInt32LE();
      }
      return { ask, tell: (value) => client.publishAsync(TOPICS.tell, longOf(value), { qos }) };
    },
  },
};

const calls = await SYSTEMS[system][role]();
console.log('{}');
for await (const line of createInterface({ input: process.stdin })) {
  const { method, value } = JSON.parse(line);
  const answer = await calls[method](value);
  if (method === 'ask' && answer !== value + 1) throw new Error(`The answer to ${value} was ${answer}.`);
  console.log('{}');
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
