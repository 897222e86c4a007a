import { Alarm, type Clock } from '../../shared/base/clock.js';
import { MalformedError } from '../../shared/base/bytes.js';
import { BoundedMap } from '../../shared/base/collections.js';
import type { LinkAdvert } from '../../shared/protocol/gen/federation_pb.js';
import { MOST_MEMBERS } from './mediator-addresses.js';
import { encodeFrame, isProcess, type Process } from './frames.js';

/** Changes that follow each other more closely are handled, and passed on, together. */
const UPDATE_GAP_MS = 20;
/** The more links, the larger our advert and the more copies of it, so the longer it waits for further changes. */
const ADVERT_GAP_MS_A_LINK = 5;
/** For the advert of a process whose domain has another. It may have come before the one that leads to its origin. */
const KEEP_UNREACHED_MS = 60_000;
const MOST_ADVERTS = 4 * MOST_MEMBERS;
const REMEMBERED_DROPS_BYTES = 1024 * 1024;

/** Adverts are about processes and not domains, so a restart needs no sequence number from the run before. */
interface Vertex extends Process {
  readonly key: string;
}

interface Advert {
  readonly origin: Vertex;
  readonly sequence: number;
  readonly links: readonly Vertex[];
  /** Who sent it, for as long as that neighbour is sure to have it still. */
  teller: string | undefined;
  /** Whether it has been passed on, which happens once its origin is within reach. */
  isSpread: boolean;
  neededAtMs: number;
}

interface Neighbour {
  readonly vertex: Vertex;
  send(frame: Uint8Array): void;
  wantsAdverts: boolean;
}

/** The end of a shortest path. */
export interface Route {
  readonly to: Process;
  readonly hops: number;
  readonly before: Route | undefined;
}

export interface TopologyOptions {
  readonly clock: Clock;
  readonly self: Process;
  admits(domain: string): boolean;
  changed(): void;
}

/**
 * Who is linked to whom, and the shortest paths from here. Adverts go only to those who ask, and a mediator asks only
 * while it lacks a link to someone, so a whole mesh sends none. That loses nothing: a neighbour that does not ask is
 * linked to everyone, and its own advert is all that is needed of it. Those from beyond a break are kept, so that only
 * the ones that have changed go round when it heals.
 */
export class Topology {
  readonly #options: TopologyOptions;
  readonly #self: Vertex;
  readonly #neighbours = new Map<string, Neighbour>();
  readonly #adverts = new Map<string, Advert>();
  /** The processes whose adverts were dropped. Neighbours take it that we still have them. */
  #dropped = new BoundedMap<true>(REMEMBERED_DROPS_BYTES);
  readonly #updateAlarm: Alarm;
  readonly #advertAlarm: Alarm;
  #reached = new Map<string, Route & { readonly to: Vertex }>();
  #routes = new Map<string, Route>();
  #sequence = 0;
  #ownAdvert: Uint8Array | undefined;
  #updatedAtMs = -Infinity;
  #advertisedAtMs = -Infinity;
  #wantsAdverts = false;
  #closed = false;

  constructor(options: TopologyOptions) {
    this.#options = options;
    this.#self = this.#vertexOf(options.self);
    this.#updateAlarm = new Alarm(options.clock, () => this.#update());
    this.#advertAlarm = new Alarm(options.clock, () => this.#advertise());
  }

  /** Of several processes for one domain, to that with the highest term, and then to the nearest. */
  routeTo(domain: string): Route | undefined {
    return this.#routes.get(domain);
  }

