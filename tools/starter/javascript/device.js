// A van. It has no retries and never asks whether it is online: its calls wait for the network, and run once.
import { Depot } from './gen/fleet.js';

const DEPOT = 'hub@north/depot';

export default async function van(device, { log, random, signal, sleep }) {
  const depot = device.stub(Depot, DEPOT);
  await device.listen(Depot, DEPOT, {
    announce: ({ text }) => log(`the depot says: ${text}`),
    locate: () => ({ x: random() * 100, y: random() * 100 }),
  });

  for (let number = 1; !signal.aborted; number++) {
    const parcel = `P${number}`;
    // A request waits 30 s unless told otherwise, which is less than a van spends out of reach.
    const street = await depot.destination({ parcel }, { timeout: 600_000 });
    log(`taking ${parcel} to ${street}`);
    await sleep(1_000 + random() * 4_000);
    await depot.delivered({ parcel });
  }
}
