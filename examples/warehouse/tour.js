// What `npm start` runs. Everything shares this process, but talks over real UDP and gRPC and stores in SQLite.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startMediator } from 'esperanto-broker/mediator';
import { runRushHour } from './rush-hour.js';
import { tellStory } from './story.js';

const folder = mkdtempSync(join(tmpdir(), 'esperanto-tour-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

console.log('Three sites, each with its own mediator');
const mediators = [];
const sites = {};
for (const domain of ['north', 'south', 'east']) {
  const others = mediators.map(({ federation }) => federation);
  const mediator = await startMediator({ domain, listen: '127.0.0.1:0', data: join(folder, domain), join: others });
  mediators.push(mediator);
  sites[domain] = mediator.address;
  console.log(`  ${domain.padEnd(10)}${mediator.address}`);
}

await tellStory(sites);

console.log('\nRush hour: a hub and three robots call in all four styles while they roam and drop off the network');
const { ok, counts, examples } = await runRushHour(sites);
const show = (label, count, remark = '') =>
  console.log(`  ${label.padEnd(14)}${count.toLocaleString('en').padStart(6)}  ${remark}`.trimEnd());
show('handovers', counts.handovers);
show('sent', counts.sent);
show('ran', counts.ran, '(a notify or solres runs once at each robot)');
show('failed', counts.failed);
show('lost', counts.lost);
show('repeated', counts.repeated);
show('out of order', counts.outOfOrder);
for (const { text } of examples) console.log(`  ${text}`);
console.log(ok ? '\nThe checker found every promise kept.' : '\nThe checker found a promise broken.');

await Promise.all(mediators.map((mediator) => mediator.close()));
process.exitCode = ok ? 0 : 1;
