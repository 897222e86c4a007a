import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { DAY_MS } from '../../../shared/base/duration.js';
import { sha256 } from '../../../shared/protocol/event-header.js';
import { type Keys, Kind, type Retention, RetentionSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { RetainedRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { Remark } from '../../../shared/protocol/hop.js';
import { retentionScopeOf, topicsOf } from '../../../shared/protocol/topics.js';
import { NO_BYTES, publicId, Route, Tuple, writerOf } from '../../../shared/protocol/tuple.js';
import { FairShare } from '../../queues/fair-share.js';
import type { Needs } from '../../store/journal.js';
import { type Neighbours, trailOf } from '../../routing/neighbours.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'observer' | 'journal'>;

const TABLES = { events: 'retained', calls: 'retained-calls' } as const;
/** Ages err by the delay of a link, so events that are closer than this are left to their versions. */
const CLEARLY_OLDER_MS = 1_000;

export interface Held {
  readonly tuple: Tuple;
  readonly keys: Keys | undefined;
  /**
   * Only for an event whose version came from a clock that could not be believed, so that its age has to decide: the
   * domains whose events it has outranked that way. Once for each keeps two such mediators from outbidding each other.
   */
  readonly outranked?: Set<string> | undefined;
}

/** The latest event or call under one key. Its deadline is the end of its lease, unless it lasts. */
interface Latest extends Scheduled {
  readonly retention: Retention;
  readonly expiresAtMs: number;
  readonly writtenAtMs: number;
  /** Only the mediator at which it was published has the event. The others know just enough to let go of theirs. */
  readonly held: Held | undefined;
  /** Undefined if it is held here. */
  readonly holder: string | undefined;
  /** In which it was last told to another mediator, if it is held here. */
  edition: number;
}

const NONE_HELD: ReadonlyMap<Held, Latest> = new Map();

type Identity = Pick<Retention, 'stream' | 'seq' | 'stamp'>;

/** Retained events, notifications and group calls, which reach the subscriptions that are made after them. */
export class RetainedEvents {
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  /** By `placeOf`. */
  readonly #latest = new Map<string, Latest>();
  /** Those that are held here and have not ended, oldest first. */
  readonly #byTopic = new Map<string, Map<Held, Latest>>();
  readonly #leases: Deadlines<Latest>;
  readonly #publishers = new FairShare();
  #heldCount = 0;
  #heldBytes = 0;

  constructor(context: Context, neighbours: Neighbours) {
    this.#context = context;
    this.#neighbours = neighbours;
    this.#leases = new Deadlines(context.clock, (latest) => this.#expire(latest));
  }

  get size(): number {
    return this.#heldCount;
  }

  /** 1 at the limit. */
  get #load(): number {
    const { retainedEvents, retainedBytes } = this.#context.limits;
    return Math.max(this.#heldCount / retainedEvents, this.#heldBytes / retainedBytes);
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    for (const table of Object.values(TABLES)) {
      for (const { value } of await store.records(table)) {
        const { retention, tuple, keys } = fromBinary(RetainedRecordSchema, value);
        if (retention !== undefined)
          this.#set(retention, time.fromStoreTime(retention.expiresAt), { tuple: new Tuple(tuple), keys });
      }
    }
  }

  lackOfRoom({ route, event: { retain, clears }, isWithdrawn }: Tuple): Remark | undefined {
    const { domain, journal, limits } = this.#context;
    const before = this.#latest.get(placeOf({ scope: retentionScopeOf(route), key: retain }));
    const replacedBytes = before?.retention.ended === false ? before.held?.tuple.bytes.length : undefined;
    const isEnding = clears || isWithdrawn;
    const countLoad = replacedBytes === undefined && !isEnding ? this.#heldCount / limits.retainedEvents : 0;
    const load = Math.max(countLoad, (this.#heldBytes - (replacedBytes ?? 0)) / limits.retainedBytes);
    const isFull = !this.#publishers.admits(route.from, load);
    // Ending one is how room is made.
    if (!isFull || (isEnding && before?.retention.ended === false)) return journal.lackOfRoom;
    const remedy = 'Use fewer keys or shorter leases, or raise its limits.retainedEvents or limits.retainedBytes.';
    return {
      code: 'resource_exhausted',
      message: `The mediator of ${domain} retains ${this.#heldCount} events already. ${remedy}`,
    };
  }

  /** Returns the tuple as its present subscribers are to get it. */
  keep(published: Tuple, keys: Keys | undefined, expiresAtMs: number): Tuple {
    const { clock, journal } = this.#context;
    const { route, seq, stamp, event, leaseMs } = published;
    const [scope, writtenAtMs] = [retentionScopeOf(route), expiresAtMs - leaseMs];
    const retention = create(RetentionSchema, { scope, key: event.retain, stream: route.streamKey, seq, stamp });
    const before = this.#latest.get(placeOf(retention));
    if (published.isWithdrawn) {
      this.#end({ ...retention, withdrawn: true }, published, writtenAtMs, before?.holder);
      this.#endIfWithdrawn(before);
      return published;
    }
    // A publisher sends again what is not yet safe, possibly after its successor was.
    const order = before === undefined ? 1 : orderOfArrival(published, retention, writtenAtMs, before);
    const known = before?.retention.version ?? 0;
    const timeMs = clock.wall() - (scope === '' ? 0 : clock.now() - writtenAtMs);
    const version = order > 0 ? Math.max(known + 1, Math.floor(timeMs) * 1000) : order === 0 ? known : known - 1;
    const isDoubted = journal.time.doubts(clock.wall());
    const retainedVersion = isDoubted && order > 0 ? 0 : version;
    const tuple = scope === '' ? published : published.with({ event: { ...event, retainedVersion } });
    // The mediator that had it first may have stopped before it was safe there.
    const isUnheld = order === 0 && scope !== '' && before?.held === undefined;
    if (order <= 0 && !isUnheld) return tuple;
    if (event.clears) this.#end({ ...retention, version }, tuple, writtenAtMs, before?.holder, isDoubted);
    else {
      const held = { tuple: tuple.detach(), keys, outranked: isDoubted ? new Set<string>() : undefined };
      const lasts = scope !== '' && published.defaultLease;
      const loadBefore = this.#load;
      this.#endIfWithdrawn(this.#hold({ ...retention, version, lasts }, expiresAtMs, held));
      if (this.#load > loadBefore) this.#publishers.took(route.from, this.#load - loadBefore, this.#load);
    }
    return tuple;
  }

  /** `edition` is how far the domain has heard. */
  tellNews(domain: string, edition: number): void {
    const { hasFilters } = this.#neighbours.policy;
    // A filter keeps the end of a call from its holder until that names the call again.
    for (const latest of this.#latest.values())
      if (latest.edition > edition || (hasFilters && latest.retention.scope !== '')) this.#tell(domain, latest);
  }

  /** Another mediator holds an event under the key. Whichever is the older gives way. */
  heard(retention: Retention, domain: string): void {
    const { clock, limits } = this.#context;
    const known = this.#latest.get(placeOf(retention));
    if (known !== undefined && !isNewer(retention, known.retention)) {
      if (isNewer(known.retention, retention)) this.#correct(domain, known);
    } else if (known?.held?.outranked?.has(domain) === false && isClearlyOlder(retention, known)) {
      known.held.outranked.add(domain);
      this.#hold({ ...known.retention, version: retention.version + 1 }, known.expiresAtMs, known.held, domain);
    } else this.#set(retention, Math.min(retention.expiresAt || 0, clock.now() + limits.leaseMs), domain);
    if (retention.scope === '') return;
    if (retention.withdrawn) return this.#endIfWithdrawn(this.#latest.get(placeOf({ ...retention, withdrawn: false })));
    const withdrawal = retention.ended ? undefined : this.#withdrawalOf(retention);
    if (withdrawal !== undefined) this.#correct(domain, withdrawal);
  }

  heldFor(topic: string): ReadonlyMap<Held, unknown> {
    return this.#byTopic.get(topic) ?? NONE_HELD;
  }

  /** The event for a new subscription, as a tuple of its own so that it is no duplicate. Undefined if it has gone. */
  copyOf(held: Held, topic: string, name: string): { tuple: Tuple; expiresAtMs: number } | undefined {
    const { clock, limits } = this.#context;
    const latest = this.#byTopic.get(topic)?.get(held);
    if (latest === undefined) return undefined;
    const [{ tuple }, { retention, dueAtMs, writtenAtMs }] = [held, latest];
    const stream = Buffer.from(sha256(Buffer.from(`${tuple.id} ${name}`))).toString('base64url', 0, 12);
    const route = new Route({ ...tuple.route, kind: Kind.EVENT, stream, replace: '' });
    const event = { ...tuple.event, past: [], retainedId: publicId(tuple) };
    // Its age follows from its lease, which therefore counts from when it was written.
    const leaseMs = retention.lasts ? Math.ceil(clock.now() + limits.leaseMs - writtenAtMs) : tuple.leaseMs;
    const expiresAtMs = retention.lasts ? writtenAtMs + leaseMs : dueAtMs;
    return { tuple: tuple.with({ route, event, leaseMs }), expiresAtMs };
  }

  close(): void {
    this.#leases.clear();
  }

  /** A domain that is out of reach may hold an older call, which would last if nothing were left to say that it is older. */
  #expire(latest: Latest): void {
    const { retention, held, writtenAtMs } = latest;
    if (held === undefined || retention.scope === '' || this.#neighbours.isWhole) this.#remove(latest);
    else if (retention.ended) this.#leases.set(latest, this.#context.clock.now() + DAY_MS);
    else this.#end(retention, held.tuple, writtenAtMs);
  }

  #withdrawalOf(retention: Retention): Latest | undefined {
    return this.#latest.get(placeOf({ ...retention, withdrawn: true }));
  }

  #endIfWithdrawn(latest: Latest | undefined): void {
    if (latest?.held === undefined || latest.retention.ended) return;
    const { retention, held, writtenAtMs } = latest;
    if (this.#withdrawalOf(retention) !== undefined) this.#end(retention, held.tuple, writtenAtMs);
  }

  #end(retention: Retention, call: Tuple, writtenAtMs: number, holder?: string, isDoubted = false): void {
    const { clock, limits } = this.#context;
    const leaseMs = Math.ceil(clock.now() + limits.leaseMs - writtenAtMs);
    const tuple = call.with({ body: NO_BYTES, metadata: NO_BYTES, key: '', leaseMs }).detach();
    const held = { tuple, keys: undefined, outranked: isDoubted ? new Set<string>() : undefined };
    this.#hold({ ...retention, ended: true, lasts: false }, writtenAtMs + leaseMs, held, holder);
  }

  #hold(given: Retention, expiresAtMs: number, held: Held, holder?: string): Latest {
    const { journal } = this.#context;
    const retention = { ...given, expiresAt: journal.time.toStoreTime(expiresAtMs) };
    const latest = this.#set(retention, expiresAtMs, held);
    const fields = { retention, tuple: held.tuple.bytes, keys: held.keys };
    const record = toBinary(RetainedRecordSchema, create(RetainedRecordSchema, fields));
    journal.record(...rowOf(retention), () => record);
    for (const domain of this.#neighbours.reachable) this.#tell(domain, latest, holder);
    return latest;
  }

  /** The domain holds something older. It will not say so again if this is lost, so this counts as news. */
  #correct(domain: string, latest: Latest): void {
    if (latest.held !== undefined) latest.edition = this.#neighbours.noteNews();
    this.#tell(domain, latest, domain);
  }

  /**
   * The key and the publisher are part of the event, so they cross no link that it may not. An end has no values for a
   * filter to pass, and goes all the same to the `holder` of what it ends.
   */
  #tell(domain: string, { retention, held, expiresAtMs }: Latest, holder?: string): void {
    const { policy } = this.#neighbours;
    if (held === undefined) return;
    const isOwed = retention.ended && domain === holder;
    if (!isOwed && !policy.mayLeave(held.tuple, trailOf(held.tuple, NO_BYTES), domain)) return;
    const hop = this.#neighbours.hopTo(domain);
    hop?.control({
      case: 'retention',
      value: { ...retention, expiresAt: hop.toPeerTime(expiresAtMs), leaseMs: held.tuple.leaseMs },
    });
  }

  /** `source` is the event, or the domain that holds it. */
  #set(retention: Retention, expiresAtMs: number, source: Held | string): Latest {
    const [held, holder] = typeof source === 'string' ? [undefined, source] : [source, undefined];
    const before = this.#latest.get(placeOf(retention));
    if (before !== undefined) this.#remove(before);
    const writtenAtMs = held === undefined ? retention.expiresAt - retention.leaseMs : expiresAtMs - held.tuple.leaseMs;
    const edition = held === undefined ? 0 : this.#neighbours.noteNews();
    const latest = { retention, held, holder, edition, expiresAtMs, writtenAtMs, dueAtMs: Infinity, heapIndex: -1 };
    this.#latest.set(placeOf(retention), latest);
    if (!retention.lasts) this.#leases.set(latest, expiresAtMs);
    this.#count(latest, 1);
    return latest;
  }

  #remove(latest: Latest): void {
    this.#latest.delete(placeOf(latest.retention));
    this.#leases.delete(latest);
    this.#count(latest, -1);
    if (latest.held !== undefined) this.#context.journal.record(...rowOf(latest.retention), () => undefined);
  }

  #count(latest: Latest, sign: 1 | -1): void {
    const { held, retention } = latest;
    if (held === undefined) return;
    const { route, bytes } = held.tuple;
    this.#heldBytes += sign * bytes.length;
    if (retention.ended) return;
    this.#heldCount += sign;
    for (const topic of topicsOf(route)) {
      const others = this.#byTopic.get(topic) ?? new Map<Held, Latest>();
      if (sign > 0) this.#byTopic.set(topic, others.set(held, latest));
      else if (others.delete(held) && others.size === 0) this.#byTopic.delete(topic);
    }
    this.#context.observer.stored(route.from, 'producer', sign, sign * bytes.length);
  }
}

