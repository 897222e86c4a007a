import { execFileSync, spawnSync } from 'node:child_process';
import type { TestContext } from 'vitest';
import { COMMAND, ROOT } from './paths.js';
import { startProgram } from './processes.js';
import { scratchFolder } from './scratch.js';

const PREFIX_LENGTH = 24;

type AtEnd = TestContext['onTestFinished'];

/** Why this machine cannot run tests in network namespaces, if it cannot. */
export function namespaceObstacle() {
  if (process.platform !== 'linux' || process.getuid?.() !== 0) return 'Network namespaces need root on Linux.';
  const probe = 'nsenter --version && ip link add type bridge && ip link add type veth && nft add table inet t';
  const { status, stderr, error } = spawnSync('unshare', ['--net', 'sh', '-c', probe], { encoding: 'utf8' });
  if (status === 0) return undefined;
  return `Network namespaces need util-linux, iproute2, nftables and the right to use them: ${error ?? stderr.trim()}`;
}

/** It has no name and lasts as long as its processes, so it goes with the test, even one that is killed. */
export async function createNamespace(atEnd: AtEnd) {
  const holder = startProgram('unshare', ['--net', 'sh', '-c', 'echo inside && exec cat'], ROOT, atEnd);
  // Until it has spoken, entering this process's namespace would mean entering the machine's own.
  await holder.firstLine();
  const { pid } = holder.child;
  const enter = ['--target', String(pid), '--net'];
  const run = (input: string, ...command: string[]) =>
    execFileSync('nsenter', [...enter, ...command], { input, encoding: 'utf8' });
  return {
    pid,
    /** The arguments that make `nsenter` run a program in it. */
    enter,
    ip: (...commands: string[]) => run(`${commands.join('\n')}\n`, 'ip', '-batch', '-'),
    nft: (rules: string) => run(`${rules}\n`, 'nft', '-f', '-'),
    startNode: (...args: string[]) => startProgram('nsenter', [...enter, process.execPath, ...args], ROOT, atEnd),
  };
}

/** Hosts on one bridge, each in a namespace, as is the bridge. Nothing leads from there to the machine's network. */
export async function createNetwork(atEnd: AtEnd) {
  const hub = await createNamespace(atEnd);
  hub.ip('link add name lan up type bridge');

  async function addHost(address: string) {
    const { pid, ip, nft, startNode } = await createNamespace(atEnd);
    hub.ip(`link add name port${pid} up master lan type veth peer name eth0 netns ${pid}`);
    const takeAddress = (next: string) => void ip(`address add ${next}/${PREFIX_LENGTH} dev eth0`);
    ip('link set lo up', 'link set eth0 up');
    takeAddress(address);
    return {
      address,
      startNode,
      takeAddress,
      loseAddress: () => void ip('address flush dev eth0'),
      /** Silently discards the arriving packets that an nftables expression matches. */
      drop: (match: string) =>
        void nft(`table inet faults { chain arriving { type filter hook input priority 0; ${match} drop; }; }`),
      heal: () => void nft('delete table inet faults'),
      async startMediator(domain: string, join?: string) {
        const flags = ['--domain', domain, '--listen', `${address}:7400`, '--data', scratchFolder(atEnd), '--insecure'];
        const running = startNode(COMMAND, 'mediator', ...flags, '--json', ...(join ? ['--join', join] : []));
        const ready: { address: string; federation: string } = JSON.parse(await running.firstLine());
        return { ...ready, log: running.stderr };
      },
    };
  }
  return { addHost };
}

export type Network = Awaited<ReturnType<typeof createNetwork>>;
