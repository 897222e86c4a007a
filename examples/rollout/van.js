// A van that takes its settings from the office. Usage: node van.js MEDIATOR FOLDER NAME [LEAST_SECONDS]
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, EsperantoError } from 'esperanto-broker';
import { Settings } from './gen/fleet.js';

const [mediator, folder, name, leastSeconds = '1'] = process.argv.slice(2);
mkdirSync(folder, { recursive: true });
const file = join(folder, `${name}.json`);

// With a state file the van stays in its group while it is switched off, and is not told again what it has had.
const van = await connect({ id: `${name}@depot`, mediators: [mediator], state: join(folder, `${name}.state`) });
van.on('handlerError', ({ error }) => console.log(`refused: ${error.message}`));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => van.close());
const saved = existsSync(file) ? `version ${JSON.parse(readFileSync(file, 'utf8')).version}` : 'no settings';

function configure(settings, call) {
  if (settings.reportEverySeconds < Number(leastSeconds))
    throw new EsperantoError('out_of_range', `This modem needs ${leastSeconds} s between reports.`);
  writeFileSync(`${file}.new`, JSON.stringify(settings), { flush: true });
  renameSync(`${file}.new`, file);
  console.log(`applied version ${settings.version}${call.retained ? ', from before it joined' : ''}`);
}

await van.serve(Settings, 'settings', { configure }, { groups: ['vans'] });
console.log(`started with ${saved}`);
