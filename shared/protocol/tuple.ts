import { platform } from '#platform';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { ByteReader, ByteWriter, MalformedError, unzigzag, viewOf, zigzag } from '../base/bytes.js';
import { BoundedMap, withItem } from '../base/collections.js';
import { MIB } from '../base/limits.js';
import { NORMAL, PRIORITIES, type Priority } from '../base/pipe.js';
import { isDispatcher, isName, isService, tryParseAddress } from './address.js';
import { decodeEventHeader, encodeEventHeader, NO_HEADER } from './event-header.js';
import {
  type EventHeader,
  Kind,
  type Note,
  NoteSchema,
  Priority as WirePriority,
  RouteSchema,
  Withdrawal,
} from './gen/pdu_pb.js';

/** The lanes that every mailbox has. A peer's name cannot start with `$`. */
export const REPLY_LANE = '$replies';
export const EVENT_LANE = '$events';
export const ASSIGNMENT_LANE = '$assignments';

/** Each priority has a lane of its own, whose key in a mailbox and in a store is this. */
export function laneKeyOf(lane: string, level: number): string {
  return level === NORMAL ? lane : `${lane}!${PRIORITIES[level]}`;
}

export function splitLaneKey(key: string): { lane: string; level: number } {
  const [lane = '', priority = 'normal'] = key.split('!');
  return { lane, level: PRIORITIES.findIndex((known) => known === priority) };
}

/** The streams of one process start with the same random characters, this many. */
export const WRITER_LENGTH = 12;
const WIRE_PRIORITIES: Record<Priority, WirePriority> = {
  urgent: WirePriority.URGENT,
  high: WirePriority.HIGH,
  normal: WirePriority.UNSPECIFIED,
  low: WirePriority.LOW,
};
export const LONGEST_REPLACE_KEY = 256;
const ROUTE_BYTES = 4096;
/** Room for about 50,000 routes with names of a usual length. */
const CACHE_BYTES = 56 * MIB;
/** A route with empty names. */
const BARE_ROUTE_BYTES = 700;
const STREAM = /^~{0,2}[\w-]{1,32}$/;

export interface RouteFields {
  readonly kind: Kind;
  readonly stream: string;
  readonly from: string;
  readonly to: string;
  readonly interface?: string;
  readonly method?: string;
  readonly source?: string;
  readonly priority?: Priority | undefined;
  readonly replace?: string | undefined;
  readonly watched?: boolean | undefined;
  readonly service?: string | undefined;
  readonly domain?: string | undefined;
  readonly roles?: string | undefined;
}

/** The part of a tuple's header that it shares with many others, and all that follows from it. */
export class Route implements RouteFields {
  readonly kind: Kind;
  readonly stream: string;
  readonly from: string;
  readonly to: string;
  readonly interface: string;
  readonly method: string;
  readonly source: string;
  readonly priority: Priority;
  readonly level: number;
  readonly replace: string;
  /** The same for tuples that replace each other. Empty without `replace`. */
  readonly slot: string;
  readonly bytes: Uint8Array;
  /** Names the stream among all senders', in ASCII. A sender cannot pose as another by guessing its stream. */
  readonly streamKey: string;
  /** Goes to whoever subscribes, and not to one mailbox. */
  readonly isEvent: boolean;
  /** Starts in its stream's order, by naming its predecessors. */
  readonly isOrdered: boolean;
  /** Empty for an event. */
  readonly mailbox: string;
  readonly lane: string;
  readonly laneKey: string;
  /** For a reply, the stream of its request. */
  readonly answeredStream: string;
  /** A request whose caller wants to hear of its progress. */
  readonly watched: boolean;
  /** A reply that only reports progress. */
  readonly isProgress: boolean;
  readonly service: string;
  readonly domain: string;
  readonly roles: string;
  /** A call to a service that has no dispatcher yet, and so cannot be sent. */
  readonly isUnbound: boolean;
  /** One of the broker's own calls, such as a take or the piece of a file. They have their own ways to recover. */
  readonly isInternal: boolean;
  #view: DataView | undefined;

