import { LINK_FRAME_BYTES, type LinkCarrier, type LinkStream } from '../../../mediator/links/links.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Random } from '../../../shared/base/random.js';
import type { VirtualProcess } from './process.js';
import type { Timeline } from './timeline.js';
import type { Topology } from './topology.js';

interface Segment {
  readonly dueAtMs: number;
  readonly arrive: () => void;
  next: Segment | undefined;
}

interface Medium {
  readonly timeline: Timeline;
  readonly topology: Topology;
  readonly random: Random;
}

interface Listener {
  readonly process: VirtualProcess;
  readonly carrier: LinkCarrier;
  readonly isBehindNat: boolean;
}

/** What each loss of a segment costs. */
const RETRANSMISSION_MS = 200;

const reset = (): EsperantoError => new EsperantoError('unavailable', 'The connection was reset.');

/** One direction of a TCP connection: delayed, in order, and silently stalled by a partition. */
class Wire {
  readonly #medium: Medium;
  readonly #from: string;
  readonly #to: string;
  #first: Segment | undefined;
  #last: Segment | undefined;

  constructor(medium: Medium, from: string, to: string) {
    this.#medium = medium;
    this.#from = from;
    this.#to = to;
  }

  carry(arrive: () => void, bytes = 0): void {
    const { timeline, topology, random } = this.#medium;
    const { quality, bottleneck } = topology.way(this.#from, this.#to);
    const { delayMs, jitterMs, loss } = quality;
    let sentAtMs = bottleneck?.send(bytes, timeline.nowMs) ?? timeline.nowMs;
    while (loss > 0 && loss < 1 && random.fraction() < loss) sentAtMs += RETRANSMISSION_MS;
    const segment = { dueAtMs: sentAtMs + delayMs + jitterMs * random.fraction(), arrive, next: undefined };
    if (this.#last === undefined) this.#await(segment);
    else this.#last.next = segment;
    this.#last = segment;
  }

  /** Loses what is on its way, as when the sender's power fails. */
  drop(): void {
    this.#first = this.#last = undefined;
  }

  #await(segment: Segment): void {
    this.#first = segment;
    this.#medium.timeline.after(segment.dueAtMs - this.#medium.timeline.nowMs, this.#deliver);
  }

  readonly #deliver = (): void => {
    const segment = this.#first;
    if (segment === undefined) return;
    const { topology } = this.#medium;
    const { passes, quality } = topology.way(this.#from, this.#to);
    if (!passes || quality.loss === 1) {
      return topology.whenHealed(() => this.#first === segment && this.#await(segment));
    }
    if (segment.next === undefined) this.#first = this.#last = undefined;
    else this.#await(segment.next);
    segment.arrive();
  };
}

class StreamEnd implements LinkStream {
  reader: LinkStream['reader'];
  farEnd: StreamEnd | undefined;
  readonly #wire: Wire;
  readonly #process: VirtualProcess;
  readonly #forget: () => void;
  #open: boolean;

  constructor(process: VirtualProcess, wire: Wire) {
    this.#wire = wire;
    this.#open = process.alive;
    this.#process = process;
    this.#forget = process.onDeath((death) => {
      if (death === 'crash') return this.#hangUp(reset());
      this.#shut();
      wire.drop();
    });
  }

  send(frame: Uint8Array): void {
    if (frame.length > LINK_FRAME_BYTES) {
      throw new EsperantoError('internal', `A link frame of ${frame.length} bytes is over ${LINK_FRAME_BYTES}.`);
    }
    if (!this.#open) return;
    const copy = Buffer.from(frame);
    this.#wire.carry(() => this.farEnd !== undefined && this.farEnd.#receive(copy), copy.length);
  }

  close(): void {
    this.#hangUp(undefined);
  }

  closedByPeer(cause: EsperantoError | undefined): void {
    this.#process.input(() => this.#shut() && this.reader?.closed(cause));
  }

  #receive(frame: Uint8Array): void {
    // A host that has booted again knows nothing of the connection, and says so.
    if (!this.#process.alive) this.#wire.carry(() => this.farEnd?.closedByPeer(reset()));
    else this.#process.input(() => this.#open && this.reader?.frame(frame));
  }

  #hangUp(cause: EsperantoError | undefined): void {
    if (this.#shut()) this.#wire.carry(() => this.farEnd?.closedByPeer(cause));
  }

  #shut(): boolean {
    const wasOpen = this.#open;
    this.#open = false;
    this.#forget();
    return wasOpen;
  }
}

/** TCP between simulated hosts: what gRPC streams are between real mediators. */
export class StreamNetwork {
  readonly #medium: Medium;
  /** The latest process to listen at each address. It may have died. */
  readonly #listeners = new Map<string, Listener>();

  constructor(timeline: Timeline, topology: Topology, random: Random) {
    this.#medium = { timeline, topology, random };
  }

  /** Behind a NAT, the carrier can dial, and whoever dials it hears nothing. */
  listen(process: VirtualProcess, address: string, isBehindNat = false): LinkCarrier {
    const carrier: LinkCarrier = { address, accept: undefined, dial: (to) => this.dial(process, to) };
    this.#listeners.set(address, { process, carrier, isBehindNat });
    return carrier;
  }

  dial(process: VirtualProcess, address: string): LinkStream {
    const here = process.host.name;
    const wasKnown = this.#listeners.has(address);
    const there = this.#listeners.get(address)?.process.host.name ?? here;
    const [out, back] = [new Wire(this.#medium, here, there), new Wire(this.#medium, there, here)];
    const near = new StreamEnd(process, out);
    if (!process.alive) return near;
    out.carry(() => {
      // A host that first came up after the dial is not at the end of these wires, so no partition would cut them.
      const listener = wasKnown ? this.#listeners.get(address) : undefined;
      if (listener?.isBehindNat === true) return;
      if (listener?.carrier.accept === undefined || !listener.process.alive) {
        return back.carry(() => near.closedByPeer(new EsperantoError('unavailable', `Nothing listens at ${address}.`)));
      }
      const far = new StreamEnd(listener.process, back);
      [near.farEnd, far.farEnd] = [far, near];
      listener.process.input(() => listener.carrier.accept?.(far));
    });
    return near;
  }
}
