// Prints, as JSON, the source files that run for a warm request through one mediator over UDP.
import { Session } from 'node:inspector/promises';

const WARM_UP = 50;
const REQUESTS = 200;
const DIST = new URL('../../dist/', import.meta.url).href;

// V8 counts the calls only of functions that it compiles after this.
const inspector = new Session();
inspector.connect();
await inspector.post('Profiler.enable');
await inspector.post('Profiler.startPreciseCoverage', { callCount: true });

const { connect, defineInterface, wire } = await import(`${DIST}device/index.js`);
const { startMediator } = await import(`${DIST}mediator/index.js`);

const Shop = defineInterface('shop.Shop', {
  price: { kind: 'reqres', in: { sku: wire.string, count: wire.long }, returns: wire.double },
});
const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: process.argv[2] });
const [hub, robot] = await Promise.all(
  ['hub@north', 'robot@north'].map((id) => connect({ id, mediators: [mediator.address] })),
);
await hub.serve(Shop, 'shop', { price: ({ count }) => 1.5 * count });
const shop = robot.stub(Shop, 'hub@north/shop');

async function coverageOf(requests) {
  for (let count = 0; count < requests; count++) await shop.price({ sku: 'bolt', count });
  // Taking the counts also resets them.
  return (await inspector.post('Profiler.takePreciseCoverage')).result;
}

await coverageOf(WARM_UP);
// A keepalive or a checkpoint that falls among the requests is no part of their path: it runs for few of them.
const runsOften = ({ ranges: [{ count }] }) => count >= REQUESTS / 2;
const files = (await coverageOf(REQUESTS))
  .filter(({ url, functions }) => url.startsWith(DIST) && functions.some(runsOften))
  .map(({ url }) => url.slice(DIST.length).replace(/\.js$/, '.ts'));
console.log(JSON.stringify(files.sort()));

await Promise.all([robot.close(), hub.close()]);
await mediator.close();
