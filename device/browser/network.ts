import type { Endpoint } from '../../shared/base/endpoint.js';
import type { Carrier, Network } from '../../shared/transport/carrier.js';
import {
  describeStreamEnd,
  STREAM_BUFFER_BYTES,
  STREAM_PROTOCOL,
  streamUrlOf,
} from '../../shared/transport/stream-protocol.js';
import type { BrowserClock } from './clock.js';

/** After any of these a connection may be dead, or a mediator within reach again. A worker gets the first two at most. */
const CHANGES = ['online', 'offline', 'pageshow', 'resume', 'visibilitychange'];

/** WebSockets alone. The browser looks names up, and goes through the user's proxy. */
export function browserNetwork(clock: BrowserClock): Network {
  return {
    origin: self.origin,
    resolve: async (host) => [host],
    openStream: (to, signal) => openStream(clock, to, signal),
    watch(changed) {
      const watching = new AbortController();
      // The document's events do not all bubble, but the window can capture them.
      for (const name of CHANGES) self.addEventListener(name, changed, { capture: true, signal: watching.signal });
      return () => watching.abort();
    },
  };
}

function newSocket(to: Endpoint): WebSocket {
  try {
    return new WebSocket(streamUrlOf(to), STREAM_PROTOCOL);
  } catch (cause) {
    throw new Error('the browser forbids it; a secure page needs a wss:// URL, which its connect-src allows', {
      cause,
    });
  }
}

function openStream(clock: BrowserClock, to: Endpoint, signal: AbortSignal | undefined): Promise<Carrier> {
  return new Promise((resolve, reject) => {
    const socket = newSocket(to);
    const release = (): void => {
      socket.onclose = null;
      socket.close();
      clock.jumpListeners.delete(abandon);
      self.removeEventListener('pagehide', abandon);
      reject(new Error(navigator.onLine ? "no WebSocket opened; see the browser's console" : 'the browser is offline'));
    };
    const end = (code: number): void => {
      release();
      clock.soon(() => carrier.unreachable?.(describeStreamEnd(code, to, self.origin)));
    };
    // After a jump of the clock, only a new handshake lets both sides tell the other's time. And a page that keeps a
    // WebSocket open is not kept for the back button.
    const abandon = (): void => end(0);
    const carrier: Carrier = {
      local: { host: '', port: 0 },
      receive: undefined,
      unreachable: undefined,
      send(datagram: Uint8Array<ArrayBuffer>) {
        if (socket.readyState === socket.OPEN && socket.bufferedAmount < STREAM_BUFFER_BYTES) socket.send(datagram);
      },
      close() {
        carrier.receive = carrier.unreachable = undefined;
        release();
      },
    };
    socket.binaryType = 'arraybuffer';
    socket.onopen = () => {
      signal?.removeEventListener('abort', release);
      resolve(carrier);
    };
    socket.onmessage = ({ data }) =>
      data instanceof ArrayBuffer ? carrier.receive?.(new Uint8Array(data), to) : end(0);
    socket.onclose = ({ code }) => end(code);
    signal?.addEventListener('abort', release);
    clock.jumpListeners.add(abandon);
    self.addEventListener('pagehide', abandon);
  });
}
