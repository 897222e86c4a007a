// A van roams from its home to another domain, and each home gets a bill made from "esperanto usage".
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { connect } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';

const CENTS = { tuple: 1, match: 1, roamingFactor: 2 };
const ESPERANTO = fileURLToPath(new URL('../../dist/bundle/esperanto.js', import.meta.url));

const folder = mkdtempSync(join(tmpdir(), 'esperanto-billing-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const start = (domain, options) =>
  startMediator({ domain, listen: '127.0.0.1:0', data: join(folder, domain), ...options });
const north = await start('north');
const south = await start('south', { join: north.federation });

const depot = await connect({ id: 'depot@south', mediators: [south.address] });
const allHeard = new Promise((resolve, reject) => {
  depot.subscribe('fuel < 20', ({ attributes }) => attributes.fuel === 0 && resolve()).catch(reject);
});
const van = await connect({ id: 'van@north', mediators: [north.address] });
for (const fuel of [90, 80, 70, 60, 50, 40, 30, 19, 15, 10]) await van.publish({ fuel });
await van.moveIn(south.address);
for (const fuel of [60, 40, 20, 10, 0]) await van.publish({ fuel });
await allHeard;
await Promise.all([van.close(), depot.close()]);

const flags = ['--admin', north.admin, '--admin', south.admin, '--json'];
const { stdout } = await promisify(execFile)(process.execPath, [ESPERANTO, 'usage', ...flags]);
await Promise.all([north.close(), south.close()]);

const bill = new Map();
for (const line of stdout.trim().split('\n')) {
  const { home, domain, tuples, matches } = JSON.parse(line);
  const item = `${home}, ${home === domain ? 'at home' : `roaming in ${domain}`}`;
  const sum = bill.get(item) ?? { tuples: 0, matches: 0, cents: 0 };
  const cents = (tuples * CENTS.tuple + matches * CENTS.match) * (home === domain ? 1 : CENTS.roamingFactor);
  bill.set(item, { tuples: sum.tuples + tuples, matches: sum.matches + matches, cents: sum.cents + cents });
}
for (const [item, { tuples, matches, cents }] of [...bill].sort(([a], [b]) => a.localeCompare(b))) {
  console.log(`${item}: ${tuples} tuples and ${matches} matches, ${cents} cents`);
}
