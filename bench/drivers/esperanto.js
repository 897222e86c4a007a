// A driver says how one system carries the call, and measures nothing.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'esperanto-broker';
import { Measure } from '../gen/measure.js';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const SERVER_ID = 'server@north';

/** Starts the brokers, and returns the settings that `serve` and `connectClient` are given in their own processes. */
export async function startBrokers({ domains }, processes, dataFolder) {
  function startMediator(domain, ...more) {
    const flags = ['--domain', domain, '--listen', '127.0.0.1:0', '--data', join(dataFolder, domain), '--json'];
    return processes.start(process.execPath, [COMMAND, 'mediator', ...flags, ...more]).receive();
  }
  const serverSide = await startMediator('north');
  const clientSide = domains === 1 ? serverSide : await startMediator('south', '--join', serverSide.federation);
  return { serverSide, clientSide };
}

export async function serve({ serverSide }, foo) {
  const device = await connect({ id: SERVER_ID, mediators: [serverSide.address] });
  await device.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
}

/** Resolves to a function from the argument to a promise of the answer. */
export async function connectClient({ clientSide }) {
  const device = await connect({ id: `client@${clientSide.domain}`, mediators: [clientSide.address] });
  const stub = device.stub(Measure, `${SERVER_ID}/measure`);
  return (op) => stub.foo({ op });
}
