import type { Delivery } from '../../../shared/protocol/intake.js';
import type { Call } from '../../core/call.js';
import type { DeliveryLayer } from '../../core/delivery-layer.js';
import { invokePlain } from '../../core/plain-handler.js';
import type { SpaceTuple, TupleHandler } from './tuple-types.js';

export function invokeTupleHandler(
  layer: DeliveryLayer,
  handler: TupleHandler,
  tuple: SpaceTuple,
  call: Call,
  delivery?: Delivery,
): Promise<void> | undefined {
  return invokePlain(
    layer,
    { style: 'tuple', to: tuple.to, call, delivery },
    () => tuple.params,
    () => handler(tuple, call),
  );
}
