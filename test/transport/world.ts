import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { Listener } from '../../shared/transport/listener.js';
import { formatEndpoint } from '../../shared/base/endpoint.js';

/** Records what a connection's reader is told. */
export function record(connection) {
  const end = { connection, messages: [], closes: [], onMessage: undefined };
  connection.reader = {
    message(bytes, channel) {
      end.messages.push({ bytes: Buffer.from(bytes), channel });
      end.onMessage?.(bytes, channel);
    },
    closed: (cause) => end.closes.push(cause),
  };
  return end;
}

export const texts = (end) => end.messages.map(({ bytes }) => bytes.toString());

/** A virtual clock and a network that misbehaves as told. */
export class World {
  nowMs = 0;
  link = { delayMs: 10, jitterMs: 0, loss: 0, duplication: 0, corruption: 0, mtu: 65_000 };
  /** Returns true for a datagram that is to be dropped. */
  drops = (_sent) => false;
  /** Whether devices can open streams, which `link` and `drops` leave alone but for the delay. */
  streams = false;
  streamsOpened = 0;
  /** A queue in front of the mediator's outgoing line: `{ bytesPerMs, queueMs }`. */
  bottleneck = undefined;
  #lineFreeAtMs = 0;
  sent = [];
  carriers = new Map();
  names = new Map();
  timers = [];
  #seed;
  #nextPort = 40_000;

  constructor(seed = 1) {
    this.#seed = seed;
  }

  random = {
    fraction: () => (this.#seed = (Math.imul(this.#seed, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32,
    bytes: (length) => new Uint8Array(length).map(() => this.random.fraction() * 256),
  };

  clock(aheadMs = 0) {
    return {
      now: () => this.nowMs + aheadMs,
      wall: () => this.nowMs,
      after: (delayMs, callback) => this.after(delayMs, callback),
      soon: (callback) => void this.after(0, callback),
    };
  }

  after(delayMs, callback) {
    const timer = { atMs: this.nowMs + Math.max(0, delayMs), callback };
    this.timers.splice(this.timers.findLastIndex(({ atMs }) => atMs <= timer.atMs) + 1, 0, timer);
    return { cancel: () => void (this.timers = this.timers.filter((other) => other !== timer)) };
  }

  /** Runs for `ms`, or until `done`. */
  async run(ms, done = () => false) {
    const endMs = this.nowMs + ms;
    for (;;) {
      for (let turn = 0; turn < 4; turn++) await undefined;
      if (done()) return;
      if (!(this.timers[0]?.atMs <= endMs)) return void (this.nowMs = endMs);
      const { atMs, callback } = this.timers.shift();
      this.nowMs = Math.max(this.nowMs, atMs);
      callback();
    }
  }

  /** Returns how long it took. */
  async until(done, limitMs = 120_000) {
    const startMs = this.nowMs;
    await this.run(limitMs, done);
    if (!done()) throw new Error(`Still waiting after ${limitMs} ms for ${done}`);
    return this.nowMs - startMs;
  }

  bind(local) {
    const carrier = {
      local,
      send: (datagram, to) => this.#carry(Buffer.from(datagram), carrier.local, to),
      close: () => this.carriers.delete(formatEndpoint(carrier.local)),
    };
    this.carriers.set(formatEndpoint(local), carrier);
    return carrier;
  }

  rebind(carrier, host = carrier.local.host) {
    carrier.close();
    carrier.local = { host, port: this.#nextPort++ };
    this.carriers.set(formatEndpoint(carrier.local), carrier);
  }

  deliver(datagram, from, to) {
    this.carriers.get(formatEndpoint(to))?.receive?.(Buffer.from(datagram), from);
  }

  addMediator(host, options = {}) {
    const endpoint = { host, port: 7400 };
    const ends = [];
    const carrier = this.bind(endpoint);
    const accept = (connection) => ends.push(record(connection));
    const listener = new Listener({ clock: this.clock(5_000.25), random: this.random, carrier, accept, ...options });
    return { endpoint, ends, carrier, listener };
  }

  addDevice(mediators, options = {}) {
    const device = { ends: [], events: [], causes: [], carrier: undefined, manager: undefined };
    device.manager = new ConnectionManager({
      clock: this.clock(),
      random: this.random,
      mediators,
      network: {
        resolve: async (host) =>
          /^\d/.test(host) ? [host] : (this.names.get(host) ?? Promise.reject(new Error(host))),
        open: async () => (device.carrier = this.bind({ host: '10.1.0.1', port: this.#nextPort++ })),
        openStream: this.streams ? (to) => this.#openStream(to) : undefined,
      },
      connected(connection, mediator) {
        device.ends.push(record(connection));
        device.events.push(mediator.host);
      },
      disconnected(cause) {
        device.events.push('disconnected');
        device.causes.push(cause);
      },
      ...options,
    });
    return device;
  }

  /** A device connected to a mediator, with both ends of the connection. */
  async connect(host = '10.0.0.1', options = {}) {
    const mediator = this.addMediator(host, options);
    const device = this.addDevice([mediator.endpoint]);
    await this.until(() => mediator.ends.length > 0);
    return { mediator, device, near: device.ends.at(-1), far: mediator.ends[0] };
  }

  #openStream(to) {
    this.streamsOpened++;
    return new Promise((resolve, reject) =>
      this.after(4 * this.link.delayMs, () => {
        if (!this.carriers.has(formatEndpoint(to))) return reject(new Error('connection refused'));
        resolve(this.bind({ host: '10.1.0.1', port: this.#nextPort++, overStream: true }));
      }),
    );
  }

  #carry(datagram, from, to) {
    if (from.overStream || to.overStream)
      return void this.after(this.link.delayMs, () => this.deliver(datagram, from, to));
    const { delayMs, jitterMs, loss, duplication, corruption, mtu } = this.link;
    const chance = this.random.fraction;
    const sent = { datagram, from, to };
    this.sent.push(sent);
    if (datagram.length > mtu || this.drops(sent) || chance() < loss) return;
    let queuedMs = 0;
    if (this.bottleneck && from.port === 7400) {
      queuedMs = Math.max(0, this.#lineFreeAtMs - this.nowMs) + datagram.length / this.bottleneck.bytesPerMs;
      if (queuedMs > this.bottleneck.queueMs) return;
      this.#lineFreeAtMs = this.nowMs + queuedMs;
    }
    for (let copies = chance() < duplication ? 2 : 1; copies > 0; copies--) {
      const copy = Buffer.from(datagram);
      if (chance() < corruption) copy[Math.floor(chance() * copy.length)] ^= 0x10;
      this.after(queuedMs + delayMs + chance() * jitterMs, () => this.deliver(copy, from, to));
    }
  }
}
