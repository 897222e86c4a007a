import { MalformedError } from '../../shared/base/bytes.js';
import { homeOf, serviceIn } from '../../shared/protocol/address.js';
import { Kind, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { decodeRoute, EVENT_LANE, NO_BYTES, REPLY_LANE, Route, splitTupleId } from '../../shared/protocol/tuple.js';
import type { Death } from '../contracts.js';
import type { ExpiredRow } from '../store/store.js';
import { expiryReason, type Lane, type QueueContext, readRow } from './lane.js';
import type { Mailbox } from './mailbox.js';

/** Removes a row whose lease is over, in the commit that stores its dead letter. Returns false if it has to stay for now. */
export function expireRow(context: QueueContext, mailbox: Mailbox, lane: Lane, row: ExpiredRow): boolean {
  const { counts, deadLetters, journal, observer } = context;
  if (!lane.expireRow(row)) return false;
  const { streamKey, seq } = splitTupleId(row.id);
  const [tuple, entry] = [readRow(row.tuple), lane.entries.withId(row.id)];
  const expiresAtMs = journal.time.fromStoreTime(row.expiresAt);
  const isReplaced =
    tuple?.withdrawal === Withdrawal.REPLACED ||
    mailbox.latest.isStandIn(streamKey, seq) ||
    (tuple !== undefined && tuple.route.slot !== '' && mailbox.latest.isReplaced(tuple, expiresAtMs, NO_BYTES));
  const progress = mailbox.progressOf(streamKey, seq, entry);
  const route = tuple?.route ?? entry?.route ?? routeOfDamaged(lane, streamKey, seq);
  if (route !== undefined && !isReplaced && progress !== 'finished') {
    const damage = tuple === undefined ? ' Its row was damaged, so its method and values are lost.' : '';
    const reason = expiryReason(mailbox.whereabouts(lane.name)) + damage;
    const death: Death = { cause: 'expired', reason, route, seq, tuple, expiresAtMs, progress };
    if (entry === undefined) deadLetters.keep(death);
    else deadLetters.keepProvisionally(death, () => lane.entries.withId(row.id) !== undefined);
  }
  // One that is in memory is with its receiver, which may have started it in time.
  if (entry !== undefined || isReplaced) return true;
  const fate = tuple?.isWithdrawn === true ? 'withdrawn' : 'expired';
  if (fate === 'expired') counts.expired++;
  if (route === undefined) return true;
  const place = { mailbox: mailbox.name, lane: lane.name, streamKey, seq };
  observer.finished({ ...place, fate, route: tuple?.route, tuple, expiresAtMs, progress, remark: undefined });
  return true;
}

/** What the place of a damaged row says of its tuple. Undefined if its id is damaged too. */
function routeOfDamaged({ mailboxName, name }: Lane, streamKey: string, seq: number): Route | undefined {
  const [sender = '', stream = ''] = streamKey.split('#');
  const kind = name === EVENT_LANE ? Kind.EVENT : name === REPLY_LANE ? Kind.REPLY : Kind.ONEWAY;
  const service = kind === Kind.ONEWAY ? serviceIn(mailboxName) : undefined;
  const peer = name === '' || name.startsWith('$') ? '' : `/${name}`;
  const to = kind === Kind.EVENT ? '' : service === undefined ? mailboxName + peer : `service:${service}`;
  try {
    const fields = { kind, stream, from: decodeURIComponent(sender), to, domain: service && homeOf(mailboxName) };
    const route = decodeRoute(new Route(fields).bytes);
    return route.streamKey === streamKey && Number.isSafeInteger(seq) && seq > 0 ? route : undefined;
  } catch (error) {
    if (error instanceof MalformedError || error instanceof URIError) return undefined;
    throw error;
  }
}
