import { type Clock, Deadlines, type Scheduled } from '../base/clock.js';
import { MIB } from '../base/limits.js';

const KEPT_MS = { unfinished: 3_600_000, whole: 600_000 } as const;
/** Whole bodies only spare their senders a repeat, so they get little room, and take none from unfinished ones. */
const WHOLE_BYTES = 32 * MIB;
const UNFINISHED_BYTES = 128 * MIB;
const BODIES_PER_PEER = 64;

/** The start of a large tuple's body, or all of it. It is known by its contents, so a revised header changes nothing. */
export class Body implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  state: 'arriving' | 'unfinished' | 'whole' = 'arriving';
  pieces: Uint8Array[] = [];
  bytes = 0;

  constructor(
    readonly peer: string,
    /** Its size and checksum, as its sender gave them. */
    readonly name: string,
    readonly size: number,
  ) {}
}

interface Holdings {
  readonly bodies: Set<Body>;
  unfinishedBytes: number;
}

/** The bodies that one process receives in pieces, kept beyond their connections. Each peer meets only its own. */
export class KeptBodies {
  /** Of a body that may come in pieces. */
  readonly largestBytes: number;
  readonly #clock: Clock;
  readonly #peers = new Map<string, Holdings>();
  /** Oldest first. */
  readonly #whole = new Set<Body>();
  readonly #expiries: Deadlines<Body>;
  readonly #bytes = { unfinished: 0, whole: 0 };
  #isClosed = false;

  constructor(clock: Clock, largestBytes: number) {
    this.largestBytes = largestBytes;
    this.#clock = clock;
    this.#expiries = new Deadlines(clock, (body) => this.#drop(body));
  }

  /** Starts from the most that any connection has brought, also one that has died without our knowing yet. */
  begin(peer: string, name: string, size: number): Body {
    const body = new Body(peer, name, size);
    const holdings = this.#peers.get(peer) ?? { bodies: new Set<Body>(), unfinishedBytes: 0 };
    for (const other of holdings.bodies)
      if (other.name === name && other.bytes > body.bytes) [body.pieces, body.bytes] = [[...other.pieces], other.bytes];
    holdings.bodies.add(body);
    this.#peers.set(peer, holdings);
    return body;
  }

  /** Its connection is done with it. */
  keep(body: Body): void {
    const holdings = this.#peers.get(body.peer);
    const kept = [...(holdings?.bodies ?? [])].filter(({ state }) => state !== 'arriving');
    const twin = kept.find(({ name }) => name === body.name);
    if (holdings === undefined || this.#isClosed || body.bytes < Math.max(1, twin?.bytes ?? 0)) return this.#drop(body);
    body.state = body.bytes === body.size ? 'whole' : 'unfinished';
    this.#count(body, 1);
    this.#expiries.set(body, this.#clock.now() + KEPT_MS[body.state]);
    const surplus =
      kept.length < BODIES_PER_PEER ? undefined : (kept.find(({ state }) => state === 'whole') ?? kept[0]);
    const displaced = twin ?? surplus;
    if (displaced !== undefined) this.#drop(displaced);
    this.#makeRoom();
  }

  close(): void {
    this.#isClosed = true;
    this.#expiries.clear();
  }

  /** Whoever holds the most gives way, so no sender can push out one that holds less. */
  #makeRoom(): void {
    for (const oldest of this.#whole) if (this.#bytes.whole > WHOLE_BYTES) this.#drop(oldest);
    while (this.#bytes.unfinished > Math.max(UNFINISHED_BYTES, 2 * this.largestBytes)) {
      const { bodies } = [...this.#peers.values()].reduce((a, b) => (b.unfinishedBytes > a.unfinishedBytes ? b : a));
      const oldest = [...bodies].find(({ state }) => state === 'unfinished');
      if (oldest === undefined) return;
      this.#drop(oldest);
    }
  }

  #drop(body: Body): void {
    const holdings = this.#peers.get(body.peer);
    this.#count(body, -1);
    this.#expiries.delete(body);
    if (holdings?.bodies.delete(body) === true && holdings.bodies.size === 0) this.#peers.delete(body.peer);
  }

  #count(body: Body, sign: 1 | -1): void {
    const holdings = this.#peers.get(body.peer);
    if (body.state === 'arriving' || holdings === undefined) return;
    this.#bytes[body.state] += sign * body.bytes;
    if (body.state === 'unfinished') holdings.unfinishedBytes += sign * body.bytes;
    else if (sign > 0) this.#whole.add(body);
    else this.#whole.delete(body);
  }
}
