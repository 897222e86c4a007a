import { expect, test } from 'vitest';
import { percentile } from '../../bench/measure.js';
import { ARGUMENT_BYTES, checkedCaller, foo } from '../../bench/workload.js';
import { startNode } from '../support/processes.js';

test('the benchmark measures one domain and two, and exits', async () => {
  const bench = startNode('bench/main.js', 'calls', '--only', 'esperanto', '--rounds', '1', '--ms', '20', '--json');
  expect(await bench.exited).toMatchObject({ code: 0, stderr: '' });

  const figures = { 'Calls/s': { median: expect.any(Number) } };
  expect(JSON.parse(bench.lines()[1]).rows).toMatchObject([
    { setup: 'Esperanto, one domain', figures },
    { setup: 'Esperanto, two domains', figures },
  ]);
});

test('the benchmark refuses a system that repeats an old answer', async () => {
  const sent: string[] = [];
  const call = checkedCaller(async (op: string) => {
    sent.push(op);
    return foo(sent[0]);
  });
  await call();
  await expect(call()).rejects.toThrow('wrong answer');
  expect(sent.map((op) => Buffer.byteLength(op))).toEqual([ARGUMENT_BYTES, ARGUMENT_BYTES]);
});

test('percentiles go by nearest rank', () => {
  const countdown = Array.from({ length: 200 }, (_, index) => 200 - index);
  expect([percentile(countdown, 50), percentile(countdown, 99), percentile([7], 99)]).toEqual([100, 198, 7]);
});
