/** Who holds a certificate, as its realm says. */
export interface Identity {
  readonly kind: 'device' | 'mediator';
  /** A device's id, or a mediator's domain. */
  readonly name: string;
  readonly roles: readonly string[];
  /** Tells this certificate from every other of the realm. Lower-case hexadecimal. */
  readonly serial: string;
  /** On the wall clock. Only mediators judge by it, since a device's clock may say anything. */
  readonly expiresAtMs: number;
  /** Of a certificate that its holder renews by itself, how long it was issued for. */
  readonly lifetimeMs?: number;
}

/** The realm's signed word that one certificate is no longer good. */
export interface Revocation extends Omit<Identity, 'roles'> {
  /** As signed, for passing on. */
  readonly bytes: Uint8Array;
}

/** One member's credentials: what it shows to others, and what it checks theirs against. */
export interface Membership {
  readonly identity: Identity;
  /** X.509, in DER. */
  readonly certificate: Uint8Array;
  /** The certificate's key, as X25519 for the Noise handshake. */
  readonly noiseKeys: { readonly publicKey: Uint8Array; readonly secretKey: Uint8Array };
  readonly tls: { readonly realmPem: string; readonly certificatePem: string; readonly keyPem: string };
  /** Checks that this realm signed a certificate, whatever the date. Throws `unauthenticated`, naming the cause. */
  verify(certificate: Uint8Array): { readonly identity: Identity; readonly noisePublicKey: Uint8Array };
  /** Checks that this realm signed a revocation. Throws `unauthenticated`, naming the cause. */
  verifyRevocation(bytes: Uint8Array): Revocation;
}

/** Gives the credentials as they are now: a renewed file is in use from the next handshake on. */
export type Credentials = () => Membership;

/** The code with which a mediator ends the connection of a revoked member. Applications see `unauthenticated`. */
export const REVOKED = 'revoked';
