import { expect, test } from 'vitest';
import { recorder, Shop } from '../device/site.js';
import { fileOf, recordsIn, shell, startTool } from './shell.js';

test('--metadata reaches a handler, a subscriber and a reader', async () => {
  const { run, device } = await shell();
  const flags = ['--metadata', 'baggage=a=1,b=2', '--metadata', 'note='];
  const seen = [];
  await (await device('hub@north')).serve(Shop, 'shop', recorder((_, call) => seen.push(call.metadata)).handlers);
  const file = fileOf('shop.eidl', 'module shop { interface Shop { reqres long ask(in long n); }; };');
  await run('call', file, 'hub@north/shop', 'ask', '{"n": 1}', ...flags);
  await run('publish', '{"n": 1}', '--retain', 'door', ...flags);
  await run('space', 'write', 'space:north', '{"n": 1}', ...flags);
  for (const args of ['subscribe --count 1', 'space read space:north --timeout 30s', 'space export space:north'])
    seen.push(recordsIn(await run(...args.split(' '), '--json'))[0].metadata);
  expect(seen).toEqual(Array(4).fill({ baggage: 'a=1,b=2', note: '' }));
});

test.each([
  [['tenant'], 'has no "="'],
  [['a=1', 'a=2'], '"a" twice'],
  [['a b=1'], 'key "a b"'],
])('--metadata %j is bad input, with no mediator asked', async (pairs, cause) => {
  const { exited } = startTool(['publish', '{}', ...pairs.flatMap((pair) => ['--metadata', pair])]);
  expect(await exited).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});
