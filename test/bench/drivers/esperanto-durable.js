// A one-way call resolves when a mediator has it on disk, which is the default.
import { connect } from 'esperanto-broker';
import { Journal } from '../gen/journal.js';
import { startLimitedMediator } from '../servers.js';

const READER_ID = 'reader@north';
/** A long run writes more than the default mailbox holds. */
const limits = { mailboxTuples: 1e9, mailboxBytes: 1e12 };

export const startBroker = ({ data }, processes, folder) => startLimitedMediator(processes, folder, { data, limits });

export async function connectWriter(address) {
  const device = await connect({ id: 'writer@north', mediators: [address] });
  const stub = device.stub(Journal, `${READER_ID}/journal`);
  return (op) => stub.note({ op });
}

export async function read(address, handle) {
  const device = await connect({ id: READER_ID, mediators: [address] });
  await device.serve(Journal, 'journal', { note: ({ op }) => handle(op) });
}
