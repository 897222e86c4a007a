import type { Clock } from '../shared/base/clock.js';
import type { Logger } from '../shared/base/log.js';
import type { Tap } from '../shared/protocol/tap.js';
import type { History } from './features/inspect/history.js';
import type { MediatorLimits } from './limits.js';
import type { Retirements } from './routing/retirements.js';
import type { Journal } from './store/journal.js';
import type { Usage } from './features/usage/usage.js';

/** Totals since the mediator started. */
export class Counts {
  /** Tuples that devices wrote here, counting each time that one was sent again. */
  written = 0;
  /** Those of them that were events, notifications or for a group. */
  published = 0;
  /** Tuples sent to devices here. */
  delivered = 0;
  /** Tuples sent to other mediators, counting an event once for each of its subscribers there. */
  forwarded = 0;
  /** Events that came from other mediators, counting each once however many subscribers it is for. */
  eventsFromLinks = 0;
  stored = 0;
  expired = 0;
  refused = 0;
  /** Requests that the policy did not grant. */
  denied = 0;
  /** Event copies for which a mailbox had no room. */
  dropped = 0;
  /** Event copies that a link filter did not let out, or in. */
  keptBack = 0;
  /** Devices that came here from another domain. */
  handovers = 0;
  /** Times that a device was asked to go to another mediator. */
  redirected = 0;
  /** Connections and links closed for breaking the protocol. */
  malformedPdus = 0;
}

/** What every part of one mediator shares. */
export interface Context {
  readonly domain: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly limits: MediatorLimits;
  readonly counts: Counts;
  readonly history: History;
  readonly journal: Journal;
  readonly retirements: Retirements;
  /** Undefined when accounting is off. */
  readonly usage: Usage | undefined;
  readonly tap?: Tap | undefined;
}
