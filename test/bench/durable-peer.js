// The writer or the reader of the durable suite. Usage: node durable-peer.js DRIVER_URL ADDRESS [COUNT_TO_READ]
import { answerRequests } from './measure.js';
import { ARGUMENT_BYTES, argumentsOf, checkedReader } from './workload.js';

const STALL_MS = 15_000;

const [driverUrl, address, countToRead] = process.argv.slice(2);
const driver = await import(driverUrl);

/** A handler that throws would be the library's to catch. */
function fail({ message }) {
  console.error(message);
  process.exit(1);
}

async function writeOnRequest() {
  const write = await driver.connectWriter(address);
  const argumentAt = argumentsOf(ARGUMENT_BYTES);
  let written = 0;
  await answerRequests(() => () => write(argumentAt(written++)));
}

async function readAll(count) {
  const check = checkedReader();
  let [received, receivedAtLastLook] = [0, 0];
  setInterval(() => {
    if (received === receivedAtLastLook) fail(new Error(`Only ${received} of ${count} messages were kept.`));
    receivedAtLastLook = received;
  }, STALL_MS);
  await driver.read(address, (op) => {
    try {
      received = check(op);
    } catch (error) {
      fail(error);
    }
    if (received === count) console.log(JSON.stringify({ received }));
  });
}

await (countToRead === undefined ? writeOnRequest() : readAll(Number(countToRead)));
