import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { typed } from '../../shared/protocol/values/params.js';
import { connectDevice } from '../support/devices.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('the command is killed with two cans open, and its successor reports the one that stayed out', async () => {
  const folder = scratchFolder();
  const mediator = await startMediator({ domain: 'home', listen: '127.0.0.1:0', data: join(folder, 'data') });
  onTestFinished(() => mediator.close());
  const rules = join(folder, 'rules.yaml');
  const example = readFileSync(join(ROOT, 'examples/tomatoes/rules.yaml'), 'utf8');
  writeFileSync(rules, `grace: 100ms\n${example.replace('within: 2h', 'within: 3s')}`);
  const start = () => startNode(COMMAND, 'correlate', rules, '--mediator', mediator.address, '--json');
  const kitchen = await connectDevice('kitchen@home', mediator.address);
  const alerts = [];
  await kitchen.subscribe('exists(alert) && int32(can)', ({ attributes }) => alerts.push(attributes));

  const first = start();
  const { id } = JSON.parse(await first.firstLine());
  const open = (can: number, contents: string) =>
    kitchen.publish({ action: 'opened', can: typed('short', can), contents }, { until: 'consumed' });
  await Promise.all([open(1, 'beans'), open(2, 'tomatoes')]);
  await first.stop('SIGKILL');
  await kitchen.publish({ action: 'placed', place: 'fridge', can: 1 });

  const second = start();
  await expect.poll(() => [second.lines().length, alerts.length], { timeout: 30_000 }).toEqual([2, 1]);
  const { code, stderr } = await second.stop();
  expect(alerts).toEqual([{ alert: 'getting warm', can: 2, food: 'tomatoes' }]);
  const lines = second.lines().map((line) => JSON.parse(line));
  expect(lines.find((line) => line.ready)).toMatchObject({ id, rules: 2 });
  expect(lines.find((line) => line.rule)).toMatchObject({ rule: 'warm-can', attributes: { can: { $short: 2 } } });
  expect([code, stderr]).toEqual([0, expect.stringContaining('"summaries":1')]);
});
