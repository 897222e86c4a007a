// Rolls a configuration out to every van. Without one, it goes on with the latest.
// Usage: node office.js MEDIATOR STATE_FILE [VERSION SECONDS]
import { connect } from 'esperanto-broker';
import { Settings } from './gen/fleet.js';

const [mediator, state, version, seconds] = process.argv.slice(2);
const office = await connect({ id: 'office@depot', mediators: [mediator], state });

function onProgress({ done, failed, missing }) {
  console.log(`${done.length} done, ${failed.length} failed, waiting for ${missing.join(', ')}`);
}

function rollOut() {
  return office.stub(Settings, 'group:vans').configure(
    { version: Number(version), reportEverySeconds: Number(seconds) },
    // `retain` is for the vans that join later, and `key` for the next run of this program.
    { retain: 'settings', key: version, until: 'consumed', onProgress },
  );
}

function goOn() {
  const versions = office.calls().map(({ key }) => Number(key));
  if (versions.length === 0) throw new Error('Nothing has been rolled out. Give a version and a number of seconds.');
  return office.result(String(Math.max(...versions)), { onProgress });
}

try {
  const { done, failed } = await (version === undefined ? goOn() : rollOut());
  console.log(`done: ${done.join(', ') || 'nobody'}`);
  for (const { device, message } of failed) console.log(`failed: ${device}: ${message}`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
await office.close();