  constructor(fields: RouteFields) {
    this.priority = fields.priority ?? 'normal';
    this.level = PRIORITIES.indexOf(this.priority);
    const message = create(RouteSchema, { ...fields, priority: WIRE_PRIORITIES[this.priority] });
    ({ kind: this.kind, stream: this.stream, from: this.from, to: this.to } = message);
    ({ interface: this.interface, method: this.method, source: this.source, replace: this.replace } = message);
    this.slot = this.replace === '' ? '' : `${this.from} ${this.to} ${this.source} ${this.replace}`;
    this.bytes = toBinary(RouteSchema, message);
    this.streamKey = streamKeyOf(this.from, this.stream);
    this.isEvent = this.kind === Kind.EVENT || this.kind === Kind.SOLICIT;
    this.isOrdered = this.kind === Kind.REQUEST || this.kind === Kind.ONEWAY;
    const [mailbox = '', peer = ''] = this.to.split('/');
    ({ service: this.service, domain: this.domain, roles: this.roles } = message);
    this.isUnbound = this.isOrdered && this.domain === '' && this.to.startsWith('service:');
    this.mailbox = this.isEvent ? '' : this.domain === '' ? mailbox : `${mailbox}@${this.domain}`;
    const ofCall = this.from.startsWith('service:') ? ASSIGNMENT_LANE : peer;
    this.lane = this.isEvent ? EVENT_LANE : this.isOrdered ? ofCall : REPLY_LANE;
    this.laneKey = laneKeyOf(this.lane, this.level);
    this.watched = message.watched;
    this.isInternal = this.method.startsWith('$');
    this.isProgress = this.stream.startsWith('~~');
    this.answeredStream = this.kind === Kind.REPLY ? this.stream.slice(this.isProgress ? 2 : 1) : '';
  }

