import { randomName } from '../../platform/random.js';
import { Kind } from '../../tuple/gen/pdu_pb.js';
import { EVENT_LANE, Route } from '../../tuple/route.js';
import type { Context } from '../context.js';
import { Flow } from './flow.js';

const CACHED_ROUTES = 10_000;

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
  readonly signals = new Flow('signals', '', '');
  readonly #context: Context;
  readonly #byKey = new Map<string, Flow>();
  readonly #byPeer = new Map<string, Flow>();
  readonly #pathsByObject = new WeakMap<Addressing, Path>();
  readonly #pathsByText = new Map<string, Path>();

  constructor(context: Context) {
    this.#context = context;
    this.events = new Flow('events', randomName(context.random), EVENT_LANE);
  }

  *all(): Generator<Flow> {
    yield* this.#byKey.values();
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
      const stream = (isEvent ? this.events : this.#byPeer.get(to))?.stream ?? randomName(this.#context.random);
      path = this.adopt(new Route({ kind, to, interface: name, method, source, from: this.#context.id, stream }));
      if (this.#pathsByText.size >= CACHED_ROUTES) this.#pathsByText.clear();
      this.#pathsByText.set(text, path);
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

  /** The path of a route, in a new flow if its stream has none. An earlier process's events keep their own stream. */
  adopt(route: Route): Path {
    if (route.isEvent) return { flow: this.events, route };
    const key = `${route.mailbox} ${route.stream}`;
    const flow = this.#byKey.get(key) ?? new Flow(key, route.stream, route.to);
    this.#byKey.set(key, flow);
    if (route.isOrdered) this.#byPeer.set(route.to, flow);
    return { flow, route };
  }

  /** Forgets an empty flow. The next tuple for its peer begins a new stream. */
  retire(flow: Flow): void {
    if (!this.#byKey.delete(flow.key)) return;
    flow.isRetired = true;
    if (this.#byPeer.get(flow.queueName) === flow) this.#byPeer.delete(flow.queueName);
  }
}
