// Section 4 of the Esperanto Broker paper, with direct gRPC in the place of Wireless CORBA.
import { callSetups, ESPERANTO, GRPC, TWO_DOMAINS } from '../call-rig.js';
import { interleave, ratio } from '../rounds.js';

export const title = 'Round trip by argument size, p50, and its ratio K to direct gRPC';
export const charted = ['16 B', '64 KiB'];

const SIZES = { '16 B': 16, '256 B': 256, '1 KiB': 1_024, '4 KiB': 4_096, '16 KiB': 16_384, '64 KiB': 65_536 };
const UNITS = Object.fromEntries(Object.keys(SIZES).map((label) => [label, 'µs']));

async function round(rig) {
  const figures = {};
  for (const [label, bytes] of Object.entries(SIZES)) figures[label] = (await rig.roundTrip(bytes)).p50Us;
  return figures;
}

export async function run(context) {
  // A median needs fewer calls than a tail does.
  const setups = callSetups([ESPERANTO, TWO_DOMAINS, GRPC], round, { ...context, ms: context.ms / 2 });
  const rows = await interleave(setups, UNITS, context);
  const targets = Object.entries({ 'one domain': ESPERANTO, 'two domains': TWO_DOMAINS }).flatMap(([where, { name }]) =>
    Object.keys(SIZES).map((label) => ({ measure: `K in ${where}, ${label}`, ...ratio(rows, label, name, GRPC.name) })),
  );
  return { rows, targets };
}
