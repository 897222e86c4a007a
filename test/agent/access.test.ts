// Who can reach an agent, and how it starts.
import { spawnSync } from 'node:child_process';
import { chownSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { COMMAND } from '../support/paths.js';
import { startNode, startProgram } from '../support/processes.js';
import { silentSocket } from '../support/scratch.js';
import { failure, NO_LOAD, rig, Till, TO_HUB } from './rig.js';

const TOKEN = 'a-token-that-nobody-could-guess';
const BEARER = { authorization: `Bearer ${TOKEN}` };
const hasGrpcurl = spawnSync('grpcurl', ['-version']).status === 0;

async function overTcp(...flags) {
  const scene = await rig();
  writeFileSync(scene.at('token'), `\uFEFF${TOKEN}\r\n`);
  const given = flags.map((flag) => (typeof flag === 'function' ? flag(scene) : flag));
  const agent = await scene.agent('--listen', '127.0.0.1:0', '--token-file', scene.at('token'), ...given);
  return { ...scene, ...agent, address: agent.listen[1], tcp: scene.client(agent.listen[1]) };
}

test("the socket and a folder made for it are their owner's alone, whatever the umask", async () => {
  const { at, mediator } = await rig();
  const command = [process.execPath, COMMAND, 'agent', '-m', mediator.address, '--listen', 'unix:run/agent.sock'];
  const agent = startProgram('sh', ['-c', 'umask 0; exec "$@"', 'sh', ...command], at('.'));
  expect(await agent.firstLine()).toMatch(/^\S+@\S+ is listening on unix:.*\/run\/agent.sock\.$/);
  expect(['run', 'run/agent.sock'].map((path) => statSync(at(path)).mode & 0o777)).toEqual([0o700, 0o600]);
  expect((await agent.stop()).code).toBe(0);
  expect(existsSync(at('run/agent.sock'))).toBe(false);
});

test('an agent takes over from its own kind, and leaves alone what else is at its path', async () => {
  const { agent, launch, socket, at } = await rig();
  const first = await agent();
  const second = await agent();
  expect(await first.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('superseded') });

  const stranger = await launch('--id', 'other@north', '--listen', socket).exited;
  expect(stranger).toMatchObject({ code: 1, stderr: expect.stringContaining('another process does') });
  writeFileSync(at('notes'), 'Precious.');
  const mistaken = await launch('--id', 'robot@north', '--listen', `unix:${at('notes')}`).exited;
  expect(mistaken).toMatchObject({ code: 2, stderr: expect.stringContaining('is no socket') });
  expect(readFileSync(at('notes'), 'utf8')).toBe('Precious.');
  const timid = await launch('--id', 'robot@north', '--listen', socket, '--takeover', 'fail').exited;
  expect(timid).toMatchObject({ code: 1, stderr: expect.stringContaining('Another process is connected') });
  expect((await second.rpc.getStatus()).status.state).toBe('connected');
});

test('a standby shares the state file and the socket, and takes up what the first agent served', async () => {
  const { agent, launch, socket, at, program, programSocket, robot } = await rig();
  const first = await agent('--state', at('robot.db'));
  await first.rpc.serve({ name: 'till', interface: 'Till', address: programSocket });
  await program({ ask: () => ({ returnValue: 7 }) });
  const standby = launch('--id', 'robot@north', '--listen', socket, '--state', at('robot.db'), '--takeover', 'wait');
  await robot.ask({ n: 1, load: NO_LOAD });
  await first.stop();
  await standby.firstLine();
  expect((await robot.ask({ n: 1, load: NO_LOAD })).returnValue).toBe(7);
});

test('an agent that boots in a dead zone takes calls, and sends them once it meets a mediator', async () => {
  const { socket, client, mediator, hub } = await rig();
  const [{ address }, told] = [await silentSocket(), []];
  await hub.serve(Till, 'till', { ask() {}, tell: ({ n }) => told.push(n) });
  const flags = ['--idl', new URL('shop.eidl', import.meta.url).pathname, '--listen', socket];
  const agent = startNode(COMMAND, 'agent', ...flags, '-m', address, '--connect-timeout', '100ms');
  await agent.firstLine();
  const rpc = client();
  await rpc.tell({ n: 1 }, { ...TO_HUB, 'esperanto-until': 'queued' });
  await rpc.moveIn({ mediator: mediator.address });
  await expect.poll(() => told).toEqual([1]);
});

test('mistakes on the command line are named before anything is joined', async () => {
  const { launch, socket, at } = await rig();
  writeFileSync(at('short'), 'hunter2');
  const named = ['--listen', socket, '--id', 'robot@north'];
  for (const [flags, words] of [
    [['--listen', '127.0.0.1:0'], 'needs a token'],
    [['--listen', '127.0.0.1:0', '--token-file', at('short')], 'must be 16 to 1024'],
    [['--listen', `unix:/${'x'.repeat(200)}`], 'Choose a shorter one'],
    [['--listen', socket, '--serve', 'till=Till@unix:p'], 'Give --id'],
    [[...named, '--serve', 'till=Till'], 'Write it like arm='],
    [[...named, '--serve', 'till=Till@unix:p,gruop=a'], 'Did you mean "group"?'],
    [[...named, '--serve', 'till=Till@unix:p', '--serve', 'till=Till@unix:q'], '"serve till" twice'],
    [[...named, '--serve', `till=Till@${socket}`], "the agent's own address"],
    [[...named, '--idl', 'shop.proto'], 'Give the .eidl file'],
    [[...named, '--limit', 'tupleBytes=lots'], 'like 64MiB'],
    [[...named, '--limit', 'tuples=1'], 'no limit called "tuples"'],
  ]) {
    const { code, stderr } = await launch(...flags).exited;
    expect([code, stderr]).toEqual([2, expect.stringContaining(words)]);
    expect(stderr).not.toContain('hunter2');
  }
});

