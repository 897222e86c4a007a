import { BoundedMap } from '../../shared/base/collections.js';
import { MIB } from '../../shared/base/limits.js';
import { randomName } from '../../shared/base/random.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { EVENT_LANE, Route } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import { Flow } from './flow.js';

const CACHED_ROUTES_BYTES = 12 * MIB;
const REMEMBERED_IDLE_STREAMS = 50_000;

/** A route, but for the sender and stream that the outbox gives it. */
export interface Addressing {
  readonly kind: Kind;
  readonly to: string;
  readonly interface?: string;
  readonly method?: string;
  readonly source?: string;
}

export interface Path {
  readonly flow: Flow;
  readonly route: Route;
}

/** Which flow each tuple belongs to: one for each peer, one for each stream answered, and one for all events. */
export class Flows {
  /** Events keep one order whatever their kind, so they share a stream. */
  readonly events: Flow;
  /** For withdrawals of tuples that have left their own flows. */
  readonly signals = new Flow('', '');
  readonly #context: Context;
  readonly #flows = new Set<Flow>();
  readonly #byKey = new Map<string, Flow>();
  readonly #byPeer = new Map<string, Flow>();
  /** By peer, longest idle first. A receiver remembers each stream for a whole lease, so a rare caller keeps to one. */
  readonly #idleStreams = new Map<string, Pick<Flow, 'stream' | 'lastSeq'>>();
  readonly #pathsByObject = new WeakMap<Addressing, Path>();
  readonly #pathsByText = new BoundedMap<Path>(CACHED_ROUTES_BYTES);

  constructor(context: Context) {
    this.#context = context;
    this.events = new Flow(randomName(context.random), EVENT_LANE);
  }

  *all(): Generator<Flow> {
    yield* this.#flows;
    yield this.events;
    yield this.signals;
  }

  find(mailbox: string, stream: string): Flow | undefined {
    return this.#byKey.get(`${mailbox} ${stream}`);
  }

  /** Stubs pass the same object every time, which makes this one look-up. */
  pathFor(addressing: Addressing): Path {
    const known = this.#pathsByObject.get(addressing);
    if (known !== undefined && !known.flow.isRetired) return known;
    const { kind, to, interface: name, method, source } = addressing;
    const text = `${kind} ${to} ${name} ${method} ${source}`;
    let path = this.#pathsByText.get(text);
    if (path === undefined || path.flow.isRetired) {
      const isEvent = kind === Kind.EVENT || kind === Kind.SOLICIT;
      const { stream } = isEvent ? this.events : this.#flowTo(to);
      path = this.adopt(new Route({ kind, to, interface: name, method, source, from: this.#context.id, stream }));
      this.#pathsByText.set(text, path, path.route.footprint);
    }
    this.#pathsByObject.set(addressing, path);
    return path;
  }

  replyPathFor(request: Route): Path {
    const known = this.#pathsByObject.get(request);
    if (known !== undefined && !known.flow.isRetired) return known;
    const path = this.adopt(request.replyFrom(this.#context.id));
    this.#pathsByObject.set(request, path);
    return path;
  }

  /** The path of a route, which may be an earlier process's. */
  adopt(route: Route): Path {
    if (route.isEvent) return { flow: this.events, route };
    const key = `${route.mailbox} ${route.stream}`;
    let flow = this.#byKey.get(key);
    if (flow === undefined) {
      flow = route.isOrdered ? this.#flowTo(route.to) : new Flow(route.stream, route.to);
      flow.keys.push(key);
      this.#byKey.set(key, flow);
      this.#flows.add(flow);
    }
    return { flow, route };
  }

  /** Forgets an empty flow. */
  retire(flow: Flow): void {
    if (!this.#flows.delete(flow)) return;
    flow.isRetired = true;
    for (const key of flow.keys) this.#byKey.delete(key);
    if (this.#byPeer.get(flow.queueName) !== flow) return;
    this.#byPeer.delete(flow.queueName);
    this.#idleStreams.set(flow.queueName, { stream: flow.stream, lastSeq: flow.lastSeq });
    const [longestIdle = ''] = this.#idleStreams.keys();
    if (this.#idleStreams.size > REMEMBERED_IDLE_STREAMS) this.#idleStreams.delete(longestIdle);
  }

  /**
   * A process never writes on in a stream from its state file. The file may be an old copy, or one of many, and a
   * receiver would take a number that another copy has used for a duplicate.
   */
  #flowTo(peer: string): Flow {
    let flow = this.#byPeer.get(peer);
    if (flow === undefined) {
      const idle = this.#idleStreams.get(peer);
      this.#idleStreams.delete(peer);
      flow = new Flow(idle?.stream ?? randomName(this.#context.random), peer);
      flow.lastSeq = idle?.lastSeq ?? 0;
      this.#byPeer.set(peer, flow);
    }
    return flow;
  }
}
