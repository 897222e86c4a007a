// Orders come as XML or as JSON, and each desk says in XPath, or in a plain filter, which of them it wants.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'esperanto-broker';
import { documentOf, fromJson, fromXml, xpath } from 'esperanto-broker/documents';
import { startMediator } from 'esperanto-broker/mediator';

const sku = 'bolt';
const DESKS = {
  // order.xml has bolts, and has an item of over 100, but they are not the same item.
  'bulk-bolts': xpath`/order/item[sku = ${sku} and qty > 100]`,
  export: xpath`/order[abroad = "true" or customer/@country != "DE"]`,
  accounts: 'order.total > 100',
};

const folder = mkdtempSync(join(tmpdir(), 'esperanto-orders-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const mediator = await startMediator({ domain: 'shop', listen: '127.0.0.1:0', data: folder });
const office = await connect({ id: 'office@shop', mediators: [mediator.address] });
const portal = await connect({ id: 'portal@shop', mediators: [mediator.address] });

const heard = [];
for (const [desk, filter] of Object.entries(DESKS)) await office.subscribe(filter, () => heard.push(desk));
const archive = [];
await office.subscribe(xpath`/order`, (event) => archive.push(documentOf(event).bytes));

const unchanged = [];
for (const [name, flatten] of Object.entries({ 'order.xml': fromXml, 'order.json': fromJson })) {
  const bytes = readFileSync(new URL(name, import.meta.url));
  await portal.publish(flatten(bytes), { until: 'consumed' });
  console.log(`${name}: ${heard.splice(0).sort().join(', ')}`);
  if (bytes.equals(archive.at(-1))) unchanged.push(name);
}
console.log(`the archive has ${unchanged.join(' and ')} unchanged`);

await Promise.all([office.close(), portal.close()]);
await mediator.close();
