// What a document costs to flatten, and what the index saves on compiled XPaths. All times are CPU time.
import { fromXml, xpath } from 'esperanto-broker/documents';
import { Matcher } from 'esperanto-broker/match';

const SUBSCRIPTIONS = 20_000;
const ITEMS = 10;

function cpuMs(work) {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

const skuOf = (order, line) => (order * 7919 + line * 1009) % SUBSCRIPTIONS;
const lines = Array.from({ length: ITEMS }, (_, line) => line);
const orders = Array.from({ length: 1000 }, (_, order) => {
  const items = lines.map((line) => `<item sku="s${skuOf(order, line)}"><qty>${line}</qty></item>`);
  return `<order id="${order}">${items.join('')}</order>`;
});
let events = orders.map((order) => fromXml(order));
const flattenMs = cpuMs(() => (events = orders.map((order) => fromXml(order)))) / orders.length;
console.log(`flattening an order of ${orders[0].length} bytes: ${flattenMs.toFixed(3)} ms`);

function matchMs(name, filterFor, sample) {
  const matcher = new Matcher();
  for (let id = 0; id < SUBSCRIPTIONS; id++) matcher.add(id, filterFor(`s${id}`));
  const matchAll = () =>
    sample.forEach((event, order) => {
      const wanted = lines.filter((line) => line > 4).map((line) => skuOf(order, line));
      if (String(matcher.match(event).sort()) !== String(wanted.sort())) throw new Error(`Order ${order} went wrong.`);
    });
  matchAll();
  const ms = cpuMs(matchAll) / sample.length;
  console.log(`matching it against ${SUBSCRIPTIONS} XPaths, ${name}: ${ms.toFixed(3)} ms`);
  return ms;
}

const indexed = matchMs('indexed', (sku) => xpath`/order/item[@sku = ${sku} and qty > 4]`, events);
// The index knows nothing of what follows a `*`.
const scanned = matchMs('one by one', (sku) => xpath`/*/item[@sku = ${sku} and qty > 4]`, events.slice(0, 5));
console.log(`the index is ${Math.round(scanned / indexed)} times as fast`);
