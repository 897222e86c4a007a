import { expect, test } from 'vitest';
import { shell } from './shell.js';

test('qos --once tells a script whether a device can be reached well enough', async () => {
  const { run, device } = await shell();
  await device('van@north');
  const good = await run('qos', 'van@north', '--latency', '5s', '--bandwidth', '80kbit/s', '--once', '--json');
  expect([good.code, JSON.parse(good.stdout)]).toMatchObject([0, { met: true, cause: null }]);
  expect(await run('qos', 'ghost@north', '--once')).toMatchObject({
    code: 1,
    stdout: 'not met at north -> ghost@north: down\n',
  });
});

test.each([
  [['van@north', '--loss', '5'], 'like 5% or 0.05'],
  [['van@north', '--bandwidth', 'fast'], '256kbit/s or 32kB/s'],
  [['space:north'], 'Give a device'],
])('qos %j is refused with the remedy', async (args, remedy) => {
  expect(await (await shell()).run('qos', ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(remedy) });
});
