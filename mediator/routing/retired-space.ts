import type { Retirement } from '../../shared/protocol/gen/pdu_pb.js';
import type { Sink } from '../../shared/protocol/hop.js';
import type { Entry } from '../queues/entry.js';
import type { Destination } from '../queues/mailbox.js';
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
