import type { Socket } from 'node:net';
import { createServer, type Server } from 'node:tls';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials, Membership } from '../../shared/base/identity.js';
import { systemClock } from '../../shared/node/platform.js';
import { contextOptionsOf, judge, lacksCredentials, type Verdict, wantsCredentials } from './link-tls.js';

const TLS_HANDSHAKE_RECORD = 0x16;
/** For a connection's first byte, for its TLS handshake, and for a stranger to hear why it is refused. */
const PATIENCE_MS = 5_000;
/** Anything that is not a TLS record, so that the dialler can tell a mediator without TLS from a broken network. */
const NO_TLS_HERE = 'This mediator has no credentials.\n';

export interface AcceptorEvents {
  /** HTTP/2 comes next. There is no verdict outside a realm. */
  entered(socket: Socket, verdict: Verdict | undefined): void;
  /** The two ends cannot even speak to each other. */
  turnedAway(cause: EsperantoError): void;
}

/** Finds out who is on each new connection to the federation port. */
export class LinkAcceptor {
  readonly #credentials: Credentials | undefined;
  readonly #events: AcceptorEvents;
  #tls: { readonly membership: Membership; readonly server: Server } | undefined;

  constructor(credentials: Credentials | undefined, events: AcceptorEvents) {
    this.#credentials = credentials;
    this.#events = events;
  }

  receive(socket: Socket): void {
    const timer = systemClock.after(PATIENCE_MS, () => socket.destroy());
    socket.on('error', () => socket.destroy()).once('close', () => timer.cancel());
    socket.once('data', (first: Buffer) => {
      const membership = this.#credentials?.();
      const speaksTls = first[0] === TLS_HANDSHAKE_RECORD;
      if (speaksTls && membership === undefined) {
        this.#events.turnedAway(wantsCredentials(hostOf(socket)));
        socket.end(NO_TLS_HERE);
        return;
      }
      timer.cancel();
      socket.pause().unshift(first);
      if (membership === undefined) this.#enter(socket, undefined);
      else if (speaksTls) this.#tlsServerFor(membership).emit('connection', socket);
      else this.#enter(socket, lacksCredentials(hostOf(socket)));
    });
  }

  #tlsServerFor(membership: Membership): Server {
    if (this.#tls?.membership === membership) return this.#tls.server;
    const server = createServer(
      {
        ...contextOptionsOf(membership),
        requestCert: true,
        // See `DiallingCredentials`.
        rejectUnauthorized: false,
        ALPNProtocols: ['h2'],
        handshakeTimeout: PATIENCE_MS,
      },
      (socket) => {
        socket.on('error', () => socket.destroy());
        this.#enter(socket, judge(membership, socket.getPeerCertificate().raw, hostOf(socket)));
      },
    );
    server.on('tlsClientError', (_error, socket) => socket.destroy());
    this.#tls = { membership, server };
    return server;
  }

  #enter(socket: Socket, verdict: Verdict | undefined): void {
    if (verdict instanceof EsperantoError || verdict?.kind === 'device') {
      const timer = systemClock.after(PATIENCE_MS, () => socket.destroy());
      socket.once('close', () => timer.cancel());
    }
    this.#events.entered(socket, verdict);
  }
}

/** Without the port, which differs at each attempt: a refusal is logged once for each wording. */
function hostOf(socket: Socket): string {
  return socket.remoteAddress ?? 'an unknown address';
}
