import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import type { Random } from '../../shared/base/random.js';
import { checkDeviceId } from '../../shared/protocol/address.js';
import { isCredentialsText } from '../../shared/protocol/identity/credentials-text.js';
import { parseCredentials } from '../../shared/protocol/identity/membership.js';
import { CONNECT_TIMEOUT_MS, type Proof } from '../core/attachment.js';
import { Renewal } from '../core/renewal.js';
import type { ConnectOptions, Settings } from './options.js';

export interface IdentityEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  /** Follows a file. */
  openCredentials?(path: string): Promise<Credentials>;
}

/** Finds out who a device is, and how it proves that. */
export async function identify(
  { id, credentials: source }: ConnectOptions,
  { wait, timeoutMs = CONNECT_TIMEOUT_MS }: Settings,
  environment: IdentityEnvironment,
): Promise<Proof & { readonly id: string }> {
  if (source === undefined) return { id: checkDeviceId(id), credentials: undefined, renewal: undefined };
  if (typeof source !== 'function') {
    const credentials = await open(source, environment);
    return { id: idIn(credentials().identity, id), credentials, renewal: undefined };
  }
  if (id === undefined && !wait)
    throw invalid('With wait: false, a device cannot wait for the credentials callback to name it. Give its id too.');
  const renewal = new Renewal(source, environment.clock, environment.random);
  return {
    id: id === undefined ? (await renewal.first(timeoutMs)).identity.name : checkDeviceId(id),
    credentials: () => renewal.membership,
    renewal,
  };
}

async function open(source: unknown, environment: IdentityEnvironment): Promise<Credentials> {
  if (typeof source !== 'string' || source.trim() === '')
    throw invalid(
      `credentials is ${quote(source)}. Give a function that fetches them, or a file's text, or on Node its path.`,
    );
  if (isCredentialsText(source)) {
    const membership = parseCredentials(source);
    return () => membership;
  }
  if (environment.openCredentials !== undefined) return environment.openCredentials(source);
  throw invalid('A device has no files here. For credentials, give a function that fetches them from a back end.');
}

function idIn({ kind, name }: Identity, given: string | undefined): string {
  if (kind !== 'device') {
    const remedy = 'Issue a device its own with "esperanto realm issue DIR --device ID --out FILE".';
    throw new EsperantoError('unauthenticated', `The credentials are those of the mediator of ${name}. ${remedy}`);
  }
  if (given === undefined || given === name) return name;
  throw new EsperantoError(
    'unauthenticated',
    `The credentials name ${name}, not ${quote(given)}. Leave out the id, or use that device's own credentials.`,
  );
}
