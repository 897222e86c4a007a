// How long a roaming, calling fleet takes to simulate. Each size runs in a process of its own.
import { execFileSync } from 'node:child_process';
import { cpus, loadavg } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const DOMAINS = Array.from({ length: 10 }, (_, index) => `site-${index}`);

/** Each domain has a hub. Its robots call it every 10 s from wherever they are, and move to another domain every 2 min. */
function scenarioOf(devices, duration) {
  const count = Math.round(devices / DOMAINS.length) - 1;
  return JSON.stringify({
    duration,
    domains: DOMAINS,
    devices: DOMAINS.flatMap((home) => [
      `hub@${home}`,
      { id: `robot@${home}`, count, roam: { every: '2m', order: 'random' } },
    ]),
    workload: DOMAINS.map((home) => ({ style: 'reqres', from: `robot@${home}`, to: `hub@${home}`, rate: '1/10s' })),
  });
}

async function simulate(devices, duration) {
  const { parseScenario } = await import('../../dist/tools/sim/scenario/load.js');
  const { runVirtual } = await import('../../dist/tools/sim/virtual/run-virtual.js');
  const { ok, counts } = await runVirtual(parseScenario(scenarioOf(devices, duration), 'bench.yaml'));
  if (!ok || counts.ran !== counts.sent) throw new Error(`The run went wrong: ${JSON.stringify(counts)}`);
  const { user, system } = process.cpuUsage();
  return {
    devices,
    calls: counts.sent,
    handovers: counts.handovers,
    'CPU s': Number(((user + system) / 1e6).toFixed(1)),
    'wall s': Number(process.uptime().toFixed(1)),
    'peak MiB': Math.round(process.resourceUsage().maxRSS / 1024),
  };
}

const { values } = parseArgs({
  options: {
    devices: { type: 'string', default: '100,1000' },
    duration: { type: 'string', default: '10m' },
    child: { type: 'boolean' },
  },
});
if (values.child) console.log(JSON.stringify(await simulate(Number(values.devices), values.duration)));
else {
  const rows = values.devices.split(',').map((devices) => {
    const flags = ['--child', '--devices', devices, '--duration', values.duration];
    return JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), ...flags], { encoding: 'utf8' }));
  });
  console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}, load ${loadavg()[0].toFixed(1)}`);
  console.table(rows.map((row) => ({ ...row, 'CPU ratio': Number((row['CPU s'] / rows[0]['CPU s']).toFixed(1)) })));
}
