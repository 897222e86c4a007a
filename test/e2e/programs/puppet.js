// A device that serves MyService and does as it is told on stdin. Orders and reports are JSON objects, one a line.
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { connect } from 'esperanto-broker';
import { MyService } from '../gen/my-service.js';

const PATIENCE_MS = 120_000;

const print = (record) => console.log(JSON.stringify(record));
const device = await connect(JSON.parse(process.argv[2]));
const gate = new EventEmitter();

await device.serve(MyService, 'service', {
  fooA: ({ name }) => print({ started: Number(name) }),
  /** Call number 0 runs until it is released. */
  async fooB({ op }, call) {
    print({ started: op });
    if (op === 0) await once(gate, 'release', { signal: call.signal });
    return { returnValue: 0, result: op * 2 };
  },
});

const serviceOf = (id) => device.stub(MyService, `${id}/service`);
const each = ({ first, last }, send) =>
  Promise.all(Array.from({ length: last - first + 1 }, (_, i) => send(first + i)));

const orders = {
  ask: (order) => each(order, async (op) => (await serviceOf(order.to).fooB({ op }, { timeout: PATIENCE_MS })).result),
  async write(order) {
    await each(order, (n) => serviceOf(order.to).fooA({ name: String(n) }, { until: order.until }));
  },
  release: () => void gate.emit('release'),
  status: () => device.status,
};

print({ ready: device.id });
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  // A failure ends the process, and the test shows its stderr.
  Promise.resolve(orders[order.name](order)).then((result) => print({ done: order.id, result }));
}
await device.close();
