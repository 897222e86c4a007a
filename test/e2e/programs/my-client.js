// Calls MyService, answers its calls, and closes. Prints what it sees, one JSON object a line.
import { EventEmitter, once } from 'node:events';
import { connect } from 'esperanto-broker';
import { MyService } from '../gen/my-service.js';

const print = (record) => console.log(JSON.stringify(record));
const device = await connect({ id: 'client@south', mediators: [process.argv[2]] });
const service = device.stub(MyService, 'server@north/service');
const news = new EventEmitter();

// Its answer also shows that the two mediators have met, so the subscription below reaches both.
print({ fooB: await service.fooB({ op: 21 }) });

await device.listen(MyService, 'server@north/service', {
  fooC({ info }, call) {
    print({ fooC: info, from: call.from });
    return { position: 'Napoli' };
  },
  fooD({ weather }, call) {
    print({ fooD: weather, from: call.from });
    news.emit('weather');
  },
});

await Promise.all([once(news, 'weather'), service.fooA({ name: 'Zamenhof' })]);
await device.close();
