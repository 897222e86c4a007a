import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { BoundedMap } from '../base/bounded-map.js';
import { asBuffer, MalformedError } from '../base/bytes.js';
import { MIB } from '../base/limits.js';
import { isName, tryParseAddress } from './address.js';
import { Kind, RouteSchema } from './gen/pdu_pb.js';

/** The lanes that every mailbox has. A peer's name cannot start with `$`. */
export const REPLY_LANE = '$replies';
export const EVENT_LANE = '$events';

const ROUTE_BYTES = 4096;
/** Room for about 50,000 routes with names of a usual length. */
const CACHE_BYTES = 56 * MIB;
/** A route with empty names. */
const BARE_ROUTE_BYTES = 700;
const STREAM = /^~?[\w-]{1,32}$/;

export interface RouteFields {
  readonly kind: Kind;
  readonly stream: string;
  readonly from: string;
  readonly to: string;
  readonly interface?: string;
  readonly method?: string;
  readonly source?: string;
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
  /** For a reply, the stream of its request. */
  readonly answeredStream: string;

  constructor(fields: RouteFields) {
    const message = create(RouteSchema, fields);
    ({ kind: this.kind, stream: this.stream, from: this.from, to: this.to } = message);
    ({ interface: this.interface, method: this.method, source: this.source } = message);
    this.bytes = toBinary(RouteSchema, message);
    this.streamKey = streamKeyOf(this.from, this.stream);
    this.isEvent = this.kind === Kind.EVENT || this.kind === Kind.SOLICIT;
    this.isOrdered = this.kind === Kind.REQUEST || this.kind === Kind.ONEWAY;
    const [mailbox = '', peer = ''] = this.to.split('/');
    this.mailbox = this.isEvent ? '' : mailbox;
    this.lane = this.isEvent ? EVENT_LANE : this.isOrdered ? peer : REPLY_LANE;
    this.answeredStream = this.kind === Kind.REPLY ? this.stream.slice(1) : '';
  }

  /** About how much memory it takes: its bytes, and its names, which may be held at two bytes a character. */
  get footprint(): number {
    return BARE_ROUTE_BYTES + 3 * this.bytes.length + this.streamKey.length;
  }

  /** The route on which `from` answers tuples of this one. */
  replyFrom(from: string): Route {
    return new Route({ kind: Kind.REPLY, stream: `~${this.stream}`, from, to: this.from });
  }
}

export function isStream(text: string): boolean {
  return STREAM.test(text);
}

export function streamKeyOf(from: string, stream: string): string {
  return `${encodeURIComponent(from)}#${stream}#`;
}

const cache = new BoundedMap<Route>(CACHE_BYTES);
/** A batch is mostly of one route, and comparing bytes costs far less than making a key of them. */
let latest: Route | undefined;

/** Parses the route at `start` to `end`, unless it has been seen lately. */
export function decodeRoute(bytes: Uint8Array, start = 0, end = bytes.length): Route {
  if (end - start > ROUTE_BYTES) throw new MalformedError('a route is too long');
  if (latest !== undefined && isAt(latest.bytes, bytes, start, end)) return latest;
  const key = asBuffer(bytes).toString('latin1', start, end);
  let route = cache.get(key);
  if (route === undefined) {
    route = parse(bytes.subarray(start, end));
    cache.set(key, route, route.footprint);
  }
  return (latest = route);
}

function isAt(part: Uint8Array, bytes: Uint8Array, start: number, end: number): boolean {
  if (part.length !== end - start) return false;
  for (let index = 0; index < part.length; index++) if (part[index] !== bytes[start + index]) return false;
  return true;
}

function parse(bytes: Uint8Array): Route {
  let route: Route;
  try {
    route = new Route(fromBinary(RouteSchema, bytes));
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
  if (route.kind === Kind.REPLY)
    return (fromDevice || from?.kind === 'space') && to?.kind === 'device' && to.peer === '';
  if (route.isOrdered) return fromDevice && (to?.kind === 'device' || to?.kind === 'space');
  return (
    route.isEvent &&
    fromDevice &&
    (route.to === '' || to?.kind === 'group') &&
    (route.source === '' || isName(route.source))
  );
}
