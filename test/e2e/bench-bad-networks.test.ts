import { expect, test } from 'vitest';
import { startNode } from '../support/processes.js';

async function runSuite(...args: string[]) {
  const bench = startNode('test/bench/main.js', ...args, '--rounds', '1', '--json');
  expect(await bench.exited).toMatchObject({ code: 0, stderr: '' });
  return JSON.parse(bench.lines()[1]).rows;
}

test('the loss benchmark drops real packets', async ({ skip }) => {
  const [{ missing, figures }] = await runSuite('loss', '--only', 'esperanto', '--ms', '100');
  if (missing) skip(missing);
  expect(figures.Dropped.median).toBeGreaterThan(0);
  expect(figures['Packets a call'].median).toBeGreaterThan(2);
});

test('the air benchmark counts real packets, each with its headers and tag', async ({ skip }) => {
  const [{ missing, figures }] = await runSuite('air', '--only', 'esperanto, server at hand', '--ms', '20');
  if (missing) skip(missing);
  expect(figures['Request and reply'].median).toBeGreaterThan(2 * (28 + 16));
});

test('the handover benchmark moves a device away from a silent link, and times calls both ways', async () => {
  const [{ figures }] = await runSuite('handover', '--only', 'silent');
  expect(figures).toMatchObject({ Outgoing: { median: expect.any(Number) }, Incoming: { median: expect.any(Number) } });
});
