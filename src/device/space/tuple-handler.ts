import type { Context } from '../context.js';
import type { Call } from '../delivery/call.js';
import { invokePlain } from '../delivery/plain-handler.js';
import type { SpaceTuple, TupleHandler } from './tuple-types.js';

export function invokeTupleHandler(
  context: Context,
  handler: TupleHandler,
  tuple: SpaceTuple,
  call: Call,
): Promise<void> | undefined {
  return invokePlain(
    context,
    'tuple',
    tuple.to,
    call,
    () => tuple.params,
    () => handler(tuple, call),
  );
}
