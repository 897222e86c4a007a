import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const IDL = `module depot {
  interface Named { string name(); };
  interface Stock : Named { oneway void delivered(in string parcel); notify void low(in string sku); };
  interface Annex : Stock {};
  interface Siren { notify void sound(); };
};`;

async function check(policy: string, { idl = IDL, flags = [] as string[] } = {}) {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'policy.yaml'), policy);
  writeFileSync(join(folder, 'depot.eidl'), idl);
  const ended = await esperanto('policy', 'check', join(folder, 'policy.yaml'), '--idl', folder, ...flags);
  return { ...ended, lines: ended.stdout.replaceAll(`${folder}/`, '').trimEnd().split('\n') };
}

test('a policy whose names all grant something passes', async () => {
  const policy = `roles:
  van:
    call: [depot.Stock.delivered, "depot::Named", "*.name", esperanto.Files]
    listen: depot.S*
    write: hub@north/log
  hub: { serve: [depot.Annex, esperanto.Files], call: true }`;
  expect(await check(policy)).toMatchObject({ code: 0, stdout: '', stderr: 'Every name is in an interface.\n' });
});

test('each name that grants nothing is listed with its line and a remedy', async () => {
  const { code, lines, stderr } = await check(`roles:
  van:
    call:
      - depot.Stock.delivred
      - depot.Stock.name
      - depot.Stock.low
      - depot.Annex
      - depot.Siren
      - Stock.delivered
      - fleet.*
    listen: depot.Stock.low
  hub: { serve: depot.Stok }`);
  expect(lines).toEqual([
    'policy.yaml:4: roles.van.call[0] is "depot.Stock.delivred", which no interface has. Did you mean "depot.Stock.delivered"?',
    'policy.yaml:5: roles.van.call[1] is "depot.Stock.name", which is inherited. Grant depot.Named.name.',
    expect.stringMatching(/:6: .*which a server sends\. Grant depot\.Stock under "serve"/),
    expect.stringMatching(/:7: .*only inherits its methods\. Grant depot\.Named and depot\.Stock\./),
    expect.stringMatching(/:8: .*no method that a client calls/),
    expect.stringMatching(/:9: .*Did you mean "depot\.Stock\.delivered"/),
    expect.stringMatching(/:10: .*matches nothing/),
    expect.stringMatching(/:11: .*"listen" takes a whole interface, such as depot\.Stock\./),
    expect.stringMatching(/:12: .*Did you mean "depot\.Stock"/),
  ]);
  expect([code, stderr]).toEqual([1, 'Found 9 mistakes.\n']);
});

test('--json gives one object for each', async () => {
  const { lines } = await check('roles: { van: { call: depot.Stock.delivred } }', { flags: ['--json'] });
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { role: 'van', right: 'call', name: 'depot.Stock.delivred' },
  ]);
});

test('a policy that a mediator would refuse, or an interface that does not compile, fails the check', async () => {
  const [policy, idl] = await Promise.all([
    check('roles: { van: { cal: x } }'),
    check('roles: {}', { idl: 'interface {' }),
  ]);
  expect([policy.code, idl.code]).not.toContain(0);
  expect(policy.stderr).toContain('roles.van.cal');
  expect(idl.stderr).toContain('do not compile');
});
