// The fleet suite's mediator, which tells its memory when asked. Usage: node --expose-gc fleet-mediator.js LISTEN DATA
import { createInterface } from 'node:readline';
import { startMediator } from 'esperanto-broker/mediator';

const [listen, data] = process.argv.slice(2);
// After a restart at a given port these would default to the next two, which may be taken.
const otherPorts = { federation: '127.0.0.1:0', admin: '127.0.0.1:0' };
const { address } = await startMediator({ domain: 'north', listen, data, ...otherPorts });
console.log(JSON.stringify({ address }));

createInterface({ input: process.stdin })
  .on('line', () => {
    // Resident memory is read first, so that it is what an operator would see, with no collection to flatter it.
    const residentBytes = process.memoryUsage.rss();
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    const webSockets = process.getActiveResourcesInfo().filter((name) => name === 'TCPSocketWrap').length;
    console.log(JSON.stringify({ residentBytes, liveBytes: heapUsed + external, webSockets }));
  })
  .on('close', () => process.exit());
