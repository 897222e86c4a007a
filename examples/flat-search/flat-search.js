// The flat search of the TOPSS paper: close by, about 75 square metres, no more than $1000, and close to a grocery.
// "Close by" follows the user as she crosses Toronto, from one mediator's domain into another's.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, filter, interval } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';

const DOWNTOWN = { lat: 43.6532, lon: -79.3832 };
const HIGH_PARK = { lat: 43.6465, lon: -79.4637 };

const wishes = ({ lat, lon }) => filter`
  near(lat, lon, ${lat}, ${lon}, 3000) && about(size, 75, 25) && at-most(rent, 1000, 200) && at-most(grocery, 300, 700)`;

const FLATS = [
  { street: 'Queen Street', lat: 43.6503, lon: -79.3905, size: 72, rent: 980, grocery: 150 },
  { street: 'King Street', lat: 43.6489, lon: -79.3817, size: 78, rent: 1080, grocery: 250 },
  { street: 'Bay Street', lat: 43.6555, lon: -79.3838, size: 55, rent: 900, grocery: 100 },
  // This landlord keeps the address vague, and the rent is open to offers.
  {
    street: 'off Roncesvalles',
    lat: interval(43.644, 43.65),
    lon: interval(-79.454, -79.447),
    size: 80,
    rent: interval(950, 1150),
    grocery: 200,
  },
];

const folder = mkdtempSync(join(tmpdir(), 'esperanto-flat-search-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const start = (domain, peers) =>
  startMediator({ domain, listen: '127.0.0.1:0', data: join(folder, domain), join: peers });
const centre = await start('centre', []);
const west = await start('west', [centre.federation]);
const agency = await connect({ id: 'agency@centre', mediators: [centre.address] });
const phone = await connect({ id: 'phone@centre', mediators: [centre.address] });

const offers = [];
const search = await phone.subscribe(wishes(DOWNTOWN), (event) => offers.push(event), { threshold: 0.5 });

async function advertise(place) {
  for (const flat of FLATS) await agency.publish(flat, { until: 'consumed' });
  console.log(`${place}:`);
  for (const { attributes, degree } of offers.splice(0).sort((a, b) => b.degree - a.degree)) {
    console.log(`  ${degree.toFixed(2)} ${attributes.street}`);
  }
}

await advertise('Downtown');
await phone.moveIn(west.address);
await search.replace(wishes(HIGH_PARK));
await advertise('High Park');

await Promise.all([agency.close(), phone.close()]);
await Promise.all([west.close(), centre.close()]);