  get view(): DataView {
    return (this.#view ??= viewOf(this.bytes));
  }

  /** About how much memory it takes: its bytes, and its names, which may be held at two bytes a character. */
  get footprint(): number {
    return BARE_ROUTE_BYTES + 3 * this.bytes.length + this.streamKey.length + 2 * this.slot.length;
  }

  /** The route on which `from` answers tuples of this one. */
  replyFrom(from: string, what: 'result' | 'progress' = 'result'): Route {
    const stream = (what === 'result' ? '~' : '~~') + this.stream;
    return new Route({ kind: Kind.REPLY, stream, from, to: this.from, priority: this.priority });
  }
}

/** The roles of a route, or of a claimed tuple. */
export function rolesOf({ roles }: Pick<Route, 'roles'>): string[] {
  return roles === '' ? [] : roles.split(',');
}

function isStream(text: string): boolean {
  return STREAM.test(text);
}

export function streamKeyOf(from: string, stream: string): string {
  return `${encodeURIComponent(from)}#${stream}#`;
}

/** Names the process that wrote a stream, among all senders'. Its stamps only rise. */
export function writerOf(streamKey: string): string {
  return streamKey.slice(0, streamKey.indexOf('#') + 1 + WRITER_LENGTH);
}

const cache = new BoundedMap<Route>(CACHE_BYTES);
/** Talk is mostly on one route and that of its replies, and comparing bytes costs far less than making a key of them. */
let latest: Route | undefined;
let former: Route | undefined;

/** Parses the route at `start` to `end`, unless it has been seen lately. */
export function decodeRoute(bytes: Uint8Array, start = 0, end = bytes.length): Route {
  if (end - start > ROUTE_BYTES) throw new MalformedError('a route is too long');
  const key = platform.toText(bytes, 'latin1', start, end);
  let route = cache.get(key);
  if (route === undefined) {
    route = parse(bytes.subarray(start, end));
    cache.set(key, route, route.footprint);
  }
  return route;
}

/** Reads a length, and then a route. */
function readRoute(reader: ByteReader): Route {
  const end = reader.enter();
  if (latest === undefined || !reader.isAt(latest.view, end)) {
    const known = former !== undefined && reader.isAt(former.view, end) ? former : undefined;
    const route = known ?? decodeRoute(reader.buffer, reader.position, end);
    former = latest;
    latest = route;
  }
  reader.position = end;
  return latest;
}

function parse(bytes: Uint8Array): Route {
  let route: Route;
  try {
    const fields = fromBinary(RouteSchema, bytes);
    route = new Route({ ...fields, priority: PRIORITIES.find((name) => WIRE_PRIORITIES[name] === fields.priority) });
  } catch {
    throw new MalformedError('a route does not parse');
  }
  if (!isWellFormed(route)) throw new MalformedError('a route does not fit its kind');
  return route;
}

function isWellFormed(route: Route): boolean {
  const from = tryParseAddress(route.from);
  const to = tryParseAddress(route.to);
  const fromDevice = from?.kind === 'device' && from.peer === '';
  if (!isStream(route.stream) || route.stream.startsWith('~') !== (route.kind === Kind.REPLY)) return false;
  if (route.replace.length > LONGEST_REPLACE_KEY || (route.kind === Kind.REQUEST && route.replace !== '')) return false;
  if (route.service !== '' && !(isName(route.service) && route.source !== '')) return false;
  if (route.isOrdered && isService(route.to)) return fromDevice && (route.isUnbound || isName(route.domain));
  if (route.domain !== '') return false;
  const toDevice = to?.kind === 'device' && to.peer === '';
  if (isDispatcher(route.from)) return toDevice && (route.kind === Kind.REPLY || route.kind === Kind.REQUEST);
  if (route.kind === Kind.REPLY)
    return fromDevice ? toDevice || isDispatcher(route.to) : toDevice && from?.kind === 'space';
  if (route.isOrdered) return fromDevice && (to?.kind === 'device' || to?.kind === 'space');
  return (
    route.isEvent &&
    fromDevice &&
    (route.to === '' || to?.kind === 'group') &&
    (route.source === '' || isName(route.source))
  );
}

export const NO_BYTES: Uint8Array = new Uint8Array(0);

/** A tuple that must have been admitted, or have expired, before the one that names it may start. */
export interface Predecessor {
  /** Set if an earlier process of the sender wrote it, in a stream of its own. */
  readonly stream?: string | undefined;
  readonly seq: number;
  /** Its expiry less that of the tuple that names it. */
  readonly outlivesMs: number;
}

/** Why a reply is not a result. */
export interface Failure {
  readonly code: string;
  readonly message: string;
  /** The scoped name of the declared exception in the body, or empty. */
  readonly exception: string;
  readonly mayHaveRun: boolean;
  /** The receiver turned the call away before its handler. */
  readonly unhandled?: boolean;
}

/** `message Tuple` of idl/pdu.proto, which explains the fields. */
export interface TupleFields {
  readonly route: Route;
  readonly seq: number;
  readonly leaseMs: number;
  readonly after: readonly Predecessor[];
  readonly revision: number;
  readonly withdrawal: Withdrawal;
  readonly stamp: number;
  readonly timeoutMs: number;
  readonly failure: Failure | undefined;
  readonly event: EventHeader;
  readonly metadata: Uint8Array;
  readonly defaultLease?: boolean;
  readonly key?: string;
  readonly retryOf?: string;
  readonly serviceTerms?: Uint8Array;
  readonly body: Uint8Array;
}

export const NO_PREDECESSORS: readonly Predecessor[] = [];
/** The last one named stands for all before it, so the receiver may wait longer than it must, but never too little. */
export const MOST_PREDECESSORS = 32;

/** The stream of a predecessor that a tuple of this route names. */
export function streamKeyOfPredecessor(route: Route, { stream }: Predecessor): string {
  return stream === undefined ? route.streamKey : streamKeyOf(route.from, stream);
}

export const TAG = {
  route: (1 << 3) | 2,
  seq: 2 << 3,
  leaseMs: 3 << 3,
  after: (4 << 3) | 2,
  revision: 5 << 3,
  withdrawal: 6 << 3,
  stamp: 7 << 3,
  timeoutMs: 8 << 3,
  failure: (9 << 3) | 2,
  event: (10 << 3) | 2,
  metadata: (11 << 3) | 2,
  afterEarlier: (12 << 3) | 2,
  defaultLease: 13 << 3,
  key: (14 << 3) | 2,
  body: (15 << 3) | 2,
  retryOf: (16 << 3) | 2,
  serviceTerms: (18 << 3) | 2,
} as const;
const KNOWN_TAGS: ReadonlySet<number> = new Set(Object.values(TAG));
const EARLIER_TAG = { stream: (1 << 3) | 2, seq: 2 << 3, outlivesMs: 3 << 3 } as const;
const FAILURE_TAG = {
  code: (1 << 3) | 2,
  message: (2 << 3) | 2,
  exception: (3 << 3) | 2,
  mayHaveRun: 4 << 3,
  unhandled: 5 << 3,
} as const;
/** By their number on the wire. A later version's kind of withdrawal must not run either. */
const WITHDRAWALS = [Withdrawal.UNSPECIFIED, Withdrawal.IN_PLACE, Withdrawal.SIGNAL, Withdrawal.REPLACED];

/** A tuple as it arrived: its header parsed, its body untouched. */
export class Tuple implements TupleFields {
  readonly route: Route;
  readonly seq: number = 0;
  readonly leaseMs: number = 0;
  readonly after: readonly Predecessor[] = NO_PREDECESSORS;
  readonly revision: number = 0;
  readonly withdrawal: Withdrawal = Withdrawal.UNSPECIFIED;
  readonly stamp: number = 0;
  readonly timeoutMs: number = 0;
  readonly failure: Failure | undefined = undefined;
  readonly event: EventHeader = NO_HEADER;
  readonly metadata: Uint8Array = NO_BYTES;
  readonly defaultLease: boolean = false;
  readonly key: string = '';
  readonly retryOf: string = '';
  readonly serviceTerms: Uint8Array = NO_BYTES;
  /** A view costs as much as parsing the header, and a device wants only `body`, a mediator only `bytes`. */
  readonly #buffer: Uint8Array;
  readonly #start: number;
  readonly #end: number;
  #bytes: Uint8Array | undefined;
  readonly #bodyStart: number = 0;
  readonly #bodyEnd: number = 0;

