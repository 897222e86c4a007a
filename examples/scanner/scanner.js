// A scanner that shows what is unsent, and lets its user take a scan back. Usage: node scanner.js MEDIATOR STATE_FILE
import { createInterface } from 'node:readline';
import { connect } from 'esperanto-broker';
import { Ledger } from './gen/parcels.js';

const [mediator, state] = process.argv.slice(2);
const scanner = await connect({ id: 'scanner-1@depot', mediators: [mediator], state, wait: false });
// A scan is done once it is in the state file, whether or not there is a network.
const ledger = scanner.stub(Ledger, 'office@depot/ledger', { until: 'queued' });

const WORDS = { queued: 'unsent', stored: 'sent', finished: 'off the list' };
scanner.on('outbox', ({ args, stage }) => console.log(`${args.parcel} is ${WORDS[stage]}`));
scanner.on('expired', ({ args, error }) => console.log(`${args.parcel} was not booked: ${error.message}`));

function list() {
  const scans = scanner.outbox();
  console.log(`${scans.length} not booked yet`);
  for (const { args, stage, age } of scans)
    console.log(`  ${args.parcel}: ${WORDS[stage]}, ${Math.round(age / 1000)} s old`);
}

async function undo(parcel) {
  const scan = scanner.outbox().findLast(({ args }) => args.parcel === parcel);
  if (scan === undefined) return console.log(`${parcel} is not on the list`);
  const { mayHaveRun } = await scanner.cancel(scan.id);
  console.log(mayHaveRun ? `${parcel} may have been booked. Ask the office.` : `${parcel} is taken back`);
}

list();
for await (const line of createInterface({ input: process.stdin })) {
  const [command, parcel] = line.trim().split(/\s+/);
  try {
    if (command === 'list') list();
    else if (command === 'scan' && parcel) await ledger.delivered({ parcel });
    else if (command === 'undo' && parcel) await undo(parcel);
    else console.log('Type "scan PARCEL", "undo PARCEL" or "list".');
  } catch (error) {
    console.log(`That failed: ${error.message}`);
  }
}
await scanner.close();
