import { expect, test } from 'vitest';
import { fileOf, recordsIn, shell } from '../cli/shell.js';
import { startNode } from '../support/processes.js';

test('each order of the example reaches the desks whose XPath or filter it matches', async () => {
  const program = startNode('examples/orders/orders.js');
  expect(await program.exited).toMatchObject({ code: 0, stderr: '' });
  expect(program.lines()).toEqual([
    'order.xml: accounts',
    'order.json: bulk-bolts, export',
    'the archive has order.xml and order.json unchanged',
  ]);
});

test('the shell publishes documents, and prints those that an XPath matches', async () => {
  const { run, pipe, start } = await shell();
  const xml = '<order xmlns="urn:shop">\n<qty>3</qty></order>\n';
  const plain = start(['subscribe', '--xpath', '/s:order', '--xmlns', 's=urn:shop', '--documents', '--count', '1']);
  const records = start([
    'subscribe',
    'order.qty < 5',
    '--xpath',
    '/order[qty > 2]',
    '--documents',
    '--json',
    '--count',
    '2',
  ]);
  await Promise.all([plain.subscribed(), records.subscribed()]);
  for (const qty of [1, 9, 4]) await pipe(`{"order": {"qty": ${qty}}}`, 'publish', '--document', '-');
  await run('publish', '--xml', fileOf('order.xml', xml));
  expect((await plain.exited).stdout).toBe(xml);
  expect(recordsIn(await records.exited)).toMatchObject([
    { format: 'json', document: '{"order": {"qty": 4}}' },
    { format: 'xml', document: xml },
  ]);
  for (const args of [['publish'], ['publish', '{}', '--xml', '-'], ['subscribe', '--xpath', '//a']])
    expect((await run(...args)).code).toBe(2);
});
