import type { Observation } from '../check/trace.js';
import type { BreachListener } from '../check/verdict.js';
import type { Plan } from '../plan.js';

export interface RunOptions {
  /** Sees all that the checker sees. */
  readonly onObservation?: (observation: Observation) => void;
  readonly onBreach?: BreachListener;
}

/** How long mediators are given to find each other before devices register with them. */
export function meshingMs({ backbone }: Plan): number {
  return 1_000 + 10 * (backbone.delayMs + backbone.jitterMs);
}

/** The domains that a mediator is told to join. It learns of the rest from them. */
export function seedsOf({ domains }: Plan, domain: string): string[] {
  return domains
    .slice(0, 1)
    .map(({ name }) => name)
    .filter((name) => name !== domain);
}
