import type { Clock } from '../../shared/base/clock.js';
import { RangeSet } from '../../shared/base/collections.js';
import type { Inquiry } from '../../shared/protocol/gen/pdu_pb.js';
import { streamKeyOf } from '../../shared/protocol/tuple.js';
import type { ControlSink } from '../contracts.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { Routes } from './routes.js';

/** A link may have changed while the last inquiry was on its way. */
const CROSSING_MS = 10_000;

export interface InquiryParts {
  readonly routes: Pick<Routes, 'destinationOf' | 'hadTroubleSince'>;
  readonly tuples: Pick<TupleManager, 'find'>;
}

/**
 * Tells a sender which of its stored tuples are consumed, and which it has to send again. A host that cannot be reached
 * is not answered for: a further copy here would only cross the link for nothing when that is back.
 */
export function answerInquiry(
  { routes, tuples }: InquiryParts,
  clock: Clock,
  inquiry: Inquiry,
  { asker, mayForward }: { readonly asker: ControlSink; readonly mayForward: boolean },
): void {
  const { sender, mailbox: name, lane, stream, revised } = inquiry;
  const [mailbox, streamKey] = [tuples.find(name), streamKeyOf(sender, stream)];
  const asked = new RangeSet(inquiry.runs);
  const open = asked.without(mailbox?.marks.consumedOf(streamKey));
  const revisions = new Map(
    revised.flatMap((seq, index) => (index % 2 === 0 ? [[seq, revised[index + 1] ?? 0] as const] : [])),
  );
  const lacking = mailbox?.lanes.get(lane)?.knownRows.lacking(streamKey, open, revisions) ?? open;
  const { isLocal, sink } = routes.destinationOf(name);
  const isPassedOn = mayForward && !isLocal;
  const [runs, missing] = [[...asked.without(open).bounds], isPassedOn ? [] : [...lacking.bounds]];
  if (runs.length + missing.length > 0)
    asker.control({ case: 'consumed', value: { sender, mailbox: name, stream, runs, missing } });
  if (!isPassedOn || lacking.runs === 0) return;
  // While the link lasts, the host's word stands, and its news of consumed tuples gets through.
  if (inquiry.sinceMs > 0 && !routes.hadTroubleSince(clock.now() - inquiry.sinceMs - CROSSING_MS)) return;
  sink?.control({ case: 'inquiry', value: { ...inquiry, runs: [...lacking.bounds], sinceMs: 0 } });
}
