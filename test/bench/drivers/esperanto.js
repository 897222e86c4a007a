// A driver says how one system carries the call, and measures nothing.
import { connect } from 'esperanto-broker';
import { Measure } from '../gen/measure.js';
import { startLimitedMediator, startMediator } from '../servers.js';

const SERVER_ID = 'server@north';

export async function startBrokers({ domains = 1, limits, flags }, processes, folder) {
  const north = await (limits
    ? startLimitedMediator(processes, folder, { limits })
    : startMediator(processes, folder, { flags }));
  const brokers = [north];
  if (domains === 2) {
    brokers.push(await startMediator(processes, folder, { domain: 'south', flags: ['--join', north.federation] }));
  }
  const { domain, address } = brokers.at(-1);
  return { brokers, settings: { serverSide: { address: north.address }, clientSide: { domain, address }, limits } };
}

export async function serve({ serverSide, limits }, foo) {
  const device = await connect({ id: SERVER_ID, mediators: [serverSide.address], limits });
  await device.serve(Measure, 'measure', { foo: ({ op }) => foo(op) });
}

/** Resolves to a function from the argument to a promise of the answer. */
export async function connectClient({ clientSide, limits }) {
  const device = await connect({ id: `client@${clientSide.domain}`, mediators: [clientSide.address], limits });
  const stub = device.stub(Measure, `${SERVER_ID}/measure`);
  return (op) => stub.foo({ op });
}
