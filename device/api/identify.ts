import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import type { Random } from '../../shared/base/random.js';
import { checkDeviceId } from '../../shared/protocol/address.js';
import { credentialsFrom } from '../../shared/protocol/identity/membership.js';
import { CONNECT_TIMEOUT_MS, type Proof } from '../core/attachment.js';
import { Renewal } from '../core/renewal.js';
import type { ConnectOptions, Settings } from './options.js';

const FILE_CHECK_MS = 2_000;

/** Finds out who a device with credentials is, and how it proves that. Only a platform with files gives `followFile`. */
export async function identify(
  { id, credentials: source }: ConnectOptions,
  { wait, timeoutMs = CONNECT_TIMEOUT_MS }: Settings,
  { clock, random }: { readonly clock: Clock; readonly random: Random },
  followFile: (path: string) => Credentials = refuseFile,
): Promise<Proof & { readonly id: string }> {
  if (typeof source !== 'function') {
    if (typeof source !== 'string' || source.trim() === '')
      throw invalid(
        `credentials is ${quote(source)}. Give a function that fetches them, or a file's text, or on Node its path.`,
      );
    const credentials = credentialsFrom(source, followFile);
    return { id: idIn(credentials().identity, id), credentials, supply: watching(credentials, clock) };
  }
  if (id === undefined && !wait)
    throw invalid('With wait: false, a device cannot wait for the credentials callback to name it. Give its id too.');
  const renewal = new Renewal(source, clock, random);
  return {
    id: id === undefined ? (await renewal.first(timeoutMs)).identity.name : checkDeviceId(id),
    credentials: () => renewal.membership,
    supply: renewal,
    renewal,
  };
}

function refuseFile(): never {
  throw invalid('A device has no files here. For credentials, give a function that fetches them from a back end.');
}

/** A file does not say when it has been replaced. */
function watching(credentials: Credentials, clock: Clock): Proof['supply'] {
  let timer: Timer | undefined;
  return {
    start(_id, _file, owner) {
      const check = (known: string): void => {
        const { serial } = credentials().identity;
        timer = clock.after(FILE_CHECK_MS, () => check(serial));
        if (serial !== known) owner.renewed();
      };
      check(credentials().identity.serial);
    },
    close: () => timer?.cancel(),
  };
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
