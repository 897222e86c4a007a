import { EsperantoError, messageOf } from '../base/errors.js';
import type { Identity, Membership } from '../base/identity/identity.js';
import type { Introduction } from './handshake.js';

/** Has the last word on a member of the realm. Returns why it is refused, if it is. */
export type Vet = (identity: Identity) => EsperantoError | undefined;

const NO_CREDENTIALS = {
  device: 'it has no credentials. Make some with "esperanto realm issue", and give the file to the device.',
  mediator:
    "it has no credentials, though the device has. Check the address, or start it with the realm's credentials.",
};

/**
 * Decides who is at the other end of a handshake: a member of the expected kind, nobody in particular where this
 * side has no realm, or someone to refuse. `refusal` opens the message of a refusal.
 */
export function authenticate(
  membership: Membership | undefined,
  { certificate, staticKey }: Introduction,
  expected: Identity['kind'],
  vet: Vet | undefined,
  refusal: string,
): Identity | EsperantoError | undefined {
  if (membership === undefined) return undefined;
  const refuse = (reason: string): EsperantoError => new EsperantoError('unauthenticated', `${refusal}: ${reason}`);
  if (certificate === undefined) return refuse(NO_CREDENTIALS[expected]);
  let verified: ReturnType<Membership['verify']>;
  try {
    verified = membership.verify(certificate);
  } catch (error) {
    return refuse(messageOf(error).replace(/^[A-Z](?=[a-z ])/, (initial) => initial.toLowerCase()));
  }
  const { identity, noisePublicKey } = verified;
  // A certificate is public. Only the handshake's key shows that it is the sender's own.
  if (Buffer.compare(noisePublicKey, staticKey) !== 0) {
    return refuse(
      `it shows the certificate of ${identity.name} without holding its key. Give it a credentials file of its own.`,
    );
  }
  if (identity.kind !== expected) {
    const holder = identity.kind === 'mediator' ? 'the mediator of' : 'the device';
    return refuse(
      `its credentials are those of ${holder} ${identity.name}. ` +
        `Make a ${expected}'s with "esperanto realm issue", and use those.`,
    );
  }
  return vet?.(identity) ?? identity;
}
