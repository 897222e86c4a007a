// The hub: serves Dispatch until it is stopped. Usage: node server.js [MEDIATOR]
import { connect } from 'esperanto-broker';
import { Dispatch, OutOfStock } from './gen/warehouse.js';

const LOW_BATTERY = 0.2;
const stock = new Map([['bolt', 100]]);
let reservations = 0;

const hub = await connect({ id: 'hub@north', mediators: [process.argv[2] ?? '127.0.0.1:7400'] });

const server = await hub.serve(Dispatch, 'dispatch', {
  reserve({ sku, count }, call) {
    const left = stock.get(sku) ?? 0;
    if (count > left) throw new OutOfStock({ sku });
    stock.set(sku, left - count);
    console.log(`${call.from} reserved ${count} of ${sku}`);
    return { returnValue: ++reservations, shelf: { x: 3, y: 8 } };
  },

  async report({ battery }, call) {
    console.log(`${call.from} has ${Math.round(battery * 100)}% battery`);
    if (battery >= LOW_BATTERY) return;
    // A robot may stop in an aisle: find out where everyone is, then warn them.
    for await (const answer of server.clients.locate({ zone: 'A' }, { timeout: 5_000 })) {
      if (answer.ok) console.log(`${answer.from} is at ${answer.value.at.x}, ${answer.value.at.y}`);
    }
    await server.clients.alarm({ zone: 'A', level: 1 });
  },
});

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => hub.close());
console.log(`serving ${server.address}`);
