// One device of the urgent suite. Usage: node urgent-peer.js ID MEDIATOR OTHER_ID
import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, defineInterface, wire } from 'esperanto-broker';

const EVERY_MS = 200;
const Van = defineInterface('bench.Van', {
  log: { kind: 'oneway', in: { data: wire.octets } },
  stop: { kind: 'reqres', in: { n: wire.long }, returns: wire.long },
});

const [id, mediator, other] = process.argv.slice(2);
const device = await connect({ id, mediators: [mediator], insecure: true });
const stub = device.stub(Van, `${other}/van`);
let loggedBytes = 0;
await device.serve(Van, 'van', { log: ({ data }) => void (loggedBytes += data.length), stop: ({ n }) => n });

const ORDERS = {
  /** Noise, which no compression shortens. */
  async write({ count, bytes }) {
    for (let n = 0; n < count; n++) stub.log({ data: randomBytes(bytes) }).catch(() => {});
    return {};
  },
  async time({ ms }) {
    const timesMs = [];
    for (const endMs = performance.now() + ms; performance.now() < endMs; await sleep(EVERY_MS)) {
      const [n, startMs] = [timesMs.length, performance.now()];
      if ((await stub.stop({ n }, { priority: 'urgent' })) !== n) throw new Error('An answer was wrong.');
      timesMs.push(performance.now() - startMs);
    }
    return { timesMs };
  },
  count: async () => ({ loggedBytes, atMs: performance.now() }),
};

console.log('{}');
for await (const line of createInterface({ input: process.stdin })) {
  const { order, ...terms } = JSON.parse(line);
  console.log(JSON.stringify(await ORDERS[order](terms)));
}
process.exit();
