import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatEndpoint, type Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Random } from '../../../shared/base/random.js';
import type { LinkQuality } from '../link-quality.js';

export interface TcpRelay {
  readonly address: string;
  /** Holds back bytes, new connections and closes alike, as a partition does, until `restore`. */
  cut(): void;
  restore(): void;
  close(): Promise<void>;
}

type Direction = (step: () => void, bytes?: number) => void;

/** A slow link in front of a TCP port on this machine. It buffers freely: links bound what they have in flight. */
export async function startTcpRelay(target: Endpoint, quality: LinkQuality, random: Random): Promise<TcpRelay> {
  const sockets = new Set<Socket>();
  let restored = Promise.resolve();
  let release: (() => void) | undefined;

  /** One direction: runs each step after the link's delay, in order, and not while cut. */
  function direction(): Direction {
    let queue = Promise.resolve();
    let idleAtMs = 0;
    return (step, bytes = 0) => {
      idleAtMs = Math.max(idleAtMs, performance.now()) + (1_000 * bytes) / (quality.bytesPerSecond ?? Infinity);
      const dueAtMs = idleAtMs + quality.delayMs + quality.jitterMs * random.fraction();
      queue = queue.then(async () => {
        if (dueAtMs > performance.now()) await sleep(dueAtMs - performance.now(), undefined, { ref: false });
        await restored;
        if (server.listening) step();
      });
    };
  }

  function forward(from: Socket, to: () => Socket | undefined, carry: Direction): Socket {
    sockets.add(from);
    from.on('data', (chunk) => carry(() => to()?.write(chunk), chunk.length));
    // `close` follows every error, and passes it on.
    from.on('error', () => {});
    return from.on('close', () => {
      sockets.delete(from);
      carry(() => to()?.destroySoon());
    });
  }

  const server = createServer({ noDelay: true }, (near) => {
    const [out, back] = [direction(), direction()];
    let far: Socket | undefined;
    out(() => (far = forward(connect({ ...target, noDelay: true }), () => near, back)));
    forward(near, () => far, out);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const bound = server.address();
  if (bound === null || typeof bound === 'string') throw new EsperantoError('internal', 'A TCP relay has no port.');

  return {
    address: formatEndpoint({ host: bound.address, port: bound.port }),
    cut() {
      if (release === undefined) restored = new Promise((resolve) => (release = resolve));
    },
    restore() {
      release?.();
      release = undefined;
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}
