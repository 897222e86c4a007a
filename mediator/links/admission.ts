import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';

const REMEDY = 'A mediator needs its own, from "esperanto realm issue DIR --mediator DOMAIN".';

/** Why a member of the realm may not link as a mediator, or as that of the domain which its hello names. */
export function checkMediator({ kind, name }: Identity, claimedDomain = name): EsperantoError | undefined {
  if (kind !== 'mediator') {
    return new EsperantoError('unauthenticated', `The credentials of ${name} are a device's. ${REMEDY}`);
  }
  if (claimedDomain === name) return undefined;
  return new EsperantoError(
    'unauthenticated',
    `An impostor claims the domain ${claimedDomain} with the credentials of ${name}. ${REMEDY}`,
  );
}
