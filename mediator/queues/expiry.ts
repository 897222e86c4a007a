import { Kind, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { tryParseAddress } from '../../shared/protocol/address.js';
import { NO_BYTES, Route, splitTupleId } from '../../shared/protocol/tuple.js';
import type { Death } from '../contracts.js';
import type { ExpiredRow } from '../store/store.js';
import { expiryReason, type Lane, type QueueContext, readRow } from './lane.js';
import type { Mailbox } from './mailbox.js';

const CALL_STREAM_KEY = /^((?:[\w.!~*'()-]|%[\dA-F]{2})+)#([\w-]{1,32})#$/;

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
  const route = tuple?.route ?? entry?.route ?? routeOfDamaged(lane, streamKey);
  if (route !== undefined && !isReplaced && progress !== 'finished' && Number.isSafeInteger(seq)) {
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
  const place = { mailbox: mailbox.name, lane: lane.name, streamKey, seq };
  observer.finished({ ...place, fate, route: tuple?.route, tuple, expiresAtMs, progress, remark: undefined });
  return true;
}

/** What the place of a damaged row says of its call. Undefined if it held no call, or its id is damaged too. */
function routeOfDamaged({ mailboxName, name }: Lane, streamKey: string): Route | undefined {
  const [, sender, stream] = CALL_STREAM_KEY.exec(streamKey) ?? [];
  if (sender === undefined || stream === undefined || name.startsWith('$')) return undefined;
  const from = new URLSearchParams(`from=${sender}`).get('from') ?? '';
  const to = name === '' ? mailboxName : `${mailboxName}/${name}`;
  const isSound = tryParseAddress(from)?.kind === 'device' && tryParseAddress(to) !== undefined;
  return isSound ? new Route({ kind: Kind.ONEWAY, stream, from, to }) : undefined;
}
