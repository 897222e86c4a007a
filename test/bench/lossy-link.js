// Two network namespaces, joined by a link that drops packets. Nothing leads from there to the machine's network.
import { execFileSync, spawnSync } from 'node:child_process';
import { Missing } from './servers.js';

export const BROKER_HOST = '10.0.0.1';
export const DEVICES_HOST = '10.0.0.2';
const MTU = 1_500;
/** A count of drops this far from its expectation is not chance. */
const MOST_DEVIATIONS = 5;

export function requireNamespaces() {
  if (process.platform !== 'linux' || process.getuid() !== 0) throw new Missing('Namespaces need root on Linux.');
  const probe = 'nsenter --version && ip link add type veth && nft add table ip t';
  const { status, stderr, error } = spawnSync('unshare', ['--net', 'sh', '-c', probe], { encoding: 'utf8' });
  if (status === 0) return;
  throw new Missing(`Namespaces need util-linux, iproute2 and nftables: ${error?.message ?? stderr.trim()}`);
}

/** It has no name, and lasts as long as its processes. */
async function createNamespace(processes) {
  const holder = processes.start('unshare', ['--net', 'sh', '-c', 'echo {} && exec cat']);
  // Until it has spoken, entering this process's namespace would mean entering the machine's own.
  await holder.receive();
  const enter = ['--target', String(holder.pid), '--net'];
  // A command that reads nothing must be given nothing: it may exit first, and the write would then fail.
  const run = (command, lines) =>
    execFileSync('nsenter', [...enter, ...command.split(' ')], {
      input: lines && `${lines.join('\n')}\n`,
      encoding: 'utf8',
    });
  return { pid: holder.pid, prefix: ['nsenter', ...enter], run };
}

function configure(side, host) {
  // Segmentation offload would hand the other side many TCP segments as one packet, to be dropped or kept together.
  const device = `link set eth0 mtu ${MTU} gso_max_segs 1 up`;
  side.run('ip -batch -', ['link set lo up', device, `address add ${host}/24 dev eth0`]);
}

/** Packets are dropped as they arrive. One dropped on its way out would fail the sender's `send`, and so tell it. */
function startDropping(side, percent) {
  side.run('nft -f -', [
    'table ip loss {',
    '  counter arrived {}; counter dropped {}; counter merged {};',
    '  chain arriving {',
    '    type filter hook prerouting priority 0;',
    '    iifname != "eth0" accept;',
    '    counter name arrived;',
    `    meta length > ${MTU} counter name merged;`,
    percent > 0 ? `    numgen random mod 100 < ${percent} counter name dropped drop;` : '',
    '  }',
    '}',
  ]);
}

function readCounters(side) {
  const counters = JSON.parse(side.run('nft --json list counters')).nftables.flatMap(({ counter }) => counter ?? []);
  const { bytes } = counters.find(({ name }) => name === 'arrived');
  return { ...Object.fromEntries(counters.map(({ name, packets }) => [name, packets])), bytes };
}

function checkCounters({ arrived, dropped, merged }, percent) {
  const share = percent / 100;
  const deviation = Math.sqrt(arrived * share * (1 - share));
  if (arrived > 0 && merged === 0 && Math.abs(dropped - arrived * share) <= MOST_DEVIATIONS * deviation) return;
  throw new Error(`The link should drop ${percent}% of single packets: ${dropped} of ${arrived}, ${merged} merged.`);
}

/** Throws `Missing` where namespaces cannot be made. The link loses nothing before `start`. */
export async function createLossyLink(processes, percent) {
  requireNamespaces();
  const sides = [await createNamespace(processes), await createNamespace(processes)];
  const [broker, devices] = sides;
  broker.run(`ip link add name eth0 type veth peer name eth0 netns ${devices.pid}`);
  configure(broker, BROKER_HOST);
  configure(devices, DEVICES_HOST);
  return {
    brokerPrefix: broker.prefix,
    devicesPrefix: devices.prefix,
    start: () => sides.forEach((side) => startDropping(side, percent)),
    /** A token bucket each way, behind a queue of a thousand packets. */
    narrow: (rate) =>
      sides.forEach((side) =>
        side.run(`tc qdisc add dev eth0 root tbf rate ${rate} burst ${MTU + 100} limit ${1_000 * MTU}`),
      ),
    blockUdp: () =>
      broker.run('nft -f -', [
        'table ip udp_off { chain c { type filter hook input priority 0; iifname "eth0" meta l4proto udp drop; }; }',
      ]),
    /** Totals of both directions so far. */
    count() {
      const [up, down] = sides.map(readCounters);
      return { arrived: up.arrived + down.arrived, dropped: up.dropped + down.dropped, bytes: up.bytes + down.bytes };
    },
    /** Throws unless each direction has lost its share. */
    check: () => sides.forEach((side) => checkCounters(readCounters(side), percent)),
  };
}
