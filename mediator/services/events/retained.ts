import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { keysAgree, sha256 } from '../../../shared/protocol/event-header.js';
import {
  type Keys,
  Kind,
  type Retention,
  RetentionSchema,
  type Subscription,
} from '../../../shared/protocol/gen/pdu_pb.js';
import { RetainedRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { Remark } from '../../../shared/protocol/hop.js';
import { topicsOf } from '../../../shared/protocol/topics.js';
import { NO_BYTES, publicId, Route, Tuple, writerOf } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import { type Neighbours, trailOf } from '../../routing/neighbours.js';
import { attributesOf, filterOf } from './subscribers.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'observer' | 'journal'>;

const TABLE = 'retained';
/** Ages err by the delay of a link, so events that are closer than this are left to their versions. */
const CLEARLY_OLDER_MS = 1_000;

interface Held {
  readonly tuple: Tuple;
  readonly keys: Keys | undefined;
  /**
   * Only for an event whose version came from a clock that could not be believed, so that its age has to decide: the
   * domains whose events it has outranked that way. Once for each keeps two such mediators from outbidding each other.
   */
  readonly outranked?: Set<string> | undefined;
}

/** The latest event under one key. Its deadline is the end of that event's lease. */
interface Latest extends Scheduled {
  readonly retention: Retention;
  /** Only the mediator at which it was published has the event. The others know just enough to let go of theirs. */
  readonly held: Held | undefined;
}

/** Retained events, which reach the subscriptions that are made after them. */
export class RetainedEvents {
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  readonly #latest = new Map<string, Latest>();
  readonly #leases: Deadlines<Latest>;
  #heldCount = 0;
  #heldBytes = 0;

  constructor(context: Context, neighbours: Neighbours) {
    this.#context = context;
    this.#neighbours = neighbours;
    this.#leases = new Deadlines(context.clock, (latest) => this.#remove(latest));
  }

  get size(): number {
    return this.#heldCount;
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    for (const { value } of await store.records(TABLE)) {
      const { retention, tuple, keys } = fromBinary(RetainedRecordSchema, value);
      if (retention !== undefined)
        this.#set(retention, time.fromStoreTime(retention.expiresAt), { tuple: new Tuple(tuple), keys });
    }
  }

  lackOfRoom({ event: { retain } }: Tuple): Remark | undefined {
    const { domain, journal, limits } = this.#context;
    const replacedBytes = this.#latest.get(retain)?.held?.tuple.bytes.length;
    const isFull =
      this.#heldBytes - (replacedBytes ?? 0) >= limits.retainedBytes ||
      (replacedBytes === undefined && this.#heldCount >= limits.retainedEvents);
    if (!isFull) return journal.lackOfRoom;
    const remedy = 'Use fewer keys or shorter leases, or raise its limits.retainedEvents or limits.retainedBytes.';
    return {
      code: 'resource_exhausted',
      message: `The mediator of ${domain} retains ${this.#heldCount} events already. ${remedy}`,
    };
  }

  keep(published: Tuple, keys: Keys | undefined, expiresAtMs: number): void {
    const { clock, journal } = this.#context;
    const { route, seq, stamp, event } = published;
    const before = this.#latest.get(event.retain)?.retention;
    // A publisher sends again what is not yet safe, possibly after its successor was.
    if (before !== undefined && (orderOfWriting({ stream: route.streamKey, seq, stamp }, before) ?? 1) <= 0) return;
    const version = Math.max((before?.version ?? 0) + 1, Math.floor(clock.wall()) * 1000);
    const expiresAt = journal.time.toStoreTime(expiresAtMs);
    const retention = create(RetentionSchema, {
      key: event.retain,
      version,
      stream: route.streamKey,
      seq,
      stamp,
      expiresAt,
    });
    const outranked = journal.time.doubts(clock.wall()) ? new Set<string>() : undefined;
    this.#hold(retention, expiresAtMs, { tuple: published.detach(), keys, outranked });
  }

  tellAll(domain: string): void {
    for (const latest of this.#latest.values()) this.#tell(domain, latest);
  }

  /** Another mediator holds an event under the key. Whichever is the older gives way. */
  heard(retention: Retention, domain: string): void {
    const { clock, limits } = this.#context;
    const known = this.#latest.get(retention.key);
    if (known !== undefined && !isNewer(retention, known.retention)) {
      if (isNewer(known.retention, retention)) this.#tell(domain, known);
    } else if (known?.held?.outranked?.has(domain) === false && isClearlyOlder(retention, known)) {
      known.held.outranked.add(domain);
      this.#hold({ ...known.retention, version: retention.version + 1 }, known.dueAtMs, known.held);
    } else this.#set(retention, Math.min(retention.expiresAt || 0, clock.now() + limits.leaseMs), undefined);
  }

  /** The events held here that a new subscription gets, each as a tuple of its own so that it is no duplicate. */
  *copiesFor(subscription: Subscription): Generator<{ tuple: Tuple; expiresAtMs: number; degree: number }> {
    const filter = this.#heldCount === 0 ? undefined : filterOf(subscription);
    if (filter === undefined) return;
    for (const { held, dueAtMs } of this.#latest.values()) {
      if (held === undefined || !topicsOf(held.tuple.route).includes(subscription.topic)) continue;
      const { tuple, keys } = held;
      const degree = keysAgree(keys, subscription.keys) ? filter.degreeOf(attributesOf(tuple)) : 0;
      if (degree === 0) continue;
      const digest = sha256(Buffer.from(`${tuple.id} ${subscription.id} ${this.#context.clock.now()}`));
      const stream = Buffer.from(digest).toString('base64url', 0, 12);
      const route = new Route({ ...tuple.route, kind: Kind.EVENT, stream, replace: '' });
      const event = { ...tuple.event, past: [], retainedId: publicId(tuple) };
      yield { tuple: tuple.with({ route, event }), expiresAtMs: dueAtMs, degree };
    }
  }

  close(): void {
    this.#leases.clear();
  }

  #hold(retention: Retention, expiresAtMs: number, held: Held): void {
    const latest = this.#set(retention, expiresAtMs, held);
    const fields = { retention, tuple: held.tuple.bytes, keys: held.keys };
    const record = toBinary(RetainedRecordSchema, create(RetainedRecordSchema, fields));
    this.#context.journal.record(TABLE, retention.key, () => record);
    for (const domain of this.#neighbours.reachable) this.#tell(domain, latest);
  }

  /** The key and the publisher are part of the event, so they cross no link that it may not. */
  #tell(domain: string, { retention, held, dueAtMs }: Latest): void {
    const { policy } = this.#neighbours;
    if (held === undefined || !policy.mayLeave(held.tuple, trailOf(held.tuple, NO_BYTES), domain)) return;
    const hop = this.#neighbours.hopTo(domain);
    hop?.control({
      case: 'retention',
      value: { ...retention, expiresAt: hop.toPeerTime(dueAtMs), leaseMs: held.tuple.leaseMs },
    });
  }

  #set(retention: Retention, expiresAtMs: number, held: Latest['held']): Latest {
    const before = this.#latest.get(retention.key);
    if (before !== undefined) this.#remove(before);
    const latest = { retention, held, dueAtMs: 0, heapIndex: -1 };
    this.#latest.set(retention.key, latest);
    this.#leases.set(latest, expiresAtMs);
    this.#heldCount += held === undefined ? 0 : 1;
    this.#heldBytes += held?.tuple.bytes.length ?? 0;
    if (held !== undefined)
      this.#context.observer.stored(held.tuple.route.from, 'producer', 1, held.tuple.bytes.length);
    return latest;
  }

  #remove(latest: Latest): void {
    this.#latest.delete(latest.retention.key);
    this.#leases.delete(latest);
    if (latest.held === undefined) return;
    this.#heldCount--;
    const { route, bytes } = latest.held.tuple;
    this.#heldBytes -= bytes.length;
    this.#context.observer.stored(route.from, 'producer', -1, -bytes.length);
    this.#context.journal.record(TABLE, latest.retention.key, () => undefined);
  }
}

/** `heard` is on this mediator's clock. A mediator that does not give the lease leaves its event's age unknown. */
function isClearlyOlder(heard: Retention, { retention, held, dueAtMs }: Latest): boolean {
  if (held === undefined || heard.leaseMs === 0 || orderOfWriting(heard, retention) !== undefined) return false;
  return heard.expiresAt - heard.leaseMs < dueAtMs - held.tuple.leaseMs - CLEARLY_OLDER_MS;
}

/** Above 0 if `a` was written later. Undefined unless one process wrote both. */
function orderOfWriting(a: Pick<Retention, 'stream' | 'seq' | 'stamp'>, b: Retention): number | undefined {
  if (a.stream === b.stream) return a.seq - b.seq;
  return writerOf(a.stream) === writerOf(b.stream) ? a.stamp - b.stamp : undefined;
}

function isNewer(a: Retention, b: Retention): boolean {
  const order = orderOfWriting(a, b);
  if (order !== undefined) return order > 0;
  return a.version === b.version ? a.stream > b.stream : a.version > b.version;
}
