// The fleet suite's mediator, which tells its memory when asked. Usage: node --expose-gc fleet-mediator.js LISTEN DATA
import { createInterface } from 'node:readline';
import { startMediator } from 'esperanto-broker/mediator';

const [listen, data] = process.argv.slice(2);
const { address, admin } = await startMediator({ domain: 'north', listen, data });
console.log(JSON.stringify({ address, admin }));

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