test('over TCP every call needs the token, which goes no further', async () => {
  const { tcp, rpc, hub, stop, program, robot, programSocket } = await overTcp();
  const seen = [];
  await hub.serve(Till, 'till', { ask() {}, tell: (_, { metadata }) => seen.push(metadata) });
  for (const authorization of [undefined, TOKEN, `Bearer ${TOKEN}x`, 'Bearer ']) {
    const entries = { ...TO_HUB, ...(authorization && { authorization }) };
    expect((await failure(tcp.tell({}, entries))).code).toBe(status.UNAUTHENTICATED);
    expect((await tcp.watchStatus({}, entries).ended).code).toBe(status.UNAUTHENTICATED);
  }
  await tcp.tell({}, { ...TO_HUB, ...BEARER, 'esperanto-until': 'consumed' });
  expect(seen).toEqual([{}]);

  await program({ tell: (_, entries) => void seen.push(entries) });
  await rpc.serve({ name: 'till', interface: 'Till', address: programSocket });
  await robot.tell({ n: 1, load: NO_LOAD }, { until: 'consumed' });
  expect(seen[1]['esperanto-proof']).toBe(createHash('sha256').update(TOKEN).digest('hex'));
  expect(JSON.stringify([seen, await stop()])).not.toContain(TOKEN);
});

test('a token opens no file outside the folder that the agent was given', async () => {
  const send = ({ tcp }, path) => tcp.sendFile({ to: 'hub@north/logs', path }, BEARER);
  const closed = await overTcp();
  expect((await failure(send(closed, closed.at('token')))).code).toBe(status.PERMISSION_DENIED);

  const scene = await overTcp('--files', ({ at }) => at('files'));
  const { at, tcp, hub } = scene;
  mkdirSync(at('files'));
  symlinkSync(at('.'), at('files/up'));
  writeFileSync(at('files/..day.log'), 'Fine.');
  await hub.receiveFiles('logs', { directory: at('hub') }, () => {});
  expect((await send(scene, at('files/..day.log'))).delivered).toBe(true);
  for (const path of [at('token'), `${at('files')}/../token`, at('files/up/token'), at('files-too/new')]) {
    expect((await failure(send(scene, path))).code).toBe(status.PERMISSION_DENIED);
    const receiving = tcp.receiveFiles({ name: 'in', directory: path }, BEARER);
    expect((await receiving.ended).code).toBe(status.PERMISSION_DENIED);
  }
});

test.skipIf(process.getuid?.() !== 0)("no call is sent to another user's socket (needs root)", async () => {
  const { agent, program, robot, serveFlag, at } = await rig();
  const calls = [];
  await program({ ask: (request) => void calls.push(request) });
  chownSync(at('program.sock'), 12_345, 12_345);
  const { stderr } = await agent(...serveFlag);
  const answer = robot.ask({ n: 1, load: NO_LOAD });
  await expect.poll(stderr).toContain('belongs to user 12345');
  expect(calls).toEqual([]);
  chownSync(at('program.sock'), 0, 0);
  await answer;
});

test.skipIf(!hasGrpcurl)('grpcurl finds the services, and over TCP only with the token (needs grpcurl)', async () => {
  const { hub, socket, address } = await overTcp();
  await hub.serve(Till, 'till', { ask: ({ n, load }) => ({ returnValue: n + 1, echo: load }), tell() {} });
  const grpcurl = (...args) => startProgram('grpcurl', ['-plaintext', ...args]).exited;
  const printed = async (...args) => (await grpcurl(...args)).stdout;
  expect((await printed(socket, 'list')).trim().split('\n')).toEqual([
    'esperanto.v1.AgentService',
    'grpc.health.v1.Health',
    'shop.v1.TillListenerService',
    'shop.v1.TillService',
  ]);
  const call = ['-H', 'esperanto-to: hub@north/till', '-d', '{"n": 1}', socket, 'shop.v1.TillService/Ask'];
  expect(JSON.parse(await printed(...call))).toEqual({ returnValue: 2 });
  const event = '{"attributes": {"n": {"long_value": 1}}}';
  expect(await printed('-d', event, socket, 'esperanto.v1.AgentService/Publish')).toBe('{}\n');

  const health = ['-d', '{"service": "shop.v1.TillService"}', address, 'grpc.health.v1.Health/Check'];
  expect(await printed('-H', `authorization: Bearer ${TOKEN}`, ...health)).toContain('"SERVING"');
  expect((await grpcurl(address, 'list')).stderr).toContain('Unauthenticated');
  expect((await grpcurl('-reflect-header', `authorization: Bearer ${TOKEN}`, ...health)).stderr).toContain(
    'Unauthenticated',
  );
});
