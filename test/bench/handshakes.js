// Floods a mediator of its own, on loopback, with handshakes that are never finished, while members use it.
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Processes } from './processes.js';

const CHILD = fileURLToPath(new URL('./handshakes-child.js', import.meta.url));
const SECONDS = 10;
const PHASES = [
  { flood: 'none', perSecond: 0 },
  { flood: 'ignores cookies', perSecond: 10_000 },
  { flood: 'returns cookies', perSecond: 10_000, returnsCookies: true },
];

const folder = mkdtempSync(join(tmpdir(), 'esperanto-handshakes-'));
const processes = new Processes();

async function start(role, settings) {
  const child = processes.start(process.execPath, [CHILD, role, JSON.stringify(settings)]);
  const ask = (request = {}) => {
    child.send(request);
    return child.receive();
  };
  return { ...(await child.receive()), ask };
}

const machine = `${availableParallelism()} × ${cpus()[0]?.model ?? 'unknown CPU'}`;
console.log(`${machine}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)} before the run`);
try {
  const mediator = await start('mediator', { domain: 'north', data: folder });
  const member = await start('member', { mediators: [mediator.address] });
  const flood = await start('flood', { address: mediator.address });
  const rows = {};
  for (const phase of PHASES) {
    const request = { ...phase, seconds: SECONDS };
    const before = await mediator.ask();
    const [hellos, { calls, connectMs }] = await Promise.all([flood.ask(request), member.ask(request)]);
    const after = await mediator.ask();
    rows[phase.flood] = {
      'hellos/s': Math.round(hellos.sentPerSecond),
      'answered/s': Math.round(hellos.answeredPerSecond),
      'RSS MB before': Math.round(before.rssMb),
      'RSS MB after': Math.round(after.rssMb),
      'CPU s': Number((after.cpuS - before.cpuS).toFixed(1)),
      calls,
      'connect ms': Math.round(connectMs),
    };
  }
  console.table(rows);
} finally {
  await processes.stopAll();
  rmSync(folder, { recursive: true, force: true });
}
