import { AppTranslator, type LogListener, type Witnessed } from '../apps/translator.js';
import type { Checker } from '../check/checker.js';
import { seconds } from '../check/judge.js';
import type { Observation } from '../check/trace.js';
import type { BreachListener } from '../check/verdict.js';
import { diameterOf } from '../graph.js';
import type { Plan } from '../plan.js';

export interface RunOptions {
  /** Sees all that the checker sees. */
  readonly onObservation?: (observation: Observation) => void;
  readonly onBreach?: BreachListener;
  /** Hears what apps log, which otherwise goes to stderr. */
  readonly onLog?: LogListener;
}

/** Where devices report to. */
export function witnessFor(
  plan: Plan,
  checker: Checker,
  { onObservation, onLog = printLog }: RunOptions,
): (seen: Witnessed) => void {
  const observe = (observation: Observation): void => {
    checker.observe(observation);
    onObservation?.(observation);
  };
  const translator = new AppTranslator(plan, observe, onLog);
  return (seen) => translator.witness(seen);
}

export const printLog: LogListener = ({ atMs, device, text }) => {
  process.stderr.write(`${seconds(atMs).padStart(10)}  ${device}  ${text.replace(/\p{Cc}+/gu, ' ')}\n`);
};

/** How long mediators are given to find each other before devices register with them. */
export function meshingMs({ backbone, domains }: Plan): number {
  return 1_000 + 10 * (backbone.delayMs + backbone.jitterMs) * diameterOf(domains);
}
