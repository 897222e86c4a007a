// The depot. run.js runs this function against real mediators, and so can the simulator.
import { Depot, NoSuchParcel } from './gen/fleet.js';

const STREETS = ['Harbour Road', 'Mill Lane', 'Station Square'];

export default async function depot(device, { log, signal, sleep }) {
  let deliveries = 0;

  const server = await device.serve(Depot, 'depot', {
    destination({ parcel }) {
      const [, number] = /^P(\d+)$/.exec(parcel) ?? [];
      if (number === undefined) throw new NoSuchParcel({ parcel });
      return `${number} ${STREETS[number % STREETS.length]}`;
    },
    delivered({ parcel }, call) {
      deliveries++;
      log(`${call.from} delivered ${parcel}`);
    },
  });
  log(`serving ${server.address}`);

  for (await sleep(30_000); !signal.aborted; await sleep(30_000)) {
    let inReach = 0;
    for await (const answer of server.clients.locate({}, { timeout: 5_000 })) if (answer.ok) inReach++;
    await server.clients.announce({ text: `${deliveries} parcels delivered, ${inReach} vans in reach` });
  }
}
