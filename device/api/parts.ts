import type { Params } from '../../shared/protocol/values/params.js';
import type { Context } from '../core/context.js';
import type { RunningHandlers } from '../core/handlers.js';
import type { Inbox } from '../core/inbox.js';
import type { Operations } from '../core/operations.js';
import type { Outbox } from '../core/outbox.js';
import type { Registrations } from '../core/registrations.js';
import type { Calls } from './calls.js';
import type { Interceptors } from './interceptors.js';

/** What stubs, skeletons, events and `device.space` stand on. Each takes only the parts that it uses. */
export interface DeviceParts {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly operations: Operations;
  readonly calls: Calls;
  readonly inbox: Inbox;
  readonly handlers: RunningHandlers;
  readonly registrations: Registrations;
  /** Undefined if there are none. */
  readonly interceptors: Interceptors | undefined;
  readonly readParams: (body: Uint8Array) => Params;
}
