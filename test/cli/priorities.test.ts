import { expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { eventually, fileOf, shell } from './shell.js';

const IDL = 'interface Van { @priority(urgent) oneway void stop(); oneway void drive(in long to); long where(); };';
const Van = defineInterface('Van', {
  stop: { kind: 'oneway' },
  drive: { kind: 'oneway', in: { to: wire.long } },
});
const VAN = 'van@north/wheels';

test('of the commands that separate runs leave for an absent van, each has its priority and one drive is replaced', async () => {
  const { run, device } = await shell();
  const call = async (...args: string[]) =>
    expect(await run('call', fileOf('van.eidl', IDL), VAN, ...args, '--id', 'desk@north')).toMatchObject({ code: 0 });
  await call('drive', '{"to": 0}', '--priority', 'low');
  for (const to of [1, 2, 3]) await call('drive', `{"to": ${to}}`, '--replace', 'goal');
  await call('stop');

  const ran = [];
  await (
    await device('van@north')
  ).serve(Van, 'wheels', {
    stop: (_, { priority }) => void ran.push(`${priority} stop`),
    drive: ({ to }, { priority }) => void ran.push(`${priority} drive ${to}`),
  });
  await eventually(() => expect(ran.toSorted()).toEqual(['low drive 0', 'normal drive 3', 'urgent stop']));
});

test('publish and space write take both flags', async () => {
  const { run, pipe, device } = await shell();
  const hub = await device('hub@north');
  const heard = [];
  await hub.subscribe('n > 0', ({ priority }) => void heard.push(priority));
  await run('publish', '{"n": 1}', '--priority', 'high', '--replace', 'n', '--id', 'desk@north', '--until', 'consumed');
  expect(heard).toEqual(['high']);
  const records = '{"params": {"n": 1}}\n{"params": {"n": 2}}\n';
  await pipe(records, 'space', 'write', 'space:north', '-', '--records', '--replace', 'n', '--until', 'consumed');
  expect((await hub.space.take({ to: 'space:north' })).params).toEqual({ n: 2 });
});

test('a wrong priority is named, and so is replace on a request or for a device that is new at each run', async () => {
  const { run } = await shell();
  const file = fileOf('van.eidl', IDL);
  expect((await run('call', file, VAN, 'stop', '--priority', 'top')).stderr).toContain('urgent, high, normal, low');
  expect((await run('call', file, VAN, 'where', '--replace', 'x')).stderr).toContain('Leave out --replace');
  expect((await run('call', file, VAN, 'stop', '--replace', 'x')).stderr).toContain('the same --id');
});
