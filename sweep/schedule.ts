import type { DeviceLimits } from '../src/device/limits.js';
import type { MediatorLimits } from '../src/mediator/limits.js';
import type { Hindrance } from '../src/sim/hindrance.js';
import type { LinkQuality } from '../src/sim/link-quality.js';

/** Once the faults have stopped, whatever is owed must happen within this. */
export const RECOVERY_MS = 90_000;
/** A lease or timeout that outlasts the faults and the recovery. */
export const LONG_MS = 150_000;

export interface DevicePlan {
  readonly id: string;
  /** The domains whose mediators it knows, in order of preference. */
  readonly domains: readonly string[];
  readonly hasState: boolean;
  readonly concurrency: number;
  readonly limits: Partial<DeviceLimits>;
}

/** `group` is a `oneway` to a group, and `put` a write to a shared space. */
export type Style = 'reqres' | 'oneway' | 'group' | 'notify' | 'solres' | 'put' | 'take';

/** A fault that waits for a moment of one call. Some windows are a commit long, and faults at set times miss them. */
export interface Ambush {
  readonly on: 'outcome' | 'start' | 'end';
  readonly afterMs: number;
  readonly kind: 'crash' | 'power cut';
  readonly hosts: readonly string[];
  readonly forMs: number;
}

export interface CallPlan {
  readonly n: number;
  readonly atMs: number;
  readonly from: string;
  readonly style: Style;
  /** A device for `reqres` and `oneway`, a domain for `put` and `take`, and otherwise empty. */
  readonly to: string;
  readonly leaseMs: number;
  readonly timeoutMs?: number;
  readonly until?: 'queued' | 'stored' | 'consumed';
  readonly hasKey?: boolean;
  readonly cancelAfterMs?: number;
  readonly workMs?: number;
  readonly bytes?: number;
  readonly ambush?: Ambush;
}

export type Mishap =
  | Hindrance
  | { readonly kind: 'isolate' | 'move out' | 'crash' | 'power cut' | 'wipe' | 'close' | 'reboot into 1970' }
  | { readonly kind: 'move'; readonly through: readonly string[]; readonly stayMs: number };

export type Fault = Mishap & { readonly host: string; readonly atMs: number; readonly forMs: number };

/** One run. It is plain data, so that a failing one can be cut down to what matters. */
export interface Schedule {
  readonly seed: number;
  readonly domains: readonly string[];
  readonly devices: readonly DevicePlan[];
  readonly access: LinkQuality;
  readonly backbone: LinkQuality;
  readonly limits: Partial<MediatorLimits>;
  /** How much longer than usual the mediators' commits take, until a disk fault of their own. */
  readonly commitLagMs: number;
  /** Two devices and their mediator, which no fault touches: they must reach each other whatever else happens. */
  readonly haven: readonly string[];
  /** When every fault has ended. */
  readonly calmAtMs: number;
  readonly calls: readonly CallPlan[];
  readonly faults: readonly Fault[];
}

export const isDirect = ({ style }: CallPlan): boolean => style === 'reqres' || style === 'oneway';
export const isEvent = ({ style }: CallPlan): boolean => style === 'group' || style === 'notify' || style === 'solres';
export const isWrite = ({ style }: CallPlan): boolean => style !== 'reqres' && style !== 'solres' && style !== 'take';
