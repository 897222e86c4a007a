// The robots of examples/warehouse, run against real agents and mediators.
import { join } from 'node:path';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { AgentService } from '../../shared/protocol/gen/agent_pb.js';
import { grpcObstacle } from '../support/grpc-tools.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { startFederation, startNode, startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { PYTHON, run } from './tools.js';

const EXAMPLE = join(ROOT, 'examples/warehouse');

/** What a program that watches the radio would ask of the agent. */
function askAgent(address: string, name: 'moveIn' | 'getStatus', fields = {}) {
  const { name: rpc, input, output } = AgentService.method[name];
  const client = new Client(address, credentials.createInsecure());
  onTestFinished(() => client.close());
  return new Promise((resolve, reject) =>
    client.makeUnaryRequest(
      `/${AgentService.typeName}/${rpc}`,
      (request) => Buffer.from(toBinary(input, request)),
      (bytes) => fromBinary(output, bytes),
      create(input, fields),
      (error, response) => (error ? reject(error) : resolve(response)),
    ),
  );
}

test.for(['python', 'cpp'])(
  'the %s robot works a shift through a handover and a kill of its agent, and each call runs once',
  { timeout: 600_000 },
  async (language, { skip }) => {
    const obstacle = grpcObstacle(language);
    if (obstacle) skip(obstacle);
    const out = scratchFolder();
    await run(EXAMPLE, 'make', language, `OUT=${out}`, `ESPERANTO=${process.execPath} ${COMMAND}`);
    const [agentAddress, ownAddress] = [`unix:${out}/agent.sock`, `unix:${out}/robot.sock`];
    const [north, south] = await startFederation('north', 'south');
    const hub = startNode('examples/warehouse/server.js', north.address);
    await hub.firstLine();
    const startAgent = (mediator: string) =>
      startNode(
        ...[COMMAND, 'agent', '--idl', join(EXAMPLE, 'warehouse.eidl'), '--id', 'robot-7@north'],
        ...['--mediator', mediator, '--state', join(out, 'robot-7.db'), '--listen', agentAddress],
        ...['--listen-to', `hub@north/dispatch=Dispatch@${ownAddress}`],
      );
    const agent = startAgent(north.address);
    const program = language === 'cpp' ? [`${out}/robot`] : [`PYTHONPATH=${out}/python`, PYTHON, 'robot.py'];
    const robot = startProgram('env', [...program, agentAddress, ownAddress], EXAMPLE);
    const robotHasPrinted = (count: number) => expect.poll(robot.lines).toHaveLength(count);
    /** Leaves a call at the hub's mediator, unanswered until the hub is woken. */
    async function orderFromSleepingHub() {
      await expect.poll(waitingForHub).toBe(0);
      hub.child.kill('SIGSTOP');
      robot.child.stdin.write('bolt\n');
      await expect.poll(waitingForHub).toBe(1);
    }
    async function waitingForHub() {
      const { items } = await (await fetch(`http://${north.admin}/api/mailboxes`)).json();
      return items.find(({ mailbox }) => mailbox === 'hub@north')?.tuples ?? 0;
    }

    robot.child.stdin.write('bolt\ngear\n');
    await robotHasPrinted(2);

    await orderFromSleepingHub();
    await askAgent(agentAddress, 'moveIn', { mediator: south.address });
    expect(await askAgent(agentAddress, 'getStatus')).toMatchObject({ status: { domain: 'south' } });
    hub.child.kill('SIGCONT');
    await robotHasPrinted(3);

    await orderFromSleepingHub();
    await agent.stop('SIGKILL');
    hub.child.kill('SIGCONT');
    await expect.poll(hub.lines).toHaveLength(4);
    startAgent(south.address);
    await robotHasPrinted(4);

    robot.child.stdin.end();
    expect(await robot.exited).toMatchObject({ code: 0, stderr: '' });
    expect(robot.lines()).toEqual([
      'reservation 1 is on the shelf at 3, 8',
      'gear is out of stock',
      'reservation 2 is on the shelf at 3, 8',
      'reservation 3 is on the shelf at 3, 8',
      'alarm of level 1 in zone A: ending the shift',
    ]);
    await hub.stop();
    expect(hub.lines()).toEqual([
      'serving hub@north/dispatch',
      ...Array(3).fill('robot-7@north reserved 2 of bolt'),
      'robot-7@north has 15% battery',
      'robot-7@north is at 1, 2',
    ]);
  },
);
