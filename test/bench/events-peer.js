// One end of test/bench/events.js. Usage: node events-peer.js publisher|subscriber MEDIATOR SUBSCRIBING_DEVICES
import { createInterface } from 'node:readline';
import { connect } from 'esperanto-broker';
import { Deliveries, fail } from './deliveries.js';
import { eventOf, filterOf, MATCHES_PER_EVENT, SUBSCRIPTIONS, UNITS } from './events-workload.js';
import { IN_FLIGHT } from './measure.js';

const [role, mediator, deviceCount] = process.argv.slice(2);
const switchOn = (name) => connect({ id: `${name}@north`, mediators: [mediator] });

async function startPublisher() {
  const device = await switchOn('publisher');
  let next = 0;
  return async (upTo) => {
    const keepPublishing = async () => {
      while (next < upTo) await device.publish(eventOf(next++));
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, keepPublishing));
    return {};
  };
}

/** Each subscription must get exactly its events, unchanged, once and in order. */
async function startSubscriber() {
  const devices = await Promise.all(Array.from({ length: Number(deviceCount) }, (_, n) => switchOn(`subscriber-${n}`)));
  const deliveries = new Deliveries();
  for (let index = 0; index < SUBSCRIPTIONS; index++) {
    let due = index % UNITS;
    await devices[index % devices.length].subscribe(filterOf(index), ({ attributes }) => {
      const { seq, unit, temp, time } = eventOf(due);
      if (attributes.seq !== seq || attributes.unit !== unit || attributes.temp !== temp || attributes.time !== time)
        fail(`Subscription ${index} was due event ${due}, and got ${JSON.stringify(attributes)}.`);
      due += UNITS;
      deliveries.add();
    });
  }
  return async (upTo) => {
    await deliveries.reach(upTo * MATCHES_PER_EVENT);
    return { deliveries: deliveries.count };
  };
}

const playRound = await (role === 'publisher' ? startPublisher() : startSubscriber());
console.log(JSON.stringify({ ready: true }));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await playRound(JSON.parse(line).upTo)));
}
// Stdin has closed, so the run is over, however it ended.
process.exit();
