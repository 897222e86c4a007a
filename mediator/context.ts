import type { Tap } from '../shared/protocol/hop.js';
import type { Basics } from './contracts.js';
import type { History } from './features/inspect/history.js';
import type { Usage } from './features/usage/usage.js';
import type { Retirements } from './routing/retirements.js';
import type { Journal } from './store/journal.js';

/** What every part of one mediator shares. */
export interface Context extends Basics {
  readonly history: History;
  readonly journal: Journal;
  readonly retirements: Retirements;
  /** Undefined when accounting is off. */
  readonly usage: Usage | undefined;
  readonly tap?: Tap | undefined;
}
