import type { Endpoint } from '../../shared/base/endpoint.js';
import type { Membership } from '../../shared/base/identity.js';
import { explainMissingPackage } from '../../shared/node/missing-package.js';
import { systemNetwork } from '../../shared/node/network.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';
import type { Device } from '../api/device.js';
import { receivingOn } from '../api/files/file-receiver.js';
import { type DeviceEnvironment, openDevice } from '../api/open.js';
import type { ConnectOptions } from '../api/options.js';
import { systemDisk } from './disk.js';

export const SYSTEM: DeviceEnvironment = {
  clock: systemClock,
  random: systemRandom,
  network: { ...systemNetwork, discover },
  disk: systemDisk,
  receiveFiles: receivingOn(systemDisk),
  openState,
  identify,
};

/** Joins the fleet as a device. Resolves when a mediator has welcomed it, or at once with `wait: false`. */
export function connect(options: ConnectOptions): Promise<Device> {
  return openDevice(options, SYSTEM);
}

/** Only a device that asks for mDNS loads it. */
async function discover(membership: Membership | undefined, signal: AbortSignal): Promise<readonly Endpoint[]> {
  const { browse } = await import('../../shared/node/mdns/browse.js');
  return browse(systemClock, membership, signal);
}

/** Only a device with a state file loads SQLite. */
async function openState(path: string, { holdsKey = false } = {}): Promise<RecordStore> {
  const { openPrivateState, openSqliteState } = await import('./sqlite-state.js').catch((thrown: unknown) => {
    throw explainMissingPackage(thrown);
  });
  return holdsKey ? openPrivateState(path) : openSqliteState(path);
}

/** Only a device with credentials loads what reads and renews them. */
async function identify(
  ...[options, settings, environment]: Parameters<DeviceEnvironment['identify']>
): ReturnType<DeviceEnvironment['identify']> {
  const [proofs, { followFile }] = await Promise.all([
    import('../api/identify.js'),
    import('../../shared/node/identity/credentials.js'),
  ]);
  return proofs.identify(options, settings, environment, (path) =>
    followFile(path, (problem) => process.emitWarning(problem.message, 'EsperantoWarning')),
  );
}
