// npm run bench -- [SUITE...]. test/bench/README.md has the method, and what a suite exports.
import { accessSync, constants, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, constants as system, cpus, loadavg, tmpdir, totalmem, type } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { drawChart } from './chart.js';
import { Processes } from './processes.js';
import { formatSuite, summarize } from './report.js';
import { findProgram, Missing } from './servers.js';

/** Each is a file in suites/. They run in this order. */
const SUITES = [
  'calls',
  'durable',
  'sizes',
  'paper',
  'air',
  'loss',
  'urgent',
  'handover',
  'fan-out',
  'fleet',
  'overload',
  'stalls',
  'threads',
  'start-up',
  'usage',
  'agent',
];
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

function wholeNumber(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

function words(text) {
  const list = text.split(',').map((word) => word.trim().toLowerCase());
  if (list.includes('')) throw new InvalidArgumentError('Give words with commas between, like esperanto,nats.');
  return list;
}

/** Checked now, and not after minutes of measuring. */
function chartPath(text) {
  // npm runs its scripts in the project's folder, and keeps the user's in INIT_CWD.
  const path = resolve(process.env.INIT_CWD ?? '', text);
  if (!path.endsWith('.svg')) throw new InvalidArgumentError('Give a name that ends in .svg.');
  try {
    accessSync(dirname(path), constants.W_OK);
  } catch {
    throw new InvalidArgumentError(`Cannot write in ${dirname(path)}. Create the folder, or choose another.`);
  }
  return path;
}

function describeMachine() {
  const versions = { Node: process.versions.node };
  for (const name of ['nats-server', 'mosquitto']) {
    try {
      versions[name] = findProgram(name).version;
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      versions[name] = 'missing';
    }
  }
  const { packages } = JSON.parse(readFileSync(new URL('../../package-lock.json', import.meta.url), 'utf8'));
  for (const [name, client] of Object.entries({ 'nats.js': 'nats', 'MQTT.js': 'mqtt', 'grpc-js': '@grpc/grpc-js' })) {
    versions[name] = packages[`node_modules/${client}`]?.version;
  }
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  const hardware = `${availableParallelism()} × ${cpus()[0]?.model.trim() ?? 'unknown CPU'}, ${memory}, ${type()}`;
  return { hardware, versions, load: loadavg()[0] };
}

/** Each suite has its own processes and folder, which end with it, however it ends. */
async function runSuite(name, { rounds, ms, only }) {
  const { title, charted, run } = await import(`./suites/${name}.js`);
  const folder = mkdtempSync(join(tmpdir(), 'esperanto-bench-'));
  const processes = new Processes();
  async function cleanUp() {
    await processes.stopAll();
    rmSync(folder, { recursive: true, force: true });
  }
  // npm passes on a Ctrl-C that the terminal has already delivered, so a second signal must not cut the first short.
  let interrupted;
  const interrupt = (signal) => (interrupted ??= cleanUp().then(() => process.exit(128 + system.signals[signal])));
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  try {
    return { suite: name, title, charted, ...summarize(await run({ rounds, ms, only, processes, folder })) };
  } finally {
    await (interrupted ?? cleanUp());
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}

const command = new Command('npm run bench --')
  .addArgument(new Argument('[suites...]', 'what to measure; by default everything').choices(SUITES))
  .option('--rounds <count>', 'rounds to take the median of', wholeNumber, 3)
  .option('--ms <time>', 'milliseconds for each measurement in a round', wholeNumber, 1_000)
  .option('--only <words>', 'run the setups whose names hold one of these, as in esperanto,nats', words)
  .option('--chart <file>', 'also draw the results, as SVG', chartPath)
  .option('--json', 'print one object a line: the machine, then each suite')
  .parse();
const flags = command.opts();

const machine = describeMachine();
const versions = Object.entries(machine.versions).map((entry) => entry.join(' '));
const notes = [
  `${machine.hardware}; load ${machine.load.toFixed(1)} before the run.`,
  `${versions.join(', ')}.`,
  `Medians, with the lowest and the highest round. Rounds: ${flags.rounds}, with ${flags.ms} ms a measurement.`,
];
console.log(flags.json ? JSON.stringify(machine) : notes.join('\n'));

const results = [];
for (const name of command.args.length > 0 ? command.args : SUITES) {
  if (process.stderr.isTTY) console.error(`\nMeasuring ${name}…`);
  const result = await runSuite(name, flags);
  if (result.rows.length === 0) continue;
  results.push(result);
  console.log(flags.json ? JSON.stringify(result) : `\n${formatSuite(result)}`);
}
if (results.length === 0) {
  command.error(`error: no setup's name holds "${flags.only}" in these suites. Leave out --only to see their setups.`);
}
if (flags.chart) writeFileSync(flags.chart, drawChart(results, notes));
