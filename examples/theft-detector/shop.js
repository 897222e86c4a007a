// Figure 3 of the Elvin paper: a radio locator that can follow only a few packets learns by quench which ones matter.
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';
import { detectThefts } from './detector.js';
import { startLocator } from './locator.js';

const folder = mkdtempSync(join(tmpdir(), 'esperanto-shop-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const mediator = await startMediator({ domain: 'shop', listen: '127.0.0.1:0', data: folder });
const devices = await Promise.all(
  ['shelf', 'register', 'locator', 'detector', 'guard'].map((name) =>
    connect({ id: `${name}@shop`, mediators: [mediator.address] }),
  ),
);
const [shelf, register, radio, detector, guard] = devices;

/** Lets the story wait for what it has set going. */
const happenings = new EventEmitter();
const causing = (happening, action) => Promise.all([once(happenings, happening), action]);

await detectThefts(detector);
const locator = await startLocator(radio, (ids) => {
  console.log(`locator: tracking ${ids.join(', ') || 'nothing'}`);
  happenings.emit('tracking');
});
await guard.subscribe('alert == "theft"', ({ attributes: { id, x, y } }) => {
  console.log(`guard: packet ${id} is being stolen at ${x}, ${y}`);
  happenings.emit('alarm');
});

function takeFromShelf(id) {
  console.log(`shelf: packet ${id} is removed`);
  return causing('tracking', shelf.publish({ unit: 'shelf', action: 'removed', item: 'gum', id }));
}

/** Every packet but the carried one lies on the shelf. */
function carry(carriedId, x, y) {
  console.log(`shopper: carries packet ${carriedId} to ${x}, ${y}`);
  return locator.sweep((id) => (id === carriedId ? { x, y } : { x: 5, y: 5 }));
}

await takeFromShelf(122);
await carry(122, 40, 20);
console.log('register: packet 122 is sold');
await causing('tracking', register.publish({ unit: 'register', action: 'sold', id: 122 }));
await carry(122, 74, 23);

await takeFromShelf(123);
await carry(123, 40, 20);
await causing('alarm', carry(123, 74, 23));

await locator.close();
await Promise.all(devices.map((device) => device.close()));
await mediator.close();
