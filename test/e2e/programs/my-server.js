// Serves MyService, and calls its clients back when one says hello. Prints what it sees, one JSON object a line.
import { connect } from 'esperanto-broker';
import { MyService } from '../gen/my-service.js';

const print = (record) => console.log(JSON.stringify(record));
const device = await connect({ id: 'server@north', mediators: [process.argv[2]] });

const server = await device.serve(MyService, 'service', {
  async fooA({ name }, call) {
    print({ fooA: name, from: call.from });
    const rollCall = server.clients.fooC({ info: 'where are you?' });
    for await (const answer of rollCall) print({ fooC: answer });
    print({ complete: rollCall.summary.complete });
    await server.clients.fooD({ weather: 'pluvo ☔' });
  },
  fooB({ op }, call) {
    print({ fooB: op, from: call.from });
    return { returnValue: -op, result: op * 2 };
  },
});

process.once('SIGTERM', () => device.close());
print({ serving: server.address });
