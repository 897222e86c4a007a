import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { credentials as grpcCredentials, type ChannelCredentials, type ChannelOptions } from '@grpc/grpc-js';
import { EsperantoError, messageOf } from '../../platform/errors.js';
import type { Identity, Membership } from '../../platform/identity/identity.js';

/** Who is at the other end of a connection, or why it is nobody of this realm. */
export type Verdict = Identity | EsperantoError;

const GIVE_CREDENTIALS =
  'Start both with --credentials, from "esperanto realm issue DIR --mediator DOMAIN" in one realm.';

/** TLS forbids an IP address as a server's name. Nothing depends on this one. */
export const TLS_CHANNEL_OPTIONS: ChannelOptions = { 'grpc.ssl_target_name_override': 'mediator' };

export function contextOptionsOf({ tls }: Membership): SecureContextOptions {
  return { ca: tls.realmPem, cert: tls.certificatePem, key: tls.keyPem, minVersion: 'TLSv1.3' };
}

/**
 * At both ends TLS only proves that the peer holds its certificate's key, and `judge` decides before any frame is
 * sent or read. Were OpenSSL to decide, it would drop the connection with neither end able to say why.
 */
export function diallingCredentials(membership: Membership): ChannelCredentials {
  return grpcCredentials.createFromSecureContext(createSecureContext(contextOptionsOf(membership)), {
    rejectUnauthorized: false,
    checkServerIdentity: () => undefined,
  });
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
