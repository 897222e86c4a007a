import type { Letter } from '../../shared/protocol/gen/pdu_pb.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import type { DeadCause } from '../api-views.js';
import type { Needs } from '../store/journal.js';

/** What a tuple's receiver may say of it. */
export const RECEIVERS_CAUSES: readonly DeadCause[] = [
  'handler_threw',
  'undecodable',
  'no_such_method',
  'refused',
  'max_attempts',
  'purged',
];

export type Verdict = Pick<Letter, 'code' | 'message' | 'mayHaveRun' | 'deaths'> & {
  readonly cause: DeadCause;
  readonly withoutBody?: boolean;
};

/** Keeps a call that will never run as a dead letter. An event is only counted: sent again, it would reach others twice. */
export function setAside(
  { deadLetters, journal, observer }: Needs<'deadLetters' | 'journal' | 'observer'>,
  { mailbox, tuple, expiresAtMs }: { readonly mailbox: string; readonly tuple: Tuple; readonly expiresAtMs: number },
  { cause, code, message, mayHaveRun, deaths: attempts, withoutBody }: Verdict,
  whenSafe: () => void = () => {},
): void {
  const { route, seq, leaseMs } = tuple;
  const progress = cause === 'handler_threw' || cause === 'max_attempts' ? 'started' : mayHaveRun ? 'sent' : 'unknown';
  if (!route.isEvent)
    return deadLetters.keep(
      {
        cause,
        reason: message || code,
        route,
        seq,
        tuple: withoutBody ? undefined : tuple,
        leaseMs,
        expiresAtMs,
        progress,
        attempts,
      },
      whenSafe,
    );
  const { lane, streamKey } = route;
  observer.finished({
    fate: 'dropped',
    mailbox,
    lane,
    streamKey,
    seq,
    route,
    tuple,
    remark: { code: cause, message },
    progress,
  });
  journal.afterAttempt(whenSafe);
}
