// Books what the scanners report. Usage: node office.js MEDIATOR
import { connect } from 'esperanto-broker';
import { Ledger } from './gen/parcels.js';

const office = await connect({ id: 'office@depot', mediators: [process.argv[2]] });
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => office.close());
await office.serve(Ledger, 'ledger', {
  delivered: ({ parcel }, call) => console.log(`booked ${parcel} from ${call.from}`),
});
