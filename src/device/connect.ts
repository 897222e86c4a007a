import { systemNetwork } from '../ncsocks/websocket.js';
import type { Endpoint } from '../platform/endpoint.js';
import type { Credentials, Membership } from '../platform/identity/identity.js';
import { systemRandom } from '../platform/random.js';
import { systemClock } from '../platform/system-clock.js';
import type { RecordStore } from '../tuple/record-store.js';
import type { Device } from './device.js';
import { type DeviceEnvironment, openDevice } from './open.js';
import type { ConnectOptions } from './options.js';

export const SYSTEM: DeviceEnvironment = {
  clock: systemClock,
  random: systemRandom,
  network: { ...systemNetwork, discover },
  openState,
  openCredentials,
};

/** Joins the fleet as a device. Resolves when a mediator has welcomed it, or at once with `wait: false`. */
export function connect(options: ConnectOptions): Promise<Device> {
  return openDevice(options, SYSTEM);
}

/** Only a device that asks for mDNS loads it. */
async function discover(membership: Membership | undefined, signal: AbortSignal): Promise<readonly Endpoint[]> {
  const { browse } = await import('../ncsocks/mdns/browse.js');
  return browse(systemClock, membership, signal);
}

/** Only a device with a state file loads SQLite. */
async function openState(path: string): Promise<RecordStore> {
  const { openSqliteState } = await import('./state/sqlite-state.js');
  return openSqliteState(path);
}

async function openCredentials(path: string): Promise<Credentials> {
  const credentials = await import('../platform/identity/credentials.js');
  return credentials.openCredentials(path, (problem) => process.emitWarning(problem.message, 'EsperantoWarning'));
}