  linked(peer: Process, send: Neighbour['send']): void {
    this.#neighbours.set(peer.domain, { vertex: this.#vertexOf(peer), send, wantsAdverts: false });
    if (this.#wantsAdverts) send(encodeFrame({ case: 'interest', value: { wantsAdverts: true } }));
    this.#linksChanged();
  }

  unlinked(domain: string): void {
    this.#neighbours.delete(domain);
    this.#linksChanged();
  }

  want(wantsAdverts: boolean): void {
    if (wantsAdverts === this.#wantsAdverts) return;
    this.#wantsAdverts = wantsAdverts;
    this.#adverts.clear();
    this.#dropped = new BoundedMap(REMEMBERED_DROPS_BYTES);
    const frame = encodeFrame({ case: 'interest', value: { wantsAdverts } });
    for (const neighbour of this.#neighbours.values()) neighbour.send(frame);
    this.updateSoon();
  }

  handleInterest(domain: string, wantsAdverts: boolean): void {
    const neighbour = this.#neighbours.get(domain);
    if (neighbour === undefined || neighbour.wantsAdverts === wantsAdverts) return;
    neighbour.wantsAdverts = wantsAdverts;
    if (!wantsAdverts) return;
    neighbour.send(this.#encodeOwnAdvert());
    for (const advert of this.#adverts.values()) {
      if (advert.teller === domain) advert.teller = undefined;
      if (advert.isSpread) spread(advert, [neighbour]);
    }
  }

  handleAdvert(domain: string, { origin, sequence, links }: LinkAdvert): void {
    const isSound = links.length <= MOST_MEMBERS && links.every(isProcess) && Number.isSafeInteger(sequence);
    if (origin === undefined || !isProcess(origin) || !isSound) throw new MalformedError('an advert is not one');
    const vertex = this.#vertexOf(origin);
    if (!this.#wantsAdverts || origin.domain === this.#self.domain) return;
    const neededAtMs = this.#options.clock.now();
    const known = this.#adverts.get(vertex.key);
    if (known !== undefined && known.sequence >= sequence) {
      known.neededAtMs = neededAtMs;
      return;
    }
    if (known === undefined && this.#adverts.size >= MOST_ADVERTS && !this.#dropOneUnreached()) return;
    const vertices = links.map((link) => this.#vertexOf(link));
    const advert = { origin: vertex, sequence, links: vertices, teller: domain, isSpread: false, neededAtMs };
    this.#adverts.set(vertex.key, advert);
    this.updateSoon();
  }

  updateSoon(): void {
    if (this.#closed) return;
    this.#updateAlarm.ringBy(Math.max(this.#options.clock.now(), this.#updatedAtMs + UPDATE_GAP_MS));
  }

  close(): void {
    this.#closed = true;
    this.#updateAlarm.cancel();
    this.#advertAlarm.cancel();
  }

  /** The same object wherever possible: the adverts of a mesh name each process as often as there are processes. */
  #vertexOf({ domain, incarnation, term }: Process): Vertex {
    const key = `${domain} ${incarnation}`;
    return this.#reached.get(key)?.to ?? { key, domain, incarnation, term };
  }

  #linksChanged(): void {
    if (this.#closed) return;
    this.#ownAdvert = undefined;
    const gapMs = UPDATE_GAP_MS + ADVERT_GAP_MS_A_LINK * this.#neighbours.size;
    this.#advertAlarm.ringBy(Math.max(this.#options.clock.now(), this.#advertisedAtMs + gapMs));
    this.updateSoon();
  }

  #advertise(): void {
    this.#advertisedAtMs = this.#options.clock.now();
    for (const neighbour of this.#askers()) neighbour.send(this.#encodeOwnAdvert());
  }

  #askers(): Neighbour[] {
    return [...this.#neighbours.values()].filter(({ wantsAdverts }) => wantsAdverts);
  }

  #ownLinks(): Vertex[] {
    return Array.from(this.#neighbours.values(), ({ vertex }) => vertex).sort((a, b) => (a.domain < b.domain ? -1 : 1));
  }

  #encodeOwnAdvert(): Uint8Array {
    return (this.#ownAdvert ??= encodeAdvert({
      origin: this.#self,
      sequence: ++this.#sequence,
      links: this.#ownLinks(),
    }));
  }

  #update(): void {
    const nowMs = (this.#updatedAtMs = this.#options.clock.now());
    this.#search();
    const askers = this.#askers();
    for (const [key, advert] of this.#adverts) {
      const isReached = this.#reached.has(key);
      const { domain } = advert.origin;
      if (isReached || (!this.#routes.has(domain) && this.#options.admits(domain))) advert.neededAtMs = nowMs;
      else if (nowMs - advert.neededAtMs > KEEP_UNREACHED_MS) this.#drop(key);
      if (isReached && !advert.isSpread) spread(advert, askers);
      advert.isSpread ||= isReached;
      advert.teller = undefined;
    }
    if ([...this.#reached.keys()].some((key) => !this.#adverts.has(key) && this.#dropped.get(key))) {
      this.want(false);
      this.want(true);
    }
    this.#options.changed();
  }

  /** Breadth first, over links in the order of their domains, so that of equal paths the same one always wins. */
  #search(): void {
    this.#reached = new Map();
    this.#routes = new Map();
    if (!this.#wantsAdverts) return;
    const visit = (links: readonly Vertex[], before: Route | undefined): void => {
      for (const to of links) {
        if (this.#reached.has(to.key) || to.domain === this.#self.domain || !this.#options.admits(to.domain)) continue;
        const route = { to, hops: (before?.hops ?? 0) + 1, before };
        this.#reached.set(to.key, route);
        if (to.term > (this.#routes.get(to.domain)?.to.term ?? -Infinity)) this.#routes.set(to.domain, route);
      }
    };
    visit(this.#ownLinks(), undefined);
    for (const [key, route] of this.#reached) {
      if (this.#routes.get(route.to.domain) === route) visit(this.#adverts.get(key)?.links ?? [], route);
    }
  }

  #dropOneUnreached(): boolean {
    for (const key of this.#adverts.keys()) if (!this.#reached.has(key)) return this.#drop(key);
    return false;
  }

  #drop(key: string): boolean {
    this.#dropped.set(key, true);
    return this.#adverts.delete(key);
  }
}

/** The domains after ours, up to and including that of the route's end. */
export function pathOf(route: Route): string[] {
  const path: string[] = [];
  for (let step: Route | undefined = route; step !== undefined; step = step.before) path.push(step.to.domain);
  return path.reverse();
}

/** Not to those that it names. They hear from its origin, which writes another if it loses them. */
function spread(advert: Advert, askers: readonly Neighbour[]): void {
  const informed = new Set([advert.origin.key, ...advert.links.map(({ key }) => key)]);
  let frame: Uint8Array | undefined;
  for (const asker of askers) {
    const { key, domain } = asker.vertex;
    if (informed.has(key) || domain === advert.teller) continue;
    asker.send((frame ??= encodeAdvert(advert)));
  }
}

function encodeAdvert({ origin, sequence, links }: Pick<Advert, 'origin' | 'sequence' | 'links'>): Uint8Array {
  return encodeFrame({ case: 'advert', value: { origin, sequence, links: [...links] } });
}
