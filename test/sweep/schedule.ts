import type { DeviceLimits } from '../../device/core/context.js';
import type { MediatorLimits } from '../../mediator/contracts.js';
import { PRIORITIES, type Priority } from '../../shared/base/pipe.js';
import type { TiedDomain } from '../../tools/sim/graph.js';
import type { Hindrance } from '../../tools/sim/hindrance.js';
import type { LinkQuality } from '../../tools/sim/link-quality.js';

/** Once the faults have stopped, whatever is owed must happen within this. */
export const RECOVERY_MS = 90_000;
/** A lease or timeout that outlasts the faults and the recovery. */
export const LONG_MS = 150_000;
/** A link that has fallen silent is given up within this. */
export const NOTICING_MS = 6_000;
/** A call must cross a path that lasts this long. It is the grace period of a scenario. */
export const REROUTING_MS = 15_000;

/** The limits of a strict mediator. */
export const STRICT = { leaseMs: 3_600_000, tupleBytes: 700 } as const;

/** One mediator refuses what the others take: a long lease, a large body, or the restricted methods. */
export interface Strictness {
  readonly domain: string;
  readonly about: 'lease' | 'size' | 'policy';
}

/** What a published event says, besides its number. */
export interface Content {
  readonly colour: string;
  readonly size: number;
}

export interface SubscriptionPlan {
  readonly label: string;
  readonly colours: readonly string[];
  readonly leastSize: number;
  /** It outlives its process. */
  readonly isNamed: boolean;
}

export interface DevicePlan {
  readonly id: string;
  /** The domains whose mediators it knows, in order of preference. */
  readonly domains: readonly string[];
  readonly hasState: boolean;
  readonly keepaliveMs?: number;
  readonly concurrency: number;
  readonly maxAttempts?: number;
  /** Set if it is an agent. */
  readonly program?: 'threaded' | 'pipelined';
  readonly limits: Partial<DeviceLimits>;
  readonly subscriptions: readonly SubscriptionPlan[];
}

/** `group` is a `oneway` to a group, and `put` a write to a shared space. */
export type Style = 'reqres' | 'oneway' | 'group' | 'notify' | 'solres' | 'publish' | 'put' | 'take';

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
  readonly priority?: Priority;
  readonly replace?: string;
  readonly hasKey?: boolean;
  readonly cancelAfterMs?: number;
  readonly workMs?: number;
  /** Each of its handlers gives it back so often, before it runs it. */
  readonly givesBack?: { readonly times: number; readonly forMs: number };
  /** Its handler ends by throwing. */
  readonly throws?: boolean;
  /** Its handler kills the process that it runs in. At 0, before it returns. */
  readonly killsAfterMs?: number;
  readonly bytes?: number;
  readonly isRestricted?: boolean;
  readonly ambush?: Ambush;
  readonly content?: Content;
  /** It is made not at a set time, but by the first handler on its device that gets the event of this number. */
  readonly reactsTo?: number;
}

export interface FilePlan {
  readonly name: string;
  readonly atMs: number;
  readonly from: string;
  readonly to: string;
  readonly size: number;
  readonly priority: CallPlan['priority'];
  readonly hasKey: boolean;
  readonly workMs: number;
  readonly cancelAfterMs: number | undefined;
}

/** A call to the service, or an event for it. */
export interface JobPlan {
  readonly atMs: number;
  readonly from: string;
  readonly style: 'reqres' | 'oneway' | 'publish';
  readonly affinity: 'sender' | 'none' | 'a' | 'b';
  readonly priority: Priority;
  readonly workMs: number;
  readonly cancelAfterMs: number | undefined;
}

/** What the author of a retained setting does next. A cancellation is of the order before. */
export interface OrderPlan {
  readonly atMs: number;
  readonly kind: 'set' | 'roll out' | 'clear' | 'cancel';
  readonly priority: Priority;
}

export interface FloodPlan {
  readonly style: 'reqres' | 'oneway' | 'publish';
  readonly priority: Priority;
  /** Where it comes from, if not from the domain of the plan. */
  readonly from?: string;
}

/** Each flood comes from a further device, and goes to one more. No fault touches those. */
export interface OverloadPlan {
  readonly domain: string;
  readonly sinkDomain: string;
  readonly atMs: number;
  readonly forMs: number;
  readonly floods: readonly FloodPlan[];
}

export type Mishap =
  | Hindrance
  | { readonly kind: 'isolate' | 'move out' | 'crash' | 'power cut' | 'wipe' | 'close' | 'program dies' }
  | { readonly kind: 'reboot into 1970' | 'reboot with the date' }
  /** The host crashes, and its disk is put back as it was at that time. */
  | { readonly kind: 'restore'; readonly imageAtMs: number }
  /** A link breaks for good, and leaves a way round. The fault is over once that has been noticed. */
  | { readonly kind: 'sever'; readonly other: string }
  | { readonly kind: 'move'; readonly through: readonly string[]; readonly stayMs: number };

export type Fault = Mishap & { readonly host: string; readonly atMs: number; readonly forMs: number };

/** One run. It is plain data, so that a failing one can be cut down to what matters. */
export interface Schedule {
  readonly seed: number;
  readonly domains: readonly string[];
  readonly topology: readonly TiedDomain[];
  readonly devices: readonly DevicePlan[];
  readonly access: LinkQuality;
  readonly backbone: LinkQuality;
  /** Added to the backbone's delay in one direction, under keys such as `north>south`. */
  readonly detoursMs: Readonly<Record<string, number>>;
  readonly limits: Partial<MediatorLimits>;
  readonly strict?: Strictness;
  readonly matching?: { readonly sliceNs: number; readonly jobMs: number };
  /** How much longer than usual the mediators' commits take, until a disk fault of their own. */
  readonly commitLagMs: number;
  /** Two devices and their one or two mediators, which only the faults of links touch. They must reach each other over any path. */
  readonly haven: readonly string[];
  /** When every fault has ended. */
  readonly calmAtMs: number;
  readonly calls: readonly CallPlan[];
  readonly files?: readonly FilePlan[];
  readonly members?: readonly Pick<DevicePlan, 'id' | 'concurrency'>[];
  readonly purge?: { readonly device: string; readonly through: string; readonly atMs: number };
  readonly jobs?: readonly JobPlan[];
  /** The device that gives the orders, and the members of the group that they are for. */
  readonly author?: string;
  readonly fleet?: readonly { readonly id: string; readonly joinsAtMs: number; readonly workMs: number }[];
  readonly orders?: readonly OrderPlan[];
  readonly overload?: OverloadPlan;
  readonly faults: readonly Fault[];
}

export const levelOf = ({ priority = 'normal' }: CallPlan): number => PRIORITIES.indexOf(priority);
export const isDirect = ({ style }: CallPlan): boolean => style === 'reqres' || style === 'oneway';
export const isEvent = ({ style }: CallPlan): boolean => ['group', 'notify', 'solres', 'publish'].includes(style);
export const isWrite = ({ style }: CallPlan): boolean => style !== 'reqres' && style !== 'solres' && style !== 'take';

/** The checker's own reading of a filter, which shares nothing with the broker's. */
export const wants = ({ colours, leastSize }: SubscriptionPlan, { content }: Pick<CallPlan, 'content'>): boolean =>
  content !== undefined && colours.includes(content.colour) && content.size >= leastSize;
