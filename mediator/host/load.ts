import { explainMissingPackage } from '../../shared/node/missing-package.js';
import type { MediatorOptions } from './settings.js';
import type { RunningMediator } from './start.js';

/**
 * Runs a domain's mediator in this process. Resolves once it serves devices, or stands by for the one that does. It
 * joins others in the background.
 */
export async function startMediator(options: MediatorOptions): Promise<RunningMediator> {
  try {
    // Imported only now, since nothing can catch the failure of a static import in a small install.
    const host = await import('./start.js');
    return await host.startMediator(options);
  } catch (thrown) {
    throw explainMissingPackage(thrown);
  }
}