  /**
   * Throws a `MalformedError`. Keeps `buffer`. A `reader` of it stands at `start`, or behind the `route` that is known to
   * be written there, and is left at `end`.
   */
  constructor(buffer: Uint8Array, start = 0, end = buffer.length, reader = new ByteReader(buffer), route?: Route) {
    while (reader.position < end) {
      const tag = reader.varint();
      if (tag === TAG.route) route = readRoute(reader);
      else if (tag === TAG.body) {
        this.#bodyEnd = reader.enter();
        this.#bodyStart = reader.position;
        reader.position = this.#bodyEnd;
      } else if (tag === TAG.seq) this.seq = reader.varint();
      else if (tag === TAG.leaseMs) this.leaseMs = reader.varint();
      else if (tag === TAG.after) this.after = readPredecessors(reader, this.seq);
      else if (tag === TAG.timeoutMs) this.timeoutMs = reader.varint();
      else if (tag === TAG.stamp) this.stamp = reader.varint();
      else if (tag === TAG.revision) this.revision = Math.min(reader.varint(), 2 ** 31 - 1);
      else if (tag === TAG.defaultLease) this.defaultLease = reader.varint() !== 0;
      else if (tag === TAG.withdrawal) this.withdrawal = WITHDRAWALS[reader.varint()] ?? Withdrawal.SIGNAL;
      else if (tag === TAG.failure) this.failure = readFailure(new ByteReader(reader.bytes()));
      else if (tag === TAG.event) this.event = decodeEventHeader(reader.bytes());
      else if (tag === TAG.metadata) this.metadata = reader.bytes();
      else if (tag === TAG.key) this.key = reader.string();
      else if (tag === TAG.retryOf) this.retryOf = reader.string();
      else if (tag === TAG.serviceTerms) this.serviceTerms = reader.bytes();
      else if (tag === TAG.afterEarlier) this.after = withEarlier(this.after, new ByteReader(reader.bytes()));
      else reader.skip(tag);
    }
    if (reader.position > end) throw new MalformedError('the message is cut short');
    if (route === undefined || this.seq === 0) throw new MalformedError('a tuple has no identity');
    this.route = route;
    this.#buffer = buffer;
    this.#start = start;
    this.#end = end;
    if (end - start === buffer.length) this.#bytes = buffer;
  }

  get id(): string {
    return tupleId(this);
  }

