import type { EsperantoError } from '../../platform/errors.js';
import type { Remark } from '../../tuple/batch.js';
import type { Greeting, Subscription } from '../../tuple/gen/pdu_pb.js';
import type { Sink } from '../../tuple/hop.js';
import type { Route } from '../../tuple/route.js';
import type { Entry } from '../space/entry.js';

/** A connection that has greeted, as the dispatcher knows it. */
export interface Visitor extends Sink<Entry> {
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
