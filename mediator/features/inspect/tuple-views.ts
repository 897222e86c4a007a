import { inspect } from 'node:util';
import { MalformedError } from '../../../shared/base/bytes.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { Kind, Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import { type Route, Tuple } from '../../../shared/protocol/tuple.js';
import { readParams } from '../../../shared/protocol/values/params.js';
import type { TupleView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { TupleRow } from '../../store/store.js';
import type { Entry } from '../../queues/lane.js';

type Context = Needs<'clock' | 'journal'>;

const LARGEST_PREVIEWED_BYTES = 16 * 1024;
const PREVIEW_LENGTH = 240;
const KINDS = new Map<Kind, TupleView['kind']>([
  [Kind.REQUEST, 'request'],
  [Kind.ONEWAY, 'oneway'],
  [Kind.REPLY, 'reply'],
  [Kind.SOLICIT, 'solicit'],
]);

type Held = Pick<Entry, 'route' | 'seq' | 'size' | 'withdrawal' | 'expiresAtMs' | 'tuple'>;

/** Describes tuples, whether they are in memory or in the store. */
export class TupleViews {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  ofRow(row: TupleRow): TupleView {
    const tuple = new Tuple(row.tuple);
    const { route, seq, withdrawal } = tuple;
    const expiresAtMs = this.#context.journal.time.fromStoreTime(row.expiresAt);
    return this.ofEntry({ route, seq, withdrawal, size: row.tuple.length, expiresAtMs, tuple });
  }

  ofEntry({ route, seq, size, withdrawal, expiresAtMs, tuple }: Held): TupleView {
    const expiresInMs = Math.round(expiresAtMs - this.#context.clock.now());
    return {
      id: `${route.answeredStream || route.stream}.${seq}`,
      kind: KINDS.get(route.kind) ?? 'event',
      from: route.from,
      to: route.to,
      operation: operationOf(route),
      bytes: size,
      ageMs: tuple === undefined ? null : Math.max(0, tuple.leaseMs - expiresInMs),
      expiresInMs: Math.max(0, expiresInMs),
      withdrawn: withdrawal === Withdrawal.IN_PLACE || withdrawal === Withdrawal.SIGNAL,
      replaced: withdrawal === Withdrawal.REPLACED,
      preview: tuple === undefined ? null : previewOf(tuple),
    };
  }
}

export function operationOf(route: Route | undefined): string {
  return [route?.interface, route?.method].filter(Boolean).join('.');
}

/** Takes a route's `streamKey` apart. A reply has the stream of its request. */
export function readStreamKey(streamKey: string): { sender: string; stream: string; isReply: boolean } {
  const [sender = '', stream = ''] = streamKey.split('#');
  const isReply = stream.startsWith('~');
  return { sender: decodeURIComponent(sender), stream: stream.replace(/^~+/, ''), isReply };
}

export function previewOf({ body, route }: Tuple): string | null {
  const isSpaceTalk = route.from.startsWith('space:') || (route.to.startsWith('space:') && route.method !== '');
  if (isSpaceTalk || body.length === 0 || body.length > LARGEST_PREVIEWED_BYTES) return null;
  try {
    const text = inspect({ ...readParams(body) }, { breakLength: Infinity, compact: true, maxArrayLength: 16 });
    // A copy, since a part of a string keeps the whole of it in memory.
    return text.length > PREVIEW_LENGTH ? structuredClone(`${text.slice(0, PREVIEW_LENGTH).toWellFormed()}…`) : text;
  } catch (error) {
    if (error instanceof EsperantoError || error instanceof MalformedError) return null;
    throw error;
  }
}
