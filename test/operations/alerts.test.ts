import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { startInspected } from '../support/inspected.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const [RULES, CASES] = [join(ROOT, 'monitoring/alerts.yml'), join(ROOT, 'test/operations/alert-cases.yml')];
const rules = parse(readFileSync(RULES, 'utf8')).groups.flatMap((group) => group.rules);
const dashboard = JSON.parse(readFileSync(join(ROOT, 'monitoring/dashboard.json'), 'utf8'));
const queries: string[] = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr } = spawnSync('promtool', args, { encoding: 'utf8', input });
  return { status, output: `${stdout}${stderr}` };
}

const scrape = async () => (await fetch(`${(await startInspected('north')).url}metrics`)).text();

test('a mediator that has just started has every metric that the rules and the dashboard name', async () => {
  const served = [...(await scrape()).matchAll(/^esperanto_\w+/gm)].map(([name]) => name);
  const texts = [...rules.map(({ expr }) => expr), ...queries, ...dashboard.templating.list.map(({ query }) => query)];
  const named = [...new Set(texts.join(' ').match(/esperanto_\w+/g))];
  expect(named).toContain('esperanto_dead_letters_total');
  expect(named.filter((name) => !served.includes(name))).toEqual([]);
});

test('every rule has a case in which it fires and one in which it does not, and is in the manual', () => {
  const checks = parse(readFileSync(CASES, 'utf8')).tests.flatMap((one) => one.alert_rule_test);
  const manual = readFileSync(join(ROOT, 'docs/operations/monitoring.md'), 'utf8');
  for (const { alert } of rules) {
    const fires = checks.filter(({ alertname }) => alertname === alert).map((one) => one.exp_alerts.length > 0);
    expect([alert, new Set(fires)]).toEqual([alert, new Set([true, false])]);
    expect(manual).toContain(`\`${alert}\``);
  }
});

const isMissing = promtool(['--version']).status !== 0;

describe.skipIf(isMissing)(`promtool${isMissing ? ' (skipped: it is not installed)' : ''}`, () => {
  test('accepts the rules, and finds that they fire when they should', () => {
    expect(promtool(['check', 'rules', RULES])).toMatchObject({ status: 0 });
    expect(promtool(['test', 'rules', CASES])).toEqual({ status: 0, output: expect.stringContaining('SUCCESS') });
  });

  test("accepts each of the dashboard's queries", () => {
    const file = join(scratchFolder(), 'queries.yml');
    const asRules = queries.map((expr, index) => ({ record: `query:${index}`, expr: expr.replace(/\$__\w+/g, '5m') }));
    writeFileSync(file, JSON.stringify({ groups: [{ name: 'dashboard', rules: asRules }] }));
    expect(promtool(['check', 'rules', file])).toEqual({
      status: 0,
      output: expect.stringContaining(`${queries.length} rules found`),
    });
  });

  test("finds no fault in a mediator's own metrics", async () => {
    const own = (await scrape()).split('\n').filter((line) => /^(# \w+ )?esperanto_/.test(line));
    expect(promtool(['check', 'metrics'], `${own.join('\n')}\n`)).toEqual({ status: 0, output: '' });
  });
});
