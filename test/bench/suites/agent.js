import { execFileSync, execSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findPython, grpcObstacle, protocCommand } from '../../support/grpc-tools.js';
import { cpuMicroseconds } from '../processes.js';
import { interleave, ratio } from '../rounds.js';
import { Missing, startMediator } from '../servers.js';

export const title = 'Python and C++ through agents, beside direct gRPC';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const [COMMAND, IDL] = [here('../../../dist/bundle/esperanto.js'), here('../../../idl/measure.eidl')];
const IN_FLIGHT = 16;
/** An agent's code is optimised only after some thousands of calls. */
const WARM_UP_ROUNDS = 6;
const UNITS = { 'Round trip p50': 'µs', 'Calls/s': '', "Caller's agent, CPU": 'µs', "Server's agent, CPU": 'µs' };

/** Each builds the peer in a folder that has the generated code, and gives the command that runs it. */
const LANGUAGES = {
  Python: { need: 'python', build: () => [findPython(), here('../agent/peer.py')] },
  'C++': {
    need: 'cpp',
    build(cwd) {
      const script =
        'c++ -std=c++17 -O2 -I. -o peer "$0" measure/v1/*.cc $(pkg-config --cflags --libs grpc++ protobuf)';
      execFileSync('sh', ['-c', script, here('../agent/peer.cc')], { cwd });
      return [join(cwd, 'peer')];
    },
  },
};

/** What the agents are told, if there are any. */
const WAYS = {
  direct: undefined,
  agents: { serving: '', hasState: false },
  'agents, pipelined': { serving: ',pipelined', hasState: false },
  'agents with state files': { serving: '', hasState: true },
};

function buildPeer({ need, build }, folder) {
  const obstacle = grpcObstacle(need);
  if (obstacle) throw new Missing(obstacle);
  const cwd = join(folder, need);
  execFileSync(process.execPath, [COMMAND, 'compile', IDL, '--target', 'proto', '--out', cwd]);
  execSync(protocCommand(need, ['measure/v1/measure.proto']), { cwd });
  return { command: build(cwd), env: { ...process.env, PYTHONPATH: cwd } };
}

async function startSetup({ command: [program, ...args], env }, way, { processes, folder, ms }) {
  const cwd = mkdtempSync(join(folder, 'setup-'));
  const peer = (...role) => processes.start(program, [...args, ...role], { cwd, env });
  await peer('serve', 'unix:server.sock').receive();
  const agents = way ? await startAgents(way, processes, cwd) : [];
  const client = way ? peer('call', 'unix:caller.sock', 'hub@north/measure') : peer('call', 'unix:server.sock');
  function measure(inFlight, duration = ms) {
    client.send([inFlight, duration]);
    return client.receive();
  }
  await measure(IN_FLIGHT, WARM_UP_ROUNDS * ms);
  return {
    async round() {
      const { p50 } = await measure(1);
      const before = agents.map(({ pid }) => cpuMicroseconds(pid));
      const { calls, seconds } = await measure(IN_FLIGHT);
      const [callerCpu, serverCpu] = agents.map(({ pid }, index) => (cpuMicroseconds(pid) - before[index]) / calls);
      return {
        'Round trip p50': p50 * 1e6,
        'Calls/s': calls / seconds,
        "Caller's agent, CPU": callerCpu,
        "Server's agent, CPU": serverCpu,
      };
    },
  };
}

async function startAgents({ serving, hasState }, processes, cwd) {
  const { address } = await startMediator(processes, cwd);
  const roles = { caller: [], hub: ['--serve', `measure=Measure@unix:server.sock${serving}`] };
  const agents = Object.entries(roles).map(([name, flags]) => {
    const common = ['agent', '--idl', IDL, '--id', `${name}@north`, '--mediator', address, '--json'];
    const own = ['--listen', `unix:${name}.sock`, ...(hasState ? ['--state', `${name}.db`] : []), ...flags];
    return processes.start(process.execPath, [COMMAND, ...common, ...own], { cwd });
  });
  await Promise.all(agents.map((agent) => agent.receive()));
  return agents;
}

export async function run(context) {
  const peers = {};
  const setups = Object.entries(LANGUAGES).flatMap(([language, tools]) =>
    Object.entries(WAYS).map(([name, way]) => ({
      name: `${language}, ${name}`,
      start: () => startSetup((peers[language] ??= buildPeer(tools, context.folder)), way, context),
    })),
  );
  const rows = await interleave(setups, UNITS, context);
  const targets = Object.keys(LANGUAGES).flatMap((language) =>
    ['Round trip p50', 'Calls/s'].map((label) => ({
      measure: `${language}, ${label}: through agents over direct`,
      ...ratio(rows, label, `${language}, agents`, `${language}, direct`),
    })),
  );
  return { rows, targets };
}