/** A withdrawal has a place of its own, since it must outrank nothing but its call. */
function placeOf({
  scope,
  key,
  withdrawn,
  stream,
  seq,
}: Pick<Retention, 'scope' | 'key'> & Partial<Retention>): string {
  return JSON.stringify(withdrawn === true ? [scope, key, stream, seq] : [scope, key]);
}

function rowOf(retention: Retention): [table: string, key: string] {
  if (retention.scope === '') return [TABLES.events, retention.key];
  return [TABLES.calls, Buffer.from(sha256(Buffer.from(placeOf(retention)))).toString('base64url')];
}

/** `heard` is on this mediator's clock. A mediator that does not give the lease leaves its event's age unknown. */
function isClearlyOlder(heard: Retention, { retention, held, writtenAtMs }: Latest): boolean {
  if (held === undefined || heard.leaseMs === 0 || orderOfWriting(heard, retention) !== undefined) return false;
  return heard.expiresAt - heard.leaseMs < writtenAtMs - CLEARLY_OLDER_MS;
}

/** Above 0 if it takes the place of `before`. A call that has waited in an outbox does not undo one that was made meanwhile. */
function orderOfArrival({ route, event }: Tuple, come: Retention, writtenAtMs: number, before: Latest): number {
  const order = orderOfWriting(come, before.retention);
  if (order !== undefined || come.scope === '') return order ?? 1;
  const laterMs = writtenAtMs - before.writtenAtMs;
  if (Math.abs(laterMs) > CLEARLY_OLDER_MS) return laterMs;
  // A process goes on from the stamps of those that it sends again for an earlier one.
  const isSameDevice = before.retention.stream.startsWith(route.streamKey.slice(0, route.streamKey.indexOf('#') + 1));
  return event.resent && isSameDevice && come.stamp < before.retention.stamp ? -1 : 1;
}

/** Above 0 if `a` was written later. Undefined unless one process wrote both. */
function orderOfWriting(a: Identity, b: Retention): number | undefined {
  if (a.stream === b.stream) return a.seq - b.seq;
  return writerOf(a.stream) === writerOf(b.stream) ? a.stamp - b.stamp : undefined;
}

function isNewer(a: Retention, b: Retention): boolean {
  const order = orderOfWriting(a, b);
  if (order !== undefined) return order > 0;
  if (a.version !== b.version) return a.version > b.version;
  // Subscribers break a tie between calls by their ids, which leave out the sender.
  const nameOf = ({ scope, stream }: Retention): string => (scope === '' ? stream : stream.slice(stream.indexOf('#')));
  return nameOf(a) > nameOf(b);
}
