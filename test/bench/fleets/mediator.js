// Usage: node mediator.js LISTEN DATA
import { startMediator } from 'esperanto-broker/mediator';

const [listen, data] = process.argv.slice(2);
// After a restart at a given port these would default to the next two, which may be taken.
const otherPorts = { federation: '127.0.0.1:0', admin: '127.0.0.1:0' };
const { address, admin } = await startMediator({ domain: 'north', listen, data, ...otherPorts });
console.log(JSON.stringify({ address, admin }));
// Stdin closes when the run is over, however it ends.
process.stdin.resume().on('end', () => process.exit());
