// Sends a large file between real processes, and tells how much more memory each takes than for a tiny one. Linux only.
// Usage: npm run bench:files -- [MEGABYTES [online|stored|relayed]]
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Processes } from './processes.js';

const COMMAND = fileURLToPath(new URL('../../dist/bundle/esperanto.js', import.meta.url));
const [megabytes = '1000', ...chosen] = process.argv.slice(2);

/** The most memory that a process has had, as long as it lives, and then what it had last. */
function peakMbOf(child) {
  try {
    child.peakMb =
      parseInt(readFileSync(`/proc/${child.pid}/status`, 'utf8').split('VmHWM:')[1]) / 1000 || child.peakMb;
  } catch {
    // It has ended.
  }
  return child.peakMb;
}

async function measure(processes, folder, way) {
  const children = {};
  const start = (name, ...args) => (children[name] = processes.start(process.execPath, [COMMAND, ...args, '--json']));
  const mediator = (domain, ...flags) =>
    start(
      domain,
      'mediator',
      '--domain',
      domain,
      '--listen',
      '127.0.0.1:0',
      '--data',
      join(folder, way, domain),
      ...flags,
    );
  const north = await mediator('north').receive();
  const relay =
    way === 'relayed' ? await mediator('relay', '--join', north.federation, '--no-mesh').receive() : undefined;
  const south = await mediator(
    'south',
    '--join',
    (relay ?? north).federation,
    ...(relay ? ['--no-mesh'] : []),
  ).receive();
  const timer = setInterval(() => Object.values(children).forEach(peakMbOf), 5);

  async function pass(name) {
    const receive = () =>
      start('receiver', 'receive', 'logs', join(folder, way, 'in'), '--id', 'hub@north', '-m', north.address);
    if (way !== 'stored') await receive().logged(/Receiving/);
    const startMs = performance.now();
    const sent = await start('sender', 'send', 'hub@north/logs', join(folder, name), '-m', south.address).receive();
    if (way === 'stored') receive();
    assert.equal((await children.receiver.receive()).sha256, sent.sha256);
    const seconds = (performance.now() - startMs) / 1000;
    const peaks = Object.entries(children).map(([role, child]) => [role, peakMbOf(child)]);
    await children.receiver.kill('SIGTERM');
    return { seconds, peaks: new Map(peaks) };
  }
  const [tiny, large] = [await pass('tiny'), await pass('large')];
  clearInterval(timer);
  const extras = [...large.peaks].map(([role, mb]) => `${role} +${(mb - tiny.peaks.get(role)).toFixed(0)}`);
  console.log(`${way}: ${megabytes} MB in ${large.seconds.toFixed(1)} s. Extra memory in MB: ${extras.join(', ')}`);
}

const folder = mkdtempSync(join(tmpdir(), 'esperanto-bench-'));
const processes = new Processes();
try {
  writeFileSync(join(folder, 'tiny'), 'x');
  for (let written = 0; written < Number(megabytes); written++) appendFileSync(join(folder, 'large'), randomBytes(1e6));
  for (const way of chosen.length > 0 ? chosen : ['online', 'stored', 'relayed']) {
    await measure(processes, folder, way);
    await processes.stopAll();
    rmSync(join(folder, way), { recursive: true });
  }
} finally {
  await processes.stopAll();
  rmSync(folder, { recursive: true, force: true });
}
