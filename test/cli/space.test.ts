import { readdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { openConnection } from '../../tools/cli/connection.js';
import { SharedTuples } from '../../device/api/space/shared-tuples.js';
import { formal, typed } from '../../device/index.js';
import { compileTemplate } from '../../shared/protocol/templates/template.js';
import { eventually, fileOf, recordsIn, shell } from './shell.js';

const to = 'space:north';
const DAY_MS = 86_400_000;

const contentsOf = (exported) =>
  recordsIn(exported).map(({ params, metadata, lease }) => ({ params, metadata, days: Math.round(lease / DAY_MS) }));

test('a tuple is written, read by template, taken once, and keeps its types through a pipe', async () => {
  const { run, pipe, device } = await shell();
  const params = { kind: 'job', n: { $long: 3 }, big: { '$long long': '9007199254740993' } };
  expect(await run('space', 'write', to, JSON.stringify(params))).toEqual({ code: 0, stdout: '', stderr: '' });
  expect(await run('space', 'read', to, '{"kind": "job"}')).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('--open'),
  });
  expect(recordsIn(await run('space', 'read', to, '{"n": {"$formal": "long"}}', '--open'))).toEqual([params]);

  const taken = await run('space', 'take', to, '--json');
  expect(recordsIn(taken)).toEqual([{ id: expect.any(String), from: expect.stringMatching(/@shell$/), to, params }]);
  expect((await run('space', 'take', to)).code).toBe(4);

  const hub = await device('hub@north');
  await pipe(Buffer.from(`\ufeff${taken.stdout}`, 'utf16le'), 'space', 'write', hub.id, '-', '--records');
  const template = { to: hub.id, params: { kind: 'job', n: typed('long', 3), big: 9007199254740993n } };
  expect(await hub.space.take(template, { timeout: 30_000 })).toBeDefined();
});

test('a take that nobody reads leaves the tuple in the space', async () => {
  const { run, start } = await shell();
  await run('space', 'write', to, '{"n": 1}');
  expect((await start(['space', 'take', to], { pipeTakes: 0 }).exited).code).toBe(1);
  expect((await run('space', 'take', to)).stdout).toBe('{"n":1}\n');
});

test('an export has every tuple of many pages, claimed ones too, consumes none, and imports elsewhere', async () => {
  const [here, there] = [await shell(), await shell({ domain: 'south' })];
  const hub = await here.device('hub@north');
  const sent = Array.from({ length: 100 }, (_, n) => ({ n: typed('long', n), pad: `\0\r ${'x'.repeat(6_000)}` }));
  await Promise.all(sent.map((params) => hub.space.write({ to, params }, { lease: 600_000, until: 'consumed' })));
  await hub.space.claim({ to }, { hold: 600_000 });

  const file = fileOf('north.xml', 'the last export');
  expect(await here.run('space', 'export', to, '--out', file)).toMatchObject({ code: 0, stdout: '' });
  expect(readdirSync(dirname(file))).toEqual(['north.xml']);
  const imported = await there.run('space', 'import', file, '--to', 'space:south', '--json');
  expect(recordsIn(imported)).toEqual([{ ok: true, count: 100, expired: 0 }]);

  const original = recordsIn(await here.run('space', 'export', to, '--json'));
  const copy = recordsIn(await there.run('space', 'export', 'space:south', '--json'));
  expect(original.map(({ params }) => params.n.$long)).toEqual(sent.map((_, n) => n));
  expect(copy.map(({ params }) => params)).toEqual(original.map(({ params }) => params));
  expect(copy.every(({ lease }) => lease > 480_000 && lease <= 600_000)).toBe(true);
  expect(recordsIn(await here.run('space', 'export', to, '{"n": {"$long": 99}}', '--open', '--json'))).toHaveLength(1);
});

test.each([
  ['XML', [], ['import', '-']],
  ['JSON lines', ['--json'], ['write', to, '-', '--records', '--until', 'consumed']],
])('a space that moves as %s keeps the metadata and lease of each tuple', async (_, exporting, importing) => {
  const [here, there] = [await shell(), await shell()];
  const hub = await here.device('hub@north');
  const metadata = { tenant: ' a<b>\r\n', empty: '', raw: '\0' };
  await hub.space.write({ to, params: { n: 1 } }, { lease: 20 * DAY_MS, metadata });
  await hub.space.write({ to, params: { n: 2 } }, { lease: DAY_MS, until: 'consumed' });
  const { stdout } = await here.run('space', 'export', to, ...exporting);
  expect((await there.pipe(stdout, 'space', ...importing)).code).toBe(0);
  expect(contentsOf(await there.run('space', 'export', to, '--json'))).toEqual([
    { params: { n: 1 }, metadata, days: 20 },
    { params: { n: 2 }, days: 1 },
  ]);
});

