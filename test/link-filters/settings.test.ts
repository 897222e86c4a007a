import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readConfigFile } from '../../tools/cli/config-file.js';
import { linksIn } from '../../tools/cli/link-flags.js';
import { status } from '../../tools/cli/status-actions.js';
import { startMediator } from '../../mediator/index.js';
import { PATIENTLY, start } from '../disk/site.js';
import { CONSUMED, hear, publishAll } from '../events/fleet.js';
import { connectDevice } from '../support/devices.js';
import { COMMAND } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

function saved(contents: string) {
  const file = join(scratchFolder(), 'north.yaml');
  writeFileSync(file, contents);
  return file;
}

test.each([
  ['south:\n    export: level & 2', ':3: links.south.export is refused. Bad filter at column'],
  ['south:\n    export:', ':3: links.south.export is empty'],
  ['south:\n    exports: n > 1', ':3: links.south.exports is not a known key. Did you mean "export"?'],
  ['south:\n    export: [n > 1]', ':3: links.south.export is a list'],
  ['south:\n    export: !exists(pay) && n > 1', ':3: YAML takes a "!"'],
  ['south:\n    export: ! exists(pay)', ':3: YAML takes a "!"'],
  ['south: n > 1', ':2: links.south is "n > 1". Give a mapping'],
  ['south, east: { export: n > 1 }', `:2: links."south, east" is not a domain's name`],
  ['*: { export: n > 1 }', 'put quotes around text that starts with "*"'],
  ['- south', ':1: links is a list'],
])('in a file, %j is refused with its line', (mistake, message) => {
  expect(() => readConfigFile(saved(`links:\n  ${mistake}\n`))).toThrow(message);
});

test('a flag replaces one filter of the file, and a variable has a line for each neighbour', () => {
  const { links } = readConfigFile(
    saved("links:\n  south: { export: a > 1, import: False }\n  '*': { export: b > 1 }"),
  );
  expect(linksIn({ export: [' south = c == 1 ||\n d == 2\r\neast=e >= 1\n'], import: [''] }, links)).toEqual({
    south: { export: 'c == 1 ||\n d == 2', import: 'false' },
    east: { export: 'e >= 1' },
    '*': { export: 'b > 1' },
  });
});

test.each([
  [['level > 2'], 'names no domain'],
  [['level==2'], 'names no domain'],
  [['level>=2'], 'names no domain'],
  [['south='], '--export for south is empty'],
  [['south=level >'], '--export for south is refused. Bad filter at column 8'],
  [['*=a > 1', '*=b > 1'], 'given twice'],
])('--export %j is refused', (flag, message) => {
  expect(() => linksIn({ export: flag })).toThrow(message);
});

test.each([
  [new Map(), 'Give an object'],
  [{ south: 'n > 1' }, 'links.south is "n > 1"'],
  [{ south: { exprot: 'n > 1' } }, 'Did you mean "export"?'],
  [{ south: { import: 'n >' } }, 'links.south.import is refused. Bad filter at column 4'],
  [{ south: { import: `s == "${'é'.repeat(5_000)}"` } }, 'longer than 8192 bytes'],
  [{ 'a b': {} }, 'not a name'],
  [
    Object.fromEntries([...'abcdefghi'].map((name) => [name, { export: `s == "${'x'.repeat(8_000)}"` }])),
    'at most 65536',
  ],
])('startMediator refuses bad links, case %#', async (links, message) => {
  await expect(startMediator({ domain: 'north', data: scratchFolder(), links })).rejects.toThrow(message);
});

test('filters from a file, a flag and an option hold on a gRPC link, and status shows them', async () => {
  const file = saved('domain: north\ndata: data\nlisten: 127.0.0.1:0\nlinks:\n  suoth: { import: false }\n');
  const flags = ['--config', file, '--export', 'south=n > 2', '--export', '*=false', '--json'];
  const north = JSON.parse(await startProgram(process.execPath, [COMMAND, 'mediator', ...flags]).firstLine());
  const links = { north: { import: 'n != 4' } };
  const south = await start('south', scratchFolder(), { join: north.federation, links });
  const [sensor, panel] = [
    await connectDevice('a@north', north.address),
    await connectDevice('b@south', south.address),
  ];
  const quench = await sensor.quench(['n'], () => {});
  const { heard } = await hear(panel, 'n > 0');
  await vi.waitFor(() => expect(quench.interest.wanted).toBe(true), PATIENTLY);
  expect([1, 3, 4, 5].filter((n) => quench.interest.wants({ n }))).toEqual([3, 5]);
  await publishAll(sensor, [1, 3, 4, 5], CONSUMED);
  expect(heard).toEqual([3, 5]);

  const countersOf = async ({ admin }) => (await (await fetch(`http://${admin}/api/status`)).json()).counters;
  expect(await countersOf(south)).toMatchObject({ eventsFromLinks: 2, keptBack: 0 });
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  let printed = '';
  await status({ admin: north.admin }).finally(() => {
    printed = write.mock.calls.join('');
    write.mockRestore();
  });
  expect(printed).toMatch(/\nsuoth \(unknown\) +- +false\nsouth +n > 2 +-\n\* +false +-\n/);
  expect(printed).toMatch(/\nsouth +2 +\(n > 2\) && \(n != 4\) +-\n/);
});

test('a filter for the mediator itself, or outside links, is refused', async () => {
  const own = start('north', scratchFolder(), { links: { north: { export: 'false' } } });
  await expect(own).rejects.toThrow("names north, which is this mediator's own domain");
  for (const key of ['export', 'import'])
    expect(() => readConfigFile(saved(`${key}: south=false`))).toThrow(`under links, as in links: { south: { ${key}:`);
});
