import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import type { Params } from '../../shared/protocol/values/params.js';
import { type Call, invoke } from '../core/handlers.js';
import type { DeviceParts } from './parts.js';

export type PlainParts = Pick<DeviceParts, 'context' | 'inbox' | 'interceptors'>;

const IGNORE = (): void => {};

export interface PlainCall {
  readonly style: 'event' | 'tuple';
  readonly to: string;
  readonly call: Call & { readonly retryAfterMs?: number | undefined };
  /** Absent for a tuple of a shared space, whose writer was done with it when it got there. */
  readonly delivery?: Delivery | undefined;
  /** Hears of the failure of such a tuple. */
  readonly failed?: ((error: unknown) => void) | undefined;
}

/** Runs the handler of an event or a plain tuple. Nobody waits for its result, so a failure goes to `handlerError`. */
export function invokePlain(
  { context, inbox, interceptors }: PlainParts,
  { style, to, call, delivery, failed }: PlainCall,
  readArgs: () => Params,
  handler: (args: Params) => unknown,
): Promise<void> | undefined {
  const report = (error: unknown): void => {
    context.emit('handlerError', { id: call.id, from: call.from, method: '', error });
    failed?.(error);
  };
  const threw = (error: unknown): void => {
    report(error);
    if (delivery?.tuple.route.isOrdered === true && call.retryAfterMs === undefined) inbox.threw(delivery, error);
  };
  const refused = (error: EsperantoError): void => {
    report(error);
    if (delivery !== undefined) inbox.turnAway(delivery, error, call);
  };
  let args: Params;
  try {
    args = readArgs();
  } catch (error) {
    return void refused(unreadableArguments(error));
  }
  const handle = (): unknown => handler(args);
  if (interceptors === undefined) return invoke(handle, IGNORE, threw);
  const endings = { returned: IGNORE, threw, refused };
  return interceptors.incoming({ style, addressing: { to }, args }, call, call.redelivered, handle, endings);
}

export function unreadableArguments(cause: unknown): EsperantoError {
  return new EsperantoError('invalid_argument', messageOf(cause), { cause });
}
