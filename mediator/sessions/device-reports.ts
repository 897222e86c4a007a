// What a device tells its mediator of tuples that will never run, and of those that it is trying again.
import { MalformedError } from '../../shared/base/bytes.js';
import type { Mark, Report } from '../../shared/protocol/gen/pdu_pb.js';
import { Tuple } from '../../shared/protocol/tuple.js';
import type { DeadCause } from '../api-views.js';
import type { Mailbox } from '../queues/mailbox.js';
import { RECEIVERS_CAUSES, setAside } from '../queues/set-aside.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { Needs } from '../store/journal.js';

type Context = Needs<'clock' | 'journal' | 'observer' | 'deadLetters'>;

/** A device that has just moved speaks of streams that its new mediator has yet to hear of. */
const STREAMS_ON_TRUST = 256;
const SENDERS_CAUSES: readonly DeadCause[] = ['expired_at_sender', 'refused'];

/** Calls back once the store has what the report says. */
export function takeReport(
  context: Context,
  tuples: Pick<TupleManager, 'find' | 'mailbox'>,
  device: string,
  { letter, marks }: Report,
  whenSafe: () => void,
): void {
  if (letter === undefined) {
    const mailbox = tuples.mailbox(device);
    for (const mark of marks) if (isOfItsTuples(mailbox, mark)) mailbox.marks.noteAttempts([mark]);
    // Handlers wait for this answer, and must not wait for a failing disk.
    return context.journal.afterAttempt(whenSafe);
  }
  const tuple = new Tuple(letter.tuple);
  const { route } = tuple;
  const expiresAtMs = Math.min(letter.expiresAt || 0, context.clock.now() + tuple.leaseMs);
  const verdict = { mailbox: device, tuple, expiresAtMs };
  if (route.isEvent) return setAside(context, verdict, { ...letter, cause: 'max_attempts' }, whenSafe);
  // A letter can be retried in its sender's name, so no device may make one up between two others.
  const causes = [
    ...(route.from === device ? SENDERS_CAUSES : []),
    ...(route.mailbox === device ? RECEIVERS_CAUSES : []),
  ];
  const cause = causes.find((known) => known === letter.cause);
  if (cause === undefined) throw new MalformedError("a dead letter is not its reporter's to make");
  if (cause === 'expired_at_sender' && isAnsweredFor(tuples.find(route.mailbox), tuple)) return whenSafe();
  setAside(context, verdict, { ...letter, cause }, whenSafe);
}

/** A device cannot fill the store with marks of streams that it has made up. */
function isOfItsTuples({ marks, lanes }: Mailbox, { stream, attempts: [first] }: Mark): boolean {
  if (marks.size < STREAMS_ON_TRUST || marks.knows(stream)) return true;
  for (const { entries } of lanes.values()) if (entries.withId(`${stream}${first?.seq}`) !== undefined) return true;
  return false;
}

/** A sender that never heard a receipt does not know that its call has run, or is with its receiver. */
function isAnsweredFor(mailbox: Mailbox | undefined, tuple: Tuple): boolean {
  const { route, seq } = tuple;
  const entry = mailbox?.lanes.get(route.laneKey)?.entries.of(tuple);
  return entry?.wasStored === true || mailbox?.marks.has(route.streamKey, seq) === true;
}
