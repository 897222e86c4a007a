import type { EsperantoError } from '../../shared/base/errors.js';
import type { Remark, Sink } from '../../shared/protocol/hop.js';
import type { Greeting, Subscription } from '../../shared/protocol/gen/pdu_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Entry } from '../queues/entry.js';

/** A connection that has greeted, as the dispatcher knows it. */
export interface ConnectedDevice extends Sink<Entry> {
  readonly greeting: Greeting;
  readonly lanes: ReadonlySet<string>;
  /** Those whose calls wait because all their handlers are busy. */
  readonly busyLanes: ReadonlySet<string>;
  readonly subscriptions: ReadonlyMap<string, Subscription>;
  readonly isOpen: boolean;
  /** Until when it may have been offered a tuple to start, on this connection or an earlier one. */
  readonly offeredAtMs: number | undefined;
  /** Set by the device manager: tuples flow, either way, only while this is true. */
  isWelcome: boolean;
  /** Why the device may not be given tuples of this route, if it may not. */
  denialOf(route: Route): Remark | undefined;
  /** Calls back once the process has answered, which a dead one never does. */
  whenHeard(callback: () => void): void;
  close(cause?: EsperantoError): void;
}
