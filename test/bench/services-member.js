// One member of a service, whose handler takes some milliseconds. It closes in good order at SIGTERM.
import { setTimeout } from 'node:timers/promises';
import { connect, defineInterface, wire } from 'esperanto-broker';

const [id, mediator, workMs, concurrency] = process.argv.slice(2);
const Work = defineInterface('bench.Work', { run: { kind: 'reqres', in: { n: wire.long }, returns: wire.string } });

const device = await connect({ id, mediators: [mediator] });
const run = async (_, { redelivered, progress }) => {
  if (workMs > 1_000) progress('started');
  if (workMs > 0) await setTimeout(Number(workMs));
  return redelivered ? `${id} again` : id;
};
await device.serve(Work, 'work', { run }, { service: 'work', concurrency: Number(concurrency) });
process.once('SIGTERM', () => void device.close());
console.log(JSON.stringify({ id }));