test("flags outrank a record's lease and metadata, and a bad record is named", async () => {
  const { pipe, run } = await shell();
  const flags = ['--records', '--lease', '2d', '--metadata', 'a=flag'];
  const write = (line: string) => pipe(line, 'space', 'write', to, '-', ...flags);
  await write('{"params": {}, "metadata": {"a": "line", "b": "line"}, "lease": 5}');
  for (const bad of ['"metadata": {"a": 1}', '"metadata": {"a b": ""}', '"lease": -1'])
    expect(await write(`{"params": {}, ${bad}}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('stdin:1:'),
    });
  expect(contentsOf(await run('space', 'export', to, '--json'))).toEqual([
    { params: {}, metadata: { a: 'flag', b: 'line' }, days: 2 },
  ]);
});

test('records may have lines of comment and a lease in quotes, but not several lines each', async () => {
  const { pipe, run } = await shell();
  const write = (lines: string) => pipe(lines, 'space', 'write', to, '-', '--records');
  await write(`// from Monday\n{"params": {}, "lease": "${3 * DAY_MS}"}`);
  expect(contentsOf(await run('space', 'export', to, '--json'))).toEqual([{ params: {}, days: 3 }]);
  expect((await write(JSON.stringify([{ params: {} }], null, 2))).stderr).toContain('Give each record one line');
});

test('a record whose lease ends on the way is counted, and does not stop the rest', async () => {
  const { pipe, device } = await shell();
  const lines = '{"params": {"n": 1}, "lease": 1}\n{"params": {"n": 2}, "lease": 1}';
  const { id } = await device('busy@north');
  const sent = await pipe(lines, 'space', 'write', id, '-', '--records', '--until', 'consumed', '--json');
  expect([sent.code, recordsIn(sent)]).toEqual([0, [{ ok: true, count: 0, expired: 2 }]]);
});

test('a file that version 0.1.0 exported imports whole', async () => {
  const { run } = await shell();
  await run('space', 'import', fileURLToPath(new URL('exported-by-0.1.0.xml', import.meta.url)));
  const params = {
    ...{ kind: 'Größe €\0', n: { $long: 3 }, price: { $fixed: '12.50' }, at: { x: 1.5, tags: [' a', null] } },
    stock: { $map: [[{ $enum: 'RED' }, { $bytes: 'AAE=' }]] },
  };
  expect(contentsOf(await run('space', 'export', to, '--json'))).toEqual([
    { params, days: 20 },
    { params: {}, days: 0 },
  ]);
});

test('an import with a mistake in its last tuple writes nothing', async () => {
  const { pipe, device } = await shell();
  const tuple = (n) =>
    `<tuple><receiver>${to}</receiver><parameters><parameter><name>n</name><type>octet</type><value>${n}</value></parameter></parameters></tuple>`;
  const { code, stderr } = await pipe(`<tuples>\n${tuple(1)}\n${tuple(256)}\n</tuples>`, 'space', 'import', '-');
  expect([code, stderr]).toEqual([2, expect.stringContaining('stdin:3: Bad tuple: n is 256')]);
  expect(await (await device('hub@north')).space.read({ to, params: { n: formal('octet') } })).toBeUndefined();
});

test('an export that is interrupted leaves the previous file as it was', async () => {
  const { start } = await shell();
  const file = fileOf('north.xml', 'the last export');
  const exporting = start(['space', 'export', 'space:nowhere', '--out', file]);
  await eventually(() => expect(readdirSync(dirname(file))).toHaveLength(2));
  expect(await exporting.interrupt()).toEqual({ code: 130, stdout: '', stderr: '' });
  expect([readdirSync(dirname(file)), readFileSync(file, 'utf8')]).toEqual([['north.xml'], 'the last export']);
});

test('a scan of a busy space skips what is taken before its turn, and ends with what was there at its start', async () => {
  const { signal } = new AbortController();
  const { device, parts } = await openConnection({ mediators: [(await shell()).mediator.address] }, signal);
  onTestFinished(() => device.close());
  const write = (n: number) => device.space.write({ to, params: { n, pageFiller: new Uint8Array(140_000) } });
  for (const n of [0, 1, 2]) await write(n);
  const seen = [];
  for await (const page of new SharedTuples(parts).scan(compileTemplate({ to }), signal)) {
    seen.push(page.map(({ params }) => params.n));
    for (const n of [0, 1]) await device.space.take({ to, params: { n }, open: true });
    await write(3);
  }
  expect(seen).toEqual([[0], [2]]);
});

test('an import that fills the space says how far it got', async () => {
  const { pipe, run } = await shell({ limits: { spaceTuples: 2 } });
  const { code, stderr } = await pipe(
    `<tuples>${'<tuple></tuple>'.repeat(3)}</tuples>`,
    'space',
    'import',
    '-',
    '--to',
    to,
  );
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Sent 2 of 3 before stopping.\nerror: .* is full/)]);
  expect(recordsIn(await run('space', 'export', to, '--json'))).toHaveLength(2);
});
