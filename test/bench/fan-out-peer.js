// One end of the fan-out suite. Usage: node fan-out-peer.js esperanto|mqtt publisher|subscribers BROKER SUBSCRIBERS [CERTIFICATE]
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { startMany } from './crowd.js';
import { Deliveries, fail } from './deliveries.js';
import { mqttSocket } from './drivers/mqtt-socket.js';
import { IN_FLIGHT } from './measure.js';
import { ARGUMENT_BYTES } from './workload.js';

const CONNECTING_AT_ONCE = 50;
const TOPIC = 'news';

const [system, role, broker, count, certificate] = process.argv.slice(2);
const payloads = [];
const payloadOf = (number) => (payloads[number] ??= `${number}`.padStart(ARGUMENT_BYTES, 'x'));

const CLIENTS = {
  async esperanto(name) {
    const { connect } = await import('esperanto-broker');
    const device = await connect({ id: `${name}@north`, mediators: [broker] });
    return {
      publish: (text) => device.publish({ topic: TOPIC, text }),
      subscribe: (handler) => device.subscribe(`topic == "${TOPIC}"`, ({ attributes }) => handler(attributes.text)),
    };
  },
  async mqtt(name) {
    const { MqttClient } = await import('mqtt');
    const [host, port] = broker.split(':');
    // The client's own debug logging costs time even when it is off.
    const options = { clientId: name, reconnectPeriod: 0, log: () => {} };
    const client = new MqttClient(() => mqttSocket({ host, port: Number(port), certificate }), options);
    await once(client, 'connect');
    return {
      publish: (text) => client.publishAsync(TOPIC, text, { qos: 1 }),
      subscribe(handler) {
        client.on('message', (_topic, payload) => handler(payload.toString()));
        return client.subscribeAsync(TOPIC, { qos: 1 });
      },
    };
  },
};

async function startPublisher() {
  const { publish } = await CLIENTS[system]('publisher');
  let next = 0;
  return (upTo) => {
    const keepPublishing = async () => {
      while (next < upTo) await publish(payloadOf(next++));
    };
    return Promise.all(Array.from({ length: Math.min(IN_FLIGHT, upTo - next) }, keepPublishing));
  };
}

/** Each subscriber has a connection of its own, and must get every event unchanged, once and in order. */
async function startSubscribers() {
  const deliveries = new Deliveries();
  await startMany(Number(count), CONNECTING_AT_ONCE, async (number) => {
    const { subscribe } = await CLIENTS[system](`subscriber-${number}`);
    let due = 0;
    await subscribe((text) => {
      if (text !== payloadOf(due)) fail(`Subscriber ${number} was due event ${due}, and got ${text}.`);
      due++;
      deliveries.add();
    });
  });
  return async (upTo) => {
    await deliveries.reach(upTo * Number(count));
  };
}

const play = await (role === 'publisher' ? startPublisher() : startSubscribers());
console.log('{}');
for await (const line of createInterface({ input: process.stdin })) {
  await play(JSON.parse(line).upTo);
  console.log('{}');
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
