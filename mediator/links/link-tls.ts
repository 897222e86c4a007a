import { once } from 'node:events';
import type { Socket } from 'node:net';
import { connect, type SecureContextOptions } from 'node:tls';
import { CallCredentials, ChannelCredentials, type experimental } from '@grpc/grpc-js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Identity, Membership } from '../../shared/base/identity.js';

/** Who is at the other end of a connection, or why it is nobody of this realm. */
export type Verdict = Identity | EsperantoError;

const GIVE_CREDENTIALS =
  'Start both with --credentials, from "esperanto realm issue DIR --mediator DOMAIN" in one realm.';

export function contextOptionsOf({ tls }: Membership): SecureContextOptions {
  return { ca: tls.realmPem, cert: tls.certificatePem, key: tls.keyPem, minVersion: 'TLSv1.3' };
}

/**
 * At both ends TLS only proves that the peer holds its certificate's key, and `judge` decides before any frame is
 * sent or read. Were OpenSSL to decide, it would drop the connection with neither end able to say why.
 */
export class DiallingCredentials extends ChannelCredentials {
  /** Set once TCP has connected. */
  socket: Socket | undefined;
  /** Why the TLS handshake failed. gRPC keeps only the text. */
  tlsFailure: unknown;
  /** Without one, the connection stays plain. */
  readonly #membership: Membership | undefined;
  readonly #address: string;
  #verdict: Verdict | undefined;
  #handshaking: Socket | undefined;
  #used = false;

  constructor(membership: Membership | undefined, address: string) {
    super();
    this.#membership = membership;
    this.#address = address;
  }

  /** Ours, because gRPC's own credentials hide a certificate that is expired or of another realm. */
  get verdict(): Verdict {
    return this.#verdict ?? lacksCredentials(this.#address);
  }

  /** gRPC cannot drop a connection until its peer has spoken HTTP/2, and a silent peer would keep it for good. */
  abandon(): void {
    this.#used = true;
    this.#handshaking?.destroy(new Error('The dial was given up.'));
    if (this.socket?.bytesRead === 0) this.socket.destroy();
  }

  _isSecure(): boolean {
    return this.#membership !== undefined;
  }

  _equals(other: ChannelCredentials): boolean {
    return this === other;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: (socket) => this.#secure(socket),
      waitForReady: () => Promise.resolve(),
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => {},
    };
  }

  async #secure(plain: Socket): Promise<experimental.SecureConnectResult> {
    // If gRPC could connect again, the verdict on one connection might pass for that on another.
    if (this.#used) throw new Error('The connection broke.');
    this.#used = true;
    this.socket = plain;
    if (this.#membership === undefined) return { socket: plain, secure: false };
    const options = { ...contextOptionsOf(this.#membership), rejectUnauthorized: false, ALPNProtocols: ['h2'] };
    const socket = connect({ ...options, socket: plain });
    socket.on('error', () => socket.destroy());
    this.#handshaking = socket;
    await once(socket, 'secureConnect').catch((error: unknown) => {
      throw (this.tlsFailure = error);
    });
    this.#handshaking = undefined;
    this.#verdict = judge(this.#membership, socket.getPeerCertificate().raw, this.#address);
    return { socket, secure: true };
  }
}

/** `where` is the peer's host or address. */
export function judge(membership: Membership, certificate: Uint8Array | undefined, where: string): Verdict {
  if (certificate === undefined) return lacksCredentials(where);
  try {
    return membership.verify(certificate).identity;
  } catch (error) {
    return new EsperantoError('unauthenticated', `The mediator at ${where} is not trusted. ${messageOf(error)}`);
  }
}

export function lacksCredentials(where: string): EsperantoError {
  return new EsperantoError(
    'unauthenticated',
    `The mediator at ${where} has no credentials, and the other is in a realm. ${GIVE_CREDENTIALS}`,
  );
}

export function wantsCredentials(where: string): EsperantoError {
  return new EsperantoError(
    'unauthenticated',
    `The mediator at ${where} is in a realm, and this one has no credentials. ${GIVE_CREDENTIALS}`,
  );
}
