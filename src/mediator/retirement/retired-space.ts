import type { Retirement } from '../../tuple/gen/pdu_pb.js';
import type { Sink } from '../../tuple/hop.js';
import type { Entry } from '../space/entry.js';
import type { Destination } from '../space/mailbox.js';
import { describeRetirement } from './retirements.js';

/** A lane needs a sink to go through its tuples, though none of them gets as far as this one. */
const NOWHERE: Sink<Entry> = {
  rttMs: 0,
  queuedBytes: 0,
  send: () => 0,
  forget: () => {},
  control: () => {},
  toPeerTime: (localMs) => localMs,
};

/** Refuses what is sent to a retired domain's shared space, and what was already waiting for it. */
export function retiredSpace(retirement: Retirement): Destination {
  const message = `${describeRetirement(retirement)}, and its shared space is gone. Use that of another domain.`;
  return {
    sink: NOWHERE,
    isLocal: true,
    epoch: '',
    wants: () => true,
    denialOf: () => ({ code: 'not_found', message }),
  };
}
