import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError } from 'commander';
import { Processes } from './processes.js';

const MEDIATOR = fileURLToPath(new URL('./backlog-mediator.js', import.meta.url));
const DEVICE = fileURLToPath(new URL('./backlog-device.js', import.meta.url));
const POLL_MS = 50;

function sizes(text) {
  if (!/^[1-9]\d*(,[1-9]\d*)*$/.test(text)) throw new InvalidArgumentError('Give whole numbers, like 1000,10000.');
  return text.split(',').map(Number);
}

function ask(child) {
  child.send({});
  return child.receive();
}

/** `doomed` are the processes that are killed once the backlog is stored. */
async function measure(count, folder, doomed, lasting) {
  async function startMediator(processes, domain, options) {
    const settings = JSON.stringify({ domain, data: join(folder, domain), ...options });
    const child = processes.start(process.execPath, [MEDIATOR, settings]);
    return { ...child, ...(await child.receive()) };
  }
  const startDevice = (processes, role, { address }) =>
    processes.start(process.execPath, [DEVICE, role, address, `${count}`]);
  const secondsSince = (startMs) => (performance.now() - startMs) / 1000;

  const first = await startMediator(doomed, 'north');
  const idle = await ask(first);
  let startMs = performance.now();
  await startDevice(doomed, 'writer', first).receive();
  const filled = await ask(first);
  const store = { wallS: secondsSince(startMs), cpuS: filled.cpuS - idle.cpuS };
  // The writer dies too, so that nothing but the store can bring the tuples back.
  await doomed.stopAll();
  const fileMb = statSync(join(folder, 'north', 'mediator.db')).size / 1e6;

  startMs = performance.now();
  const north = await startMediator(lasting, 'north');
  const restarted = await ask(north);
  const restart = { wallS: secondsSince(startMs), cpuS: restarted.cpuS };
  assert.equal(restarted.backlog, count, 'The backlog did not survive the restart.');

  const south = await startMediator(lasting, 'south', { join: north.federation });
  const joined = await ask(south);
  startMs = performance.now();
  const reader = startDevice(lasting, 'reader', south);
  await reader.receive();
  let ends;
  while ((ends = [await ask(north), await ask(south)]).some(({ backlog }) => backlog > 0)) await sleep(POLL_MS);
  const drain = { wallS: secondsSince(startMs), cpuS: ends[0].cpuS + ends[1].cpuS - restarted.cpuS - joined.cpuS };
  assert.deepEqual(await ask(reader), { received: count, misplaced: 0 }, 'Tuples came twice or out of order.');

  const sum = (figure) => store[figure] + restart[figure] + drain[figure];
  const phases = { store, restart, drain, total: { wallS: sum('wallS'), cpuS: sum('cpuS') } };
  const peakMb = { storing: filled.peakMb, restarted: ends[0].peakMb, receiving: ends[1].peakMb };
  return { count, phases, peakMb, fileMb };
}

async function run(count) {
  const folder = mkdtempSync(join(tmpdir(), 'esperanto-backlog-'));
  const groups = [new Processes(), new Processes()];
  async function cleanUp() {
    for (const processes of groups) await processes.stopAll();
    rmSync(folder, { recursive: true, force: true });
  }
  const interrupt = (signal) => cleanUp().then(() => process.kill(process.pid, signal));
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  try {
    return await measure(count, folder, ...groups);
  } finally {
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    await cleanUp();
  }
}

function printTable(results) {
  const printLine = (name, cells) => console.log(name.padEnd(30) + cells.map((cell) => cell.padStart(12)).join(''));
  function printRow(name, digits, figureOf) {
    const figures = results.map(figureOf);
    printLine(name, [...figures.map((figure) => figure.toFixed(digits)), (figures.at(-1) / figures[0]).toFixed(1)]);
  }
  printLine('tuples', [...results.map(({ count }) => count.toLocaleString('en')), 'ratio']);
  for (const phase of Object.keys(results[0].phases)) {
    printRow(`${phase}, wall s`, 1, ({ phases }) => phases[phase].wallS);
    printRow(`${phase}, mediators' CPU s`, 1, ({ phases }) => phases[phase].cpuS);
  }
  for (const role of Object.keys(results[0].peakMb)) printRow(`peak RSS MB, ${role}`, 0, ({ peakMb }) => peakMb[role]);
  printRow('database MB', 0, ({ fileMb }) => fileMb);
}

const flags = new Command('npm run bench:backlog --')
  .option('--tuples <counts>', 'the sizes of the backlogs, with commas between', sizes, [100_000, 1_000_000])
  .option('--json', 'print one object a line')
  .parse()
  .opts();

if (!flags.json) {
  const machine = `${availableParallelism()} × ${cpus()[0]?.model ?? 'unknown CPU'}`;
  console.log(`${machine}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)} before the run\n`);
}
const results = [];
for (const count of flags.tuples) {
  results.push(await run(count));
  if (flags.json) console.log(JSON.stringify(results.at(-1)));
}
if (!flags.json) printTable(results);
