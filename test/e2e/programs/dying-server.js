// Does the work once for each order, in a file. With the fate "die" it never replies, and waits to be killed.
import { appendFileSync, readFileSync } from 'node:fs';
import { connect } from 'esperanto-broker';
import { MyService } from '../gen/my-service.js';

const { mediator, ledger, state, fate } = JSON.parse(process.argv[2]);
const hub = await connect({ id: 'hub@north', mediators: [mediator], state, takeover: 'replace' });
await hub.serve(MyService, 'desk', {
  fooA() {},
  fooB({ op }, { key }) {
    const [order] = key.split('/');
    if (!readFileSync(ledger, 'utf8').split('\n').includes(order)) appendFileSync(ledger, `${order}\n`);
    if (fate !== 'die') return { returnValue: op, result: op };
    console.log('committed');
    return new Promise(() => {});
  },
});
console.log('serving');
