// Usage: node limited-mediator.js OPTIONS
import { startMediator } from 'esperanto-broker/mediator';

const options = { domain: 'north', listen: '127.0.0.1:0', ...JSON.parse(process.argv[2]) };
console.log(JSON.stringify(await startMediator(options)));
// Stdin closes when the run is over, however it ends.
process.stdin.resume().on('end', () => process.exit());
