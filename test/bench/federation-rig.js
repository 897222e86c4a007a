// A simulated federation with a meter on every link between mediators.
import { decodeFrame } from '../../dist/mediator/links/frames.js';
import { Mediator } from '../../dist/mediator/host/mediator.js';
import { createWorld } from '../../dist/tools/sim/index.js';
import { seededRandom } from '../../dist/tools/sim/seeded-random.js';

const nameOf = (place) => `site-${place}`;
const KEEPALIVES = ['ping', 'pong'];

/** Long enough for a silent link to be given up, or a healed one to be dialled, and for the news to spread. */
export const UPHEAVAL_MS = 12_000;
/** Relayed pairs compare clocks this often. All start together, so in each period the links are quiet in between. */
export const PERIOD_MS = 20_000;
const QUIET = { fromMs: 5_000, toMs: 19_000 };

export const kB = (bytes) => Number((bytes / 1_000).toPrecision(3));

export function heldBytes() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** The places of the earlier domains that the one at `place` joins. */
export const SHAPES = {
  mesh: { mesh: true, joins: () => [0] },
  /** Each has up to three below it. */
  tree: { mesh: false, joins: (place) => [Math.floor((place - 1) / 3)] },
  /** Each joins two earlier ones, so no one link parts the graph. */
  sparse: {
    mesh: false,
    joins(place) {
      const random = seededRandom(1, nameOf(place));
      const first = Math.floor(random.fraction() * place);
      return [...new Set([first, (first + 1 + Math.floor(random.fraction() * (place - 1))) % place])];
    },
  },
};

const nothingSent = () => ({
  bytes: 0,
  keepaliveBytes: 0,
  frames: 0,
  bytesByDomain: new Map(),
  newsByDomain: new Map(),
});

export class Rig {
  world = createWorld();
  /** As `world.mediator` gives them, each with its `join`. */
  mediators = [];
  #shape;
  /** Of the last `costOf`, what the mediator that sent most sent. */
  busiestBytes = 0;
  #sent = nothingSent();

  constructor(shape) {
    this.#shape = SHAPES[shape];
  }

  /** Starts them all at once. */
  async addMediators(count) {
    const { open } = Mediator;
    Mediator.open = (setup) => open.call(Mediator, { ...setup, linkCarrier: this.#metered(setup) });
    const starting = Array.from({ length: count }, async (_, index) => {
      const place = this.mediators.length + index;
      const join = place === 0 ? [] : this.#shape.joins(place).map(nameOf);
      return { ...(await this.world.mediator({ domain: nameOf(place), join, mesh: this.#shape.mesh })), join };
    });
    Mediator.open = open;
    this.mediators.push(...(await this.world.run(Promise.all(starting))));
  }

  /** What all mediators sent each other during `work`, and for `thenMs` after it. */
  async measure(work, thenMs) {
    const sent = (this.#sent = nothingSent());
    const fromMs = this.world.now;
    await work();
    await this.world.advance(thenMs);
    return { ...structuredClone(sent), seconds: (this.world.now - fromMs) / 1_000 };
  }

  /** The bytes that `work`, which takes up to `workMs`, adds to what would have been sent anyway. */
  async costOf(work, thenMs = 500, workMs = 1_000) {
    const phaseMs = this.world.now % PERIOD_MS;
    if (phaseMs < QUIET.fromMs || phaseMs + workMs + thenMs > QUIET.toMs)
      await this.world.advance((PERIOD_MS + QUIET.fromMs - phaseMs) % PERIOD_MS);
    const { bytes, keepaliveBytes, newsByDomain } = await this.measure(work, thenMs);
    this.busiestBytes = Math.max(0, ...newsByDomain.values());
    return bytes - keepaliveBytes;
  }

  #metered({ domain, linkCarrier: carrier }) {
    const meter = (stream) => {
      const send = stream.send.bind(stream);
      stream.send = (frame) => {
        const sent = this.#sent;
        sent.frames++;
        sent.bytes += frame.length;
        sent.bytesByDomain.set(domain, (sent.bytesByDomain.get(domain) ?? 0) + frame.length);
        if (frame.length < 64 && KEEPALIVES.includes(decodeFrame(frame).case)) sent.keepaliveBytes += frame.length;
        else sent.newsByDomain.set(domain, (sent.newsByDomain.get(domain) ?? 0) + frame.length);
        send(frame);
      };
      return stream;
    };
    return {
      address: carrier.address,
      dial: (address) => meter(carrier.dial(address)),
      set accept(accept) {
        carrier.accept = accept && ((stream) => accept(meter(stream)));
      },
    };
  }
}
