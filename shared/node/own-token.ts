// The admin token that a mediator makes for itself names the address at which it is good. A command reads the file
// that a port tells it to, and this is what keeps an impostor from being sent another mediator's token, or any other file.
import { randomBytes } from 'node:crypto';
import { type Endpoint, formatEndpoint, tryParseEndpoint } from '../base/endpoint.js';

const SECRET_BYTES = 32;
const OWN_TOKEN = /^esperanto-admin-[\da-f]{64}@(\S+)$/;
export const LONGEST_OWN_TOKEN = 256;

export function makeOwnToken(admin: Endpoint): string {
  return `esperanto-admin-${randomBytes(SECRET_BYTES).toString('hex')}@${formatEndpoint(admin)}`;
}

/** Undefined for any text but such a token. */
export function addressInOwnToken(text: string): Endpoint | undefined {
  return tryParseEndpoint(OWN_TOKEN.exec(text)?.[1]);
}
