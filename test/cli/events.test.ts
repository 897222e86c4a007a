import { expect, test } from 'vitest';
import { realmFleet } from '../realm/fleet.js';
import { COMMAND } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { silentSocket } from '../support/scratch.js';
import { eventually, recordsIn, shell, startTool } from './shell.js';

const numbersIn = (result) => recordsIn(result).map(({ attributes }) => attributes.n);

test('a subscriber prints a retained event and a live one, with terminal escapes as text', async () => {
  const { run, start } = await shell();
  await run('publish', '{"n": {"$short": 1}}', '--retain', 'door', '--lease', '10m', '--id', 'door@north');
  const subscriber = start(['subscribe', 'n > 0', '--count', '2']);
  await eventually(() => expect(subscriber.output.stdout).not.toBe(''));
  await run('publish', '{"n": 0}');
  await run('publish', JSON.stringify({ n: 2, '\x9b': '\x1b[2J\u202e' }), '--id', 'bell@north');
  expect(await subscriber.exited).toMatchObject({
    code: 0,
    stdout: 'door@north {"n":{"$short":1}}\nbell@north {"n":2,"\\u009b":"\\u001b[2J\\u202e"}\n',
  });
});

test('a timeout is a failure only if a count was not reached', async () => {
  const { run } = await shell();
  expect((await run('subscribe', '--timeout', '10ms')).code).toBe(0);
  expect((await run('subscribe', '--timeout', '10ms', '--count', '1')).code).toBe(3);
});

test('a named subscription gives each event to one run, whether a count or a closed pipe ends it', async () => {
  const { run, pipe, start } = await shell();
  const named = ['subscribe', '--name', 'log', '--id', 'logger@north', '--json'];
  await run(...named, '--timeout', '0');
  const lines = [1, 2, 3, 4, 5].map((n) => `{"attributes": {"n": ${n}}}\r\n`).join('');
  expect(recordsIn(await pipe(lines, 'publish', '-', '--records', '--json'))).toEqual([{ ok: true, count: 5 }]);

  expect(numbersIn(await run(...named, '--count', '2'))).toEqual([1, 2]);
  const cut = await start(named, { pipeTakes: 1 }).exited;
  expect([cut.code, numbersIn(cut)]).toEqual([0, [3]]);
  expect(numbersIn(await run(...named, '--count', '1'))).toEqual([4]);

  expect((await run(...named, '--unsubscribe')).code).toBe(0);
  await run('publish', '{"n": 6}', '--retain', 'last');
  expect(numbersIn(await run(...named, '--count', '1'))).toEqual([6]);
});

test('records are sent as they arrive, and a bad line says how far they got', async () => {
  const { start, device } = await shell();
  const heard = [];
  await (await device('panel@north')).subscribe('true', ({ attributes }) => heard.push(attributes));
  const publisher = start(['publish', '-', '--records']);
  publisher.stdin.write('{"params": {"n": 1}}\n');
  await eventually(() => expect(heard).toEqual([{ n: 1 }]));
  publisher.stdin.write('{"n": 2}\n');
  const { code, stderr } = await publisher.exited;
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^Sent 1 before stopping.\nerror: stdin:2: /)]);
});

test('a tool does not supersede a live device unless it is told to', async () => {
  const { run, device } = await shell();
  const robot = await device('robot@north');
  const refused = await run('publish', '{}', '--id', robot.id);
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining('Another process is connected')]);
  expect(robot.status.state).toBe('connected');
  expect((await run('publish', '{}', '--id', robot.id, '--takeover', 'replace')).code).toBe(0);
  await eventually(() => expect(robot.status.reason).toBe('superseded'));
});

test('in a realm the credentials name the tool, and a flag outranks its variable', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const env = { ESPERANTO_CREDENTIALS: await fleet.realm.device('ops@north'), ESPERANTO_MEDIATOR: 'nonsense' };
  const { stderr } = await startTool(['subscribe', '--timeout', '0', '-m', north.address, '--connect-timeout', '30s'], {
    env,
  }).exited;
  expect(stderr).toBe('Subscribed as ops@north.\n');
  const stranger = await startTool(['publish', '{}', '-m', north.address, '--connect-timeout', '30s']).exited;
  expect([stranger.code, stranger.stderr]).toEqual([1, expect.stringContaining('credentials')]);
});

test('a silent mediator is named after the connect timeout, and Ctrl-C does not wait for that', async () => {
  const { address, socket } = await silentSocket();
  const dialled = new Promise((resolve) => socket.once('message', resolve));
  const patient = startTool(['publish', '{}', '-m', address, '--connect-timeout', '1h']);
  await dialled;
  expect(await patient.interrupt()).toEqual({ code: 130, stdout: '', stderr: '' });
  const { code, stderr } = await startTool(['publish', '{}', '-m', address, '--connect-timeout', '50ms']).exited;
  expect([code, stderr]).toEqual([1, expect.stringContaining(address)]);
});

test.each([
  ['subscribe|n >', 'column'],
  ['subscribe|--name|log', '--id'],
  ['subscribe|--count|0', '--count is "0"'],
  ['publish|{}|--lease|5', '--lease is "5", which is not a time'],
  ['publish|@scratch-missing.json', 'there is no such file'],
  ['space|take|space:north|{"n": {"$formal": "dubble"}}', 'Did you mean "double"?'],
  ['space|export|hub@north', 'Only a shared space'],
])('%s is refused before connecting', async (line, message) => {
  const { address } = await silentSocket();
  const { code, stderr } = await startTool([...line.split('|'), '-m', address]).exited;
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test('the built command ends in silence at Ctrl-C and at a closed pipe', async () => {
  const { mediator, run } = await shell();
  const flags = ['-m', mediator.address, '--connect-timeout', '30s'];
  const [stopped, cut] = [startNode(COMMAND, 'subscribe', ...flags), startNode(COMMAND, 'subscribe', ...flags)];
  for (const tool of [stopped, cut]) await eventually(() => expect(tool.stderr()).toContain('Subscribed'));
  const stderr = expect.stringMatching(/^Subscribed as \S+\n$/);
  expect(await stopped.stop('SIGINT')).toMatchObject({ code: 130, stderr });
  cut.child.stdout.destroy();
  await run('publish', '{"n": 1}');
  expect(await cut.exited).toMatchObject({ code: 0, stderr });
});

test('a subscriber with a threshold prints each degree, and an interval is plain JSON', async () => {
  const { run } = await shell();
  await run('publish', '{"n": 3}', '--retain', 'far');
  await run('publish', '{"n": {"low": 1, "high": 5}}', '--retain', 'close', '--id', 'agency@north');
  const subscribe = ['subscribe', 'about(n, 0, 4)', '--count', '1', '--threshold'];
  expect((await run(...subscribe, '.5')).stdout).toBe('agency@north 0.75 {"n":{"low":1,"high":5}}\n');
  expect(recordsIn(await run(...subscribe, '0.5', '--json'))).toMatchObject([{ degree: 0.75 }]);
  expect((await run(...subscribe, '50%')).stderr).toContain('Give a number from 0 to 1');
});

test('subscribers of one service share its events', async () => {
  const { run, start } = await shell();
  const members = [1, 2].map(() => start(['subscribe', '--service', 'audit', '--count', '1', '--json']));
  await Promise.all(members.map((member) => member.subscribed()));
  for (const n of [1, 2]) await run('publish', JSON.stringify({ n }));
  const results = await Promise.all(members.map(({ exited }) => exited));
  expect(results.flatMap(numbersIn).sort()).toEqual([1, 2]);
});
