import { startRig } from '../call-rig.js';
import { interleave, ratio } from '../rounds.js';

export const title = 'Calls with 64 bytes';

const [ONE_DOMAIN, TWO_DOMAINS] = ['Esperanto, one domain', 'Esperanto, two domains'];
const SETUPS = {
  [ONE_DOMAIN]: { driver: 'esperanto' },
  [TWO_DOMAINS]: { driver: 'esperanto', domains: 2 },
};
const UNITS = {
  'Calls/s': 'calls/s',
  p50: 'µs',
  p99: 'µs',
  'Broker CPU': 'µs',
  'Server CPU': 'µs',
  'Client CPU': 'µs',
};

export async function run(context) {
  const setups = Object.entries(SETUPS).map(([name, options]) => ({
    name,
    async start() {
      const rig = await startRig(options, context);
      async function round() {
        const { p50Us, p99Us } = await rig.roundTrip();
        const { callsPerSecond, brokersUs, serverUs, clientUs } = await rig.throughput();
        const cpu = { 'Broker CPU': brokersUs, 'Server CPU': serverUs, 'Client CPU': clientUs };
        return { 'Calls/s': callsPerSecond, p50: p50Us, p99: p99Us, ...cpu };
      }
      return { round };
    },
  }));
  const rows = await interleave(setups, UNITS, context);
  const targets = [
    { measure: 'Calls/s, two domains against one', atLeast: 0.5, ...ratio(rows, 'Calls/s', TWO_DOMAINS, ONE_DOMAIN) },
  ];
  return { rows, targets };
}
