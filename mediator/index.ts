import { explainMissingPackage } from '../shared/node/missing-package.js';
import type { MediatorOptions } from './host/settings.js';
import type { RunningMediator } from './host/start.js';

export { EsperantoError } from '../shared/base/errors.js';
export type { Logger } from '../shared/base/log.js';
export type { DeadCause, DeadLetterAdmin, DeadLetterView } from './api-views.js';
export type { MediatorLimits } from './contracts.js';
export type { DrainOptions, DrainReport, RetirementResult, RetireOptions } from './host/feature-exports.js';
export type { MediatorOptions, RunningMediator };

/**
 * Runs a domain's mediator in this process. Resolves once it serves devices, or stands by for the one that does. It
 * joins others in the background.
 */
export async function startMediator(options: MediatorOptions): Promise<RunningMediator> {
  try {
    // Imported only now, since nothing can catch the failure of a static import in a small install.
    const host = await import('./host/start.js');
    return await host.startMediator(options);
  } catch (thrown) {
    throw explainMissingPackage(thrown);
  }
}
