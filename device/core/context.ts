import type { Clock } from '../../shared/base/clock.js';
import type { Random } from '../../shared/base/random.js';
import type { Tap } from '../../shared/protocol/hop.js';
import type { Params } from '../../shared/protocol/values/params.js';
import type { DeviceEvents } from './events.js';
import type { Interceptors } from '../api/interceptors/interceptors.js';
import type { DeviceLimits } from './limits.js';
import type { StateFile } from './state/state-file.js';

/** What every part of one device shares. */
export interface Context {
  readonly id: string;
  /** Random, and new for each process. */
  readonly process: string;
  /** It has credentials, so its callers need not be its author's own programs. */
  readonly isInRealm: boolean;
  readonly clock: Clock;
  readonly random: Random;
  readonly limits: DeviceLimits;
  readonly state: StateFile | undefined;
  readonly tap?: Tap | undefined;
  readonly readParams: (body: Uint8Array) => Params;
  readonly interceptors: Interceptors | undefined;
  emit<Name extends keyof DeviceEvents>(name: Name, event: DeviceEvents[Name]): void;
}
