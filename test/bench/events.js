// Elvin's workload from publisher to subscriber: 50 subscriptions, of which each event matches 5.
// Usage: node test/bench/events.js [--events N] [--rounds N] [--json]
import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { MATCHES_PER_EVENT, SUBSCRIPTIONS } from './events-workload.js';
import { IN_FLIGHT, percentile } from './measure.js';
import { Processes } from './processes.js';

const COMMAND = fileURLToPath(new URL('../../dist/bundle/esperanto.js', import.meta.url));
const PEER = fileURLToPath(new URL('./events-peer.js', import.meta.url));
/** On one device an event crosses one link. With a device for each subscription it crosses five. */
const SUBSCRIBING_DEVICES = [1, SUBSCRIPTIONS];

function readOptions() {
  const { values } = parseArgs({
    options: {
      events: { type: 'string', default: '30000' },
      rounds: { type: 'string', default: '3' },
      json: { type: 'boolean', default: false },
    },
  });
  const countOf = (name) => {
    if (/^[1-9]\d{0,8}$/.test(values[name])) return Number(values[name]);
    throw new Error(`--${name} is "${values[name]}". Give a whole number above 0.`);
  };
  return { events: countOf('events'), rounds: countOf('rounds'), json: values.json };
}

async function measure(devices, { events, rounds }) {
  const processes = new Processes();
  const data = mkdtempSync(join(tmpdir(), 'esperanto-bench-'));
  const start = (...args) => processes.start(process.execPath, args);
  try {
    const flags = ['--domain', 'north', '--listen', '127.0.0.1:0', '--data', data, '--json'];
    const { address } = await start(COMMAND, 'mediator', ...flags).receive();
    const peers = ['subscriber', 'publisher'].map((role) => start(PEER, role, address, `${devices}`));
    const [subscriber, publisher] = peers;
    await Promise.all(peers.map((peer) => peer.receive()));

    const rates = [];
    // Round 0 warms up.
    for (let round = 0; round <= rounds; round++) {
      const total = { upTo: (round + 1) * events };
      const startMs = performance.now();
      for (const peer of peers) peer.send(total);
      const [{ deliveries }] = await Promise.all([subscriber.receive(), publisher.receive()]);
      if (round > 0) rates.push(events / ((performance.now() - startMs) / 1_000));
      if (deliveries !== total.upTo * MATCHES_PER_EVENT) throw new Error(`${deliveries} deliveries are too many.`);
    }
    const eventsPerSecond = percentile(rates, 50);
    return {
      devices,
      eventsPerSecond,
      deliveriesPerSecond: eventsPerSecond * MATCHES_PER_EVENT,
      slowest: Math.min(...rates),
      fastest: Math.max(...rates),
    };
  } finally {
    await processes.stopAll();
    rmSync(data, { recursive: true, force: true });
  }
}

async function main() {
  const options = readOptions();
  const whole = (number) => Math.round(number).toLocaleString('en');
  if (!options.json) {
    console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]}`);
    console.log(`Median of ${options.rounds} rounds of ${whole(options.events)} events, ${IN_FLIGHT} in flight`);
  }
  for (const devices of SUBSCRIBING_DEVICES) {
    const result = await measure(devices, options);
    console.log(
      options.json
        ? JSON.stringify(result)
        : `${SUBSCRIPTIONS} subscriptions on ${devices} device(s): ${whole(result.eventsPerSecond)} events/s ` +
            `(${whole(result.slowest)} to ${whole(result.fastest)}), ${whole(result.deliveriesPerSecond)} deliveries/s`,
    );
  }
}

await main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
