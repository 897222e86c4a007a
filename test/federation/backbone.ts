import { LINK_FRAME_BYTES, type LinkCarrier, type LinkStream } from '../../mediator/links/links.js';
import type { Passage } from '../../mediator/contracts.js';
import { Mesh, type Member, type MeshOptions } from '../../mediator/links/mesh.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Pipe } from '../../shared/base/pipe.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';

/** Starts a mesh, and keeps all that it tells its owner. */
export function watchMesh(options: Omit<MeshOptions, 'log' | 'remember'>) {
  const logs: Record<string, unknown>[] = [];
  const at = (level: string) => (fields: object, message: string) => void logs.push({ level, message, ...fields });
  const node = {
    ...options,
    logs,
    complaints: () => logs.filter(({ level }) => level === 'warn' || level === 'error'),
    pipes: new Map<string, Pipe>(),
    passages: new Map<string, Passage>(),
    via: (domain: string) => (node.pipes.has(domain) ? node.passages.get(domain)!.via.join(' ') : 'down'),
    linked: () => [...node.pipes.keys()].sort(),
    history: [] as string[],
    causes: [] as (EsperantoError | undefined)[],
    inbox: [] as { bytes: Buffer; channel: number }[],
    texts: () => node.inbox.map(({ bytes }) => bytes.toString()),
  };
  const mesh = new Mesh({
    ...options,
    log: { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') },
    remember: (members) => (node.members = members),
  });
  mesh.start({
    linked(domain, pipe, passage) {
      if (node.pipes.has(domain)) throw new Error(`${options.domain} has two pipes to ${domain}`);
      node.pipes.set(domain, pipe);
      node.passages.set(domain, passage);
      node.history.push(`linked ${domain}`);
      pipe.reader = {
        message: (bytes, channel) => node.inbox.push({ bytes: Buffer.from(bytes), channel }),
        closed(cause) {
          node.pipes.delete(domain);
          node.history.push(`closed ${domain}`);
          node.causes.push(cause);
        },
      };
    },
  });
  return Object.assign(node, { mesh });
}

interface Host {
  carrier: LinkCarrier;
  alive: boolean;
}

/** Mediators in virtual time, on links that can fail in one direction and hosts that can vanish without a word. */
export class Backbone {
  nowMs = 0;
  delayMs = 10;
  jitterMs = 0;
  /** `from>to` for each direction that has gone silent. A stream that loses a frame stays silent. */
  readonly cuts = new Set<string>();
  /** Addresses that can dial, and cannot be dialled. */
  readonly hidden = new Set<string>();
  /** Bytes sent, by `from>to`. */
  readonly bytes = new Map<string, number>();
  readonly dials: { to: string; atMs: number }[] = [];
  readonly events: { atMs: number; run: () => void; isTimer: boolean }[] = [];
  readonly #hosts = new Map<string, Host>();
  readonly #random;

  constructor(seed = 1) {
    this.#random = seededRandom(seed, 'backbone');
  }

  advance(ms: number) {
    const endMs = this.nowMs + ms;
    while (this.events[0]?.atMs <= endMs) {
      const { atMs, run } = this.events.shift()!;
      this.nowMs = atMs;
      run();
    }
    this.nowMs = endMs;
  }

  start(
    domain: string,
    { address = `${domain}:1`, join = [] as string[], members = [] as readonly Member[], rate = 1, ...options } = {},
  ) {
    const host = this.host(address);
    const originMs = Math.floor(this.#random.fraction() * 1e6);
    const clock = {
      now: () => originMs + this.nowMs * rate,
      wall: () => this.nowMs,
      after: (delayMs: number, run: () => void) =>
        this.#at(this.nowMs + delayMs / rate, () => host.alive && run(), true),
      soon: (run: () => void) => void this.#at(this.nowMs, () => host.alive && run()),
    };
    const node = watchMesh({ clock, random: this.#random, carrier: host.carrier, domain, join, members, ...options });
    return Object.assign(node, { address, powerOff: () => (host.alive = false) });
  }

  host(address: string) {
    const host: Host = { alive: true, carrier: { address, accept: undefined, dial: (to) => this.#dial(host, to) } };
    this.#hosts.set(address, host);
    return host;
  }

  #dial(from: Host, address: string) {
    this.dials.push({ to: address, atMs: this.nowMs });
    const to = this.#hosts.get(address) ?? this.host(address);
    const near = this.#end(from, to, () => far);
    const far = this.#end(to, from, () => near);
    near.carry(() => {
      if (to.carrier.accept && !this.hidden.has(address)) to.carrier.accept(far);
      else far.close(new EsperantoError('unavailable', `Nothing listens at ${address}.`));
    });
    return near;
  }

  #end(from: Host, to: Host, other: () => LinkStream) {
    let [lastMs, broken] = [0, false];
    const end = {
      reader: undefined as LinkStream['reader'],
      carry: (arrive: () => void) => {
        broken ||= this.cuts.has(`${from.carrier.address}>${to.carrier.address}`);
        lastMs = Math.max(lastMs, this.nowMs + this.delayMs + Math.floor(this.jitterMs * this.#random.fraction()));
        if (!broken) this.#at(lastMs, () => to.alive && arrive());
      },
      send: (frame: Uint8Array) => {
        const direction = `${from.carrier.address}>${to.carrier.address}`;
        this.bytes.set(direction, (this.bytes.get(direction) ?? 0) + frame.length);
        if (frame.length > LINK_FRAME_BYTES) throw new Error('a frame is too long');
        end.carry(() => other().reader?.frame(frame));
      },
      close(cause?: EsperantoError) {
        end.reader = undefined;
        end.carry(() => other().reader?.closed(cause));
      },
    };
    return end;
  }

  #at(atMs: number, run: () => unknown, isTimer = false) {
    const event = { atMs: Math.max(atMs, this.nowMs), run, isTimer };
    this.events.splice(this.events.findLastIndex((other) => other.atMs <= event.atMs) + 1, 0, event);
    return { cancel: () => void (this.events.includes(event) && this.events.splice(this.events.indexOf(event), 1)) };
  }
}

export function linkedPair() {
  const backbone = new Backbone();
  const north = backbone.start('north');
  const south = backbone.start('south', { join: [north.address] });
  backbone.advance(500);
  return { backbone, north, south, down: north.pipes.get('south')!, up: south.pipes.get('north')! };
}
