import { EsperantoError } from '../../shared/base/errors.js';

/** Why a store that holds `bytes` takes no more tuples, if `limits.storeBytes` is the reason. */
export function lackOfRoomAt(bytes: number, mostBytes: number): EsperantoError | undefined {
  if (bytes < mostBytes) return undefined;
  return new EsperantoError(
    'resource_exhausted',
    `The mediator's store has reached its limit of ${mostBytes} bytes. ` +
      'Retry once its backlog has drained, or raise its limits.storeBytes.',
  );
}
