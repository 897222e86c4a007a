// The writer or the reader of the backlog benchmark, in a process of its own.
import { connect } from 'esperanto-broker';

const READER = 'reader@north';
const WRITES_IN_FLIGHT = 4_096;
const FILLER = 'x'.repeat(64);

const [role, mediator, countText] = process.argv.slice(2);
const count = Number(countText);
const report = (message) => console.log(JSON.stringify(message));
const device = await connect({ id: `${role}@north`, mediators: [mediator] });

if (role === 'writer') {
  let next = 0;
  async function writeOn() {
    while (next < count) await device.space.write({ to: READER, params: { n: next++, filler: FILLER } });
  }
  await Promise.all(Array.from({ length: WRITES_IN_FLIGHT }, writeOn));
  report({ stored: next });
} else {
  let [received, misplaced] = [0, 0];
  process.stdin.on('data', () => report({ received, misplaced }));
  await device.space.subscribe({ to: READER }, ({ params }) => {
    if (params.n !== received || params.filler !== FILLER) misplaced++;
    if (++received === count) report({ received, misplaced });
  });
}
