// Figure 2 of the Elvin paper: thermometers address nobody, and each reading goes to whoever its content concerns.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';

const FILTERS = {
  'night-watch': '(time < 800 || time > 1700) && temp > -5',
  engineer: 'unit == "Cold Store #4" && temp < -12',
  manager: 'temp > -5',
};

const READINGS = [
  { unit: 'Cold Store #7', temp: -2, time: 1040 },
  { unit: 'Cold Store #4', temp: -8, time: 1100 },
  { unit: 'Cold Store #4', temp: -15, time: 1430 },
  { unit: 'Cold Store #7', temp: -1, time: 2215 },
];

const folder = mkdtempSync(join(tmpdir(), 'esperanto-cold-store-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const mediator = await startMediator({ domain: 'depot', listen: '127.0.0.1:0', data: folder });
const devices = [];

async function switchOn(name) {
  const device = await connect({ id: `${name}@depot`, mediators: [mediator.address] });
  devices.push(device);
  return device;
}

const describe = ({ unit, temp, time }) => `${unit} is at ${temp} at ${time}`;

const receivers = [];
for (const [name, filter] of Object.entries(FILTERS)) {
  await (await switchOn(name)).subscribe(filter, () => receivers.push(name));
  console.log(`${name} wants ${filter}`);
}

const thermometer = await switchOn('thermometer');
for (const reading of READINGS) {
  await thermometer.publish(reading, { retain: reading.unit, until: 'consumed' });
  console.log(`${describe(reading)}: heard by ${receivers.splice(0).sort().join(' and ') || 'nobody'}`);
}

// The latest reading of each unit is retained, so a display that is switched on now need not wait for the next.
const display = await switchOn('display');
const { attributes } = await new Promise((resolve, reject) => {
  display.subscribe('unit == "Cold Store #4"', resolve).catch(reject);
});
console.log(`a display that comes later is told: ${describe(attributes)}`);

await Promise.all(devices.map((device) => device.close()));
await mediator.close();