  get bytes(): Uint8Array {
    return (this.#bytes ??= this.#buffer.subarray(this.#start, this.#end));
  }

  get body(): Uint8Array {
    return this.#buffer.subarray(this.#bodyStart, this.#bodyEnd);
  }

  get bodyLength(): number {
    return this.#bodyEnd - this.#bodyStart;
  }

  /** Of what the application gave, which is the same in every copy. */
  get contentBytes(): number {
    return this.bodyLength + this.metadata.length;
  }

  get isWithdrawn(): boolean {
    return this.withdrawal !== Withdrawal.UNSPECIFIED;
  }

  /** Fields of a later version stay, for a receiver that knows them. */
  with(changes: Partial<TupleFields>): Tuple {
    const fields = { ...this, body: this.body, ...changes };
    writeHeader(fields).raw(fields.body);
    for (const reader = new ByteReader(this.bytes); !reader.done;) {
      const [start, tag] = [reader.position, reader.varint()];
      reader.skip(tag);
      if (!KNOWN_TAGS.has(tag)) writer.raw(reader.buffer.subarray(start, reader.position));
    }
    return new Tuple(writer.finish());
  }

  /** The same tuple in memory of its own, so that keeping it does not keep the whole batch that it came in. */
  detach(): Tuple {
    return new Tuple(new Uint8Array(this.bytes));
  }
}

/** Unique among all tuples, and the same in every copy. */
export function tupleId({ route, seq }: Pick<TupleFields, 'route' | 'seq'>): string {
  return route.streamKey + seq;
}

export function splitTupleId(id: string): { streamKey: string; seq: number } {
  const seqStart = id.lastIndexOf('#') + 1;
  return { streamKey: id.slice(0, seqStart), seq: Number(id.slice(seqStart)) };
}

/** The id that applications see. */
export function publicId({ route, seq, event }: TupleFields): string {
  return event.retainedId || `${route.stream}.${seq}`;
}

const writer = new ByteWriter();

export function encodeTuple(tuple: TupleFields): Uint8Array {
  return writeHeader(tuple).raw(tuple.body).finish();
}

/** All that comes before the bytes of the body. */
export function encodeHeader(tuple: TupleFields): Uint8Array {
  return writeHeader(tuple).finish();
}

function writeHeader(tuple: TupleFields): ByteWriter {
  writer.field(TAG.route, tuple.route.bytes.length).raw(tuple.route.bytes);
  writer.field(TAG.seq, tuple.seq);
  writer.field(TAG.leaseMs, tuple.leaseMs);
  const { after } = tuple;
  if (after.length > 0 && after[0]?.stream === undefined) {
    const begun = writer.varint(TAG.after).begin();
    for (const { stream, seq, outlivesMs } of after) {
      if (stream === undefined) writer.varint(zigzag(tuple.seq - seq)).varint(zigzag(outlivesMs));
    }
    writer.end(begun);
  }
  if (tuple.revision > 0) writer.field(TAG.revision, tuple.revision);
  if (tuple.withdrawal !== Withdrawal.UNSPECIFIED) writer.field(TAG.withdrawal, tuple.withdrawal);
  if (tuple.stamp > 0) writer.field(TAG.stamp, tuple.stamp);
  if (tuple.timeoutMs > 0) writer.field(TAG.timeoutMs, tuple.timeoutMs);
  if (tuple.failure !== undefined) writeFailure(tuple.failure);
  if (tuple.event !== NO_HEADER) writer.varint(TAG.event).bytes(encodeEventHeader(tuple.event));
  if (tuple.metadata.length > 0) writer.varint(TAG.metadata).bytes(tuple.metadata);
  for (const predecessor of after) writeIfEarlier(predecessor);
  if (tuple.defaultLease === true) writer.field(TAG.defaultLease, 1);
  if (tuple.key) writer.varint(TAG.key).string(tuple.key);
  if (tuple.retryOf) writer.varint(TAG.retryOf).string(tuple.retryOf);
  if (tuple.serviceTerms?.length) writer.varint(TAG.serviceTerms).bytes(tuple.serviceTerms);
  return writer.field(TAG.body, tuple.body.length);
}

/** A reply has the seq of its request, and no place in any order. */
export function replyFields(
  route: Route,
  seq: number,
  leaseMs: number,
  body: Uint8Array,
  failure?: Failure,
): TupleFields {
  const withdrawal = Withdrawal.UNSPECIFIED;
  return {
    route,
    seq,
    leaseMs,
    after: NO_PREDECESSORS,
    revision: 0,
    withdrawal,
    stamp: 0,
    timeoutMs: 0,
    failure,
    event: NO_HEADER,
    metadata: NO_BYTES,
    body,
  };
}

function writeFailure({ code, message, exception, mayHaveRun, unhandled }: Failure): void {
  const begun = writer.varint(TAG.failure).begin();
  writer.byte(FAILURE_TAG.code).string(code).byte(FAILURE_TAG.message).string(message);
  writer.byte(FAILURE_TAG.exception).string(exception);
  writer.field(FAILURE_TAG.mayHaveRun, Number(mayHaveRun));
  if (unhandled === true) writer.field(FAILURE_TAG.unhandled, 1);
  writer.end(begun);
}

function readFailure(reader: ByteReader): Failure {
  const failure: { -readonly [Name in keyof Failure]: Failure[Name] } = {
    code: 'unknown',
    message: '',
    exception: '',
    mayHaveRun: false,
  };
  while (!reader.done) {
    const tag = reader.varint();
    if (tag === FAILURE_TAG.code) failure.code = reader.string();
    else if (tag === FAILURE_TAG.message) failure.message = reader.string();
    else if (tag === FAILURE_TAG.exception) failure.exception = reader.string();
    else if (tag === FAILURE_TAG.mayHaveRun) failure.mayHaveRun = reader.varint() !== 0;
    else if (tag === FAILURE_TAG.unhandled) failure.unhandled = reader.varint() !== 0;
    else reader.skip(tag);
  }
  return failure;
}

function writeIfEarlier({ stream, seq, outlivesMs }: Predecessor): void {
  if (stream === undefined) return;
  const begun = writer.varint(TAG.afterEarlier).begin();
  writer.byte(EARLIER_TAG.stream).string(stream).field(EARLIER_TAG.seq, seq);
  writer.field(EARLIER_TAG.outlivesMs, zigzag(outlivesMs)).end(begun);
}

function withEarlier(after: readonly Predecessor[], reader: ByteReader): readonly Predecessor[] {
  const earlier = { stream: '', seq: 0, outlivesMs: 0 };
  while (!reader.done) {
    const tag = reader.varint();
    if (tag === EARLIER_TAG.stream) earlier.stream = reader.string();
    else if (tag === EARLIER_TAG.seq) earlier.seq = reader.varint();
    else if (tag === EARLIER_TAG.outlivesMs) earlier.outlivesMs = unzigzag(reader.varint());
    else reader.skip(tag);
  }
  if (isStream(earlier.stream) && earlier.seq > 0 && after.length < MOST_PREDECESSORS) return [...after, earlier];
  throw new MalformedError("a predecessor in an earlier process's stream is out of bounds");
}

function readPredecessors(reader: ByteReader, ownSeq: number): readonly Predecessor[] {
  let after: Predecessor[] | undefined;
  for (const end = reader.enter(); reader.position < end;) {
    const seq = ownSeq - unzigzag(reader.varint());
    if (seq < 1 || seq >= (after?.at(-1)?.seq ?? ownSeq)) throw new MalformedError('a predecessor is out of order');
    after = withItem(after, { seq, outlivesMs: unzigzag(reader.varint()) });
  }
  return after ?? NO_PREDECESSORS;
}

// `message Note` of idl/pdu.proto. Notes merge by being put end to end.

export const AGE_UNKNOWN: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { ageUnknown: true }));
export const AHEAD: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { ahead: true }));
export const DOUBTFUL: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { doubtful: true }));
export const HELD_UP: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { heldUp: true }));
export const RESTORED: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { restored: true }));

