import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadScenario, parseScenario } from '../../tools/sim/scenario/load.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const GOOD = `duration: 1m
domains: [north, south]
devices:
  - hub@north
  - id: robot@south
    count: 2
    groups: [pickers]
    roam: { every: 10s, gap: 1s }
outages:
  - { mediator: south, at: 10s, for: 5s }
workload:
  - style: reqres
    from: robot@south
    to: hub@north
    rate: 2/s
`;
const parse = (text: string, seed?: number) => parseScenario(text, 'fleet.yaml', seed);

test('a scenario becomes devices, itineraries and flows', () => {
  const plan = parse(GOOD);
  expect(plan.devices.map(({ id }) => id)).toEqual(['hub@north', 'robot-1@south', 'robot-2@south']);
  const [first, second, third] = plan.devices[1].stays;
  expect([first.domain, second.domain, third.domain]).toEqual(['south', 'north', 'south']);
  expect([second.fromMs - first.toMs, second.toMs - first.toMs]).toEqual([1_000, 10_000]);
  expect(plan.flows).toMatchObject([
    { sender: 'robot-1@south', receivers: ['hub@north'], count: 120, everyMs: 500, leaseMs: 30_000 },
    { sender: 'robot-2@south' },
  ]);
  expect(parse(GOOD)).toEqual(plan);
  expect(parse(GOOD, 2).devices).not.toEqual(plan.devices);
});

test('outages of one thing that overlap become one, and all end with the run', () => {
  const plan = parse(GOOD.replace('outages:', 'outages:\n  - { mediator: south, at: 12s, for: 1h }'));
  expect(plan.outages).toEqual([{ kind: 'mediator', domain: 'south', fromMs: 10_000, toMs: 60_000 }]);
});

test('names that YAML could take for something else stay names', () => {
  const plan = parse(GOOD.replace('[north, south]', '[north, south, no, 007, null]'));
  expect(plan.domains.map(({ name }) => name)).toEqual(['north', 'south', 'no', '007', 'null']);
});

test.each([
  ['    rate: 2/s', '    rtae: 2/s', ':15: workload[0].rtae is not a known key. Did you mean "rate"?'],
  ['duration: 1m', 'Duration: 1m', ':1: Duration is not a known key. Did you mean "duration"?'],
  ['    rate: 2/s\n', '', ':12: workload[0].rate is missing. Give a rate like 20/s'],
  ['duration: 1m', 'duration: 60', ':1: duration is "60". Give a time with its unit'],
  ['duration: 1m\n', '', ':1: duration is missing.'],
  ['duration: 1m', 'version: 2\nduration: 1m', ':1: version is "2". Give 1,'],
  ['duration: 1m', 'duration: 1m\nlinks: { access: { loss: 10 } }', ':2: links.access.loss is "10". Give a share'],
  ['to: hub@north', 'to: hob@north', ':14: workload[0].to[0] names "hob@north", which is not among the devices. Did'],
  ['to: hub@north', 'to: group:pickers', ':14: workload[0].to names a group'],
  [
    '- hub@north',
    '- hub@nroth',
    ':4: devices[0].id names "nroth", which is not among the domains. Did you mean "north"?',
  ],
  ['- hub@north', '- robot-2@south', ':5: devices[1].id repeats "robot-2@south"'],
  ['at: 10s', 'at: 2m', ':10: outages[0].at is 2m, but the run ends at 1m'],
  ['mediator: south, ', '', ':10: outages[0] must say what is out'],
  ['mediator: south', 'partition: [north, south]', ':10: outages[0].partition leaves no domain on the other side'],
  ['mediator: south', 'link: south', ':10: outages[0].link must name two domains'],
  ['mediator: south', 'link: [south, south]', ':10: outages[0].link names no link: "south" links to north, and not'],
  ['south]', '{ name: south, join: nort }]', ':2: domains[1].join[0] names "nort", which is not among the domains'],
  ['south]', '{ name: south, join: south }]', ':2: domains[1].join[0] names its own domain'],
  ['south]', '{ name: south, join: [] }]', ':2: domains[1] has no path to "north"'],
  ['south]', '{ name: south, mesh: off }]', ':2: domains[1].mesh is "off". Give one of true, false'],
  [
    '[north, south]',
    '[{ name: north, nat: true }, { name: south, join: north }]',
    ':2: domains[1].join[0] names "north", which cannot be dialled',
  ],
  ['gap: 1s', 'gap: 10s', ':8: devices[1].roam.gap leaves no time'],
  ['count: 2', 'count: 1000000', ':6: devices[1].count is "1000000". Give a whole number from 1 to 100000'],
  ['rate: 2/s', 'rate: 1000000/s', ':15: workload[0].rate takes the run past 10000000 deliveries'],
  ['rate: 2/s', 'rate: 0/s', ':15: workload[0].rate is "0/s"'],
  ['    count', '\tcount', ':6: A tab is used to indent'],
  ['count: 2', 'count: 2\n    count: 3', ':7: This key is given twice'],
  ['[north, south]', '[north, south', ':3: This is not valid YAML'],
  ['[north, south]', '*nowhere', ':1: The scenario cannot be read'],
  ['duration: 1m', '"a\\nb": 1\nduration: 1m', ':1: "a\\nb" is not a known key'],
  [GOOD, '', ':1: The scenario is empty'],
  [GOOD, '['.repeat(20_000), ':1: '],
])('mistake %# is reported on one line, with its place and remedy', (good, bad, message) => {
  const attempt = () => parse(GOOD.replace(good, bad));
  expect(attempt).toThrow(`fleet.yaml${message}`);
  expect(attempt).toThrow(
    expect.objectContaining({ code: 'invalid_argument', message: expect.stringMatching(/^.*$/) }),
  );
});

test('a file as Windows saves it means the same', async () => {
  const file = join(scratchFolder(), 'fleet.yaml');
  writeFileSync(file, `\ufeff${GOOD.replaceAll('\n', ' \r\n')}`, 'utf16le');
  expect(await loadScenario(file)).toEqual(parse(GOOD));
});

test('a file that is missing, a folder or huge is refused by name', async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'huge.yaml'), '#'.repeat(2_000_000));
  await expect(loadScenario(join(folder, 'no.yaml'))).rejects.toThrow(/no\.yaml: there is no such file/);
  await expect(loadScenario(folder)).rejects.toThrow('it is a folder');
  await expect(loadScenario(join(folder, 'huge.yaml'))).rejects.toThrow(/huge\.yaml is over 1048576 bytes/);
});

const examples = readdirSync(join(ROOT, 'examples/scenarios')).filter((name) => name.endsWith('.yaml'));

test.each(examples)('the example %s loads', async (name) => {
  expect((await loadScenario(join(ROOT, 'examples/scenarios', name))).flows).not.toEqual([]);
});
