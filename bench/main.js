import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError } from 'commander';
import { IN_FLIGHT, percentile } from './measure.js';
import { Processes } from './processes.js';
import { ARGUMENT_BYTES } from './workload.js';

const SETUPS = [
  { name: 'Esperanto, one domain', driver: 'esperanto', options: { domains: 1 } },
  { name: 'Esperanto, two domains', driver: 'esperanto', options: { domains: 2 } },
];
const PEER = fileURLToPath(new URL('./peer.js', import.meta.url));

function wholeNumber(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

/** Resolves to the setup's client, which measures one round whenever it is asked. */
async function start({ driver, options }, processes, dataFolder) {
  const { startBrokers } = await import(`./drivers/${driver}.js`);
  const settings = JSON.stringify(await startBrokers(options, processes, dataFolder));
  await processes.start(process.execPath, [PEER, driver, 'server', settings]).receive();
  const client = processes.start(process.execPath, [PEER, driver, 'client', settings]);
  await client.receive();
  return client;
}

async function measureAll({ rounds, ms }, processes, folder) {
  const runs = [];
  for (const setup of SETUPS) {
    runs.push({ setup, client: await start(setup, processes, mkdtempSync(join(folder, 'data-'))), results: [] });
  }
  // The setups take turns, so that a change in the machine's load falls on all of them. Round 0 warms up.
  for (let round = 0; round <= rounds; round++) {
    for (const { client, results } of runs) {
      client.send({ durationMs: ms });
      const result = await client.receive();
      if (round > 0) results.push(result);
    }
  }
  return runs.map(summarize);
}

function summarize({ setup, results }) {
  const all = (figure) => results.map((result) => Math.round(result[figure]));
  return {
    setup: setup.name,
    p50Us: percentile(all('p50Us'), 50),
    p99Us: percentile(all('p99Us'), 50),
    callsPerSecond: percentile(all('callsPerSecond'), 50),
    slowestCallsPerSecond: Math.min(...all('callsPerSecond')),
    fastestCallsPerSecond: Math.max(...all('callsPerSecond')),
  };
}

function printTable(summaries) {
  const figure = (value) => value.toLocaleString('en');
  const printRow = (name, ...cells) => console.log(name.padEnd(24) + cells.map((cell) => cell.padStart(17)).join(''));
  printRow('', 'round trip p50', 'p99', `calls/s at ${IN_FLIGHT}`, 'range');
  for (const row of summaries) {
    const range = `${figure(row.slowestCallsPerSecond)}–${figure(row.fastestCallsPerSecond)}`;
    printRow(row.setup, `${figure(row.p50Us)} µs`, `${figure(row.p99Us)} µs`, figure(row.callsPerSecond), range);
  }
}

const flags = new Command('npm run bench --')
  .option('--rounds <count>', 'rounds to take the median of', wholeNumber, 5)
  .option('--ms <time>', 'milliseconds for each measurement in a round', wholeNumber, 1_000)
  .option('--json', 'print one object a line')
  .parse()
  .opts();

if (!flags.json) {
  console.log(`reqres long foo(in string op), ${ARGUMENT_BYTES} bytes, median of ${flags.rounds} rounds`);
  const machine = `${availableParallelism()} × ${cpus()[0]?.model ?? 'unknown CPU'}`;
  console.log(`${machine}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)} before the run\n`);
}

const folder = mkdtempSync(join(tmpdir(), 'esperanto-bench-'));
const processes = new Processes();
async function cleanUp() {
  await processes.stopAll();
  rmSync(folder, { recursive: true, force: true });
}
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => cleanUp().then(() => process.kill(process.pid, signal)));
}

try {
  const summaries = await measureAll(flags, processes, folder);
  if (flags.json) for (const summary of summaries) console.log(JSON.stringify(summary));
  else printTable(summaries);
} finally {
  await cleanUp();
}