const EMPTY = create(NoteSchema);
/** Most events match what the one before matched. */
let last: { readonly bytes: Uint8Array; readonly note: Note } = { bytes: NO_BYTES, note: EMPTY };

export function subscriptionNote(id: string, degree = 1): Uint8Array {
  const degrees = degree < 1 ? [{ subscription: id, degree }] : [];
  return toBinary(NoteSchema, create(NoteSchema, { subscriptions: [id], degrees }));
}

export function passageNote(passed: string[]): Uint8Array {
  return toBinary(NoteSchema, create(NoteSchema, { passed }));
}

/** The degree to which the event matched these subscriptions, which share a filter. */
export function degreeIn({ degrees }: Note, ids: readonly string[]): number {
  return degrees.find(({ subscription }) => ids.includes(subscription))?.degree ?? 1;
}

export function mergeNotes(a: Uint8Array | undefined, b: Uint8Array): Uint8Array {
  return a === undefined || a.length === 0 ? b : b.length === 0 ? a : platform.concat([a, b]);
}

export function readNote(bytes: Uint8Array): Note {
  if (bytes.length === 0) return EMPTY;
  if (platform.isEqual(last.bytes, bytes)) return last.note;
  try {
    last = { bytes: new Uint8Array(bytes), note: fromBinary(NoteSchema, bytes) };
  } catch {
    throw new MalformedError('the note on a tuple does not parse');
  }
  return last.note;
}

/** The part of a writer's note that is passed on. Which subscriptions match is not for the writer to say. */
export function writersNote(bytes: Uint8Array): Uint8Array {
  const { ageUnknown, restored } = readNote(bytes);
  return mergeNotes(ageUnknown ? AGE_UNKNOWN : NO_BYTES, restored ? RESTORED : NO_BYTES);
}
