import type { TiedDomain } from './graph.js';
import type { Hindrance } from './hindrance.js';
import type { LinkQuality } from './link-quality.js';

/** From `fromMs` up to `toMs`. Time 0 is when the fleet is set up and the workload begins. */
export interface Span {
  readonly fromMs: number;
  readonly toMs: number;
}

export type Style = 'reqres' | 'oneway' | 'notify' | 'solres';

/** A time in one domain's coverage. Between stays the device has moved out. */
export interface Stay extends Span {
  readonly domain: string;
  /** That of the area, if it is not the domain's. */
  readonly link?: LinkQuality | undefined;
}

/** A time in a coverage area. */
export interface Place extends Span {
  readonly area: string;
  /** Missing for a dead zone, in which the device also has an outage. */
  readonly domain: string | undefined;
}

/** A user's module that runs on a device. */
export interface AppPlan {
  /** As the scenario gives it. */
  readonly name: string;
  readonly path: string;
  readonly settings: Record<string, unknown>;
}

export interface DevicePlan {
  readonly id: string;
  readonly groups: readonly string[];
  /** In order, and never empty. The first is when the device is switched on; the last never ends. */
  readonly stays: readonly Stay[];
  /** In order. Empty for a device that enters no area. */
  readonly places: readonly Place[];
  readonly app?: AppPlan;
}

/** From the mildest to the worst. */
export const MEDIATOR_DEATHS = ['crash', 'power-cut', 'wipe'] as const;
export type MediatorDeath = (typeof MEDIATOR_DEATHS)[number];

/** Outages of one and the same thing never overlap. */
export type Outage = Span &
  (
    | { readonly kind: 'device'; readonly device: string }
    | { readonly kind: 'mediator'; readonly domain: string; readonly by?: MediatorDeath }
    | { readonly kind: 'partition'; readonly domain: string; readonly other: string }
  );

export interface PlannedFault extends Span {
  /** A device's id or a domain. */
  readonly host: string;
  readonly hindrance: Hindrance;
}

/** A series of calls by one sender, numbered from 0. */
export interface Flow {
  readonly style: Style;
  readonly sender: string;
  /** Where calls go or, for `notify` and `solres`, the sender's peer that they come from. Order holds within it. */
  readonly address: string;
  /** Each of these should start every call. */
  readonly receivers: readonly string[];
  readonly firstAtMs: number;
  readonly everyMs: number;
  readonly count: number;
  readonly payloadBytes: number;
  /** Also how long the sender waits. */
  readonly leaseMs: number;
  /** How long a handler takes. */
  readonly workMs: number;
  /** Only for the calls of an app, which no plan holds: a `flow` observation brings them, with a `count` of 0. */
  readonly app?: {
    /** `publish` for an event that has no interface. */
    readonly method: string;
    /** How long the sender waits. */
    readonly timeoutMs: number;
    /** For each receiver, the peer or subscription that the calls are for. */
    readonly roles: readonly string[];
  };
}

export const MEASURES = ['latency', 'delivered', 'failed', 'backlog'] as const;
export type Measure = (typeof MEASURES)[number];

/** A bound on the calls that all the given lists select. */
export interface Expectation {
  readonly description: string;
  readonly measure: Measure;
  /** Milliseconds, a share or a count. */
  readonly bound: number;
  readonly percentile: number;
  readonly senders: readonly string[] | undefined;
  readonly receivers: readonly string[] | undefined;
  readonly methods: readonly string[] | undefined;
  readonly styles: readonly Style[] | undefined;
}

/** A scenario with every choice made: all that will be done to a fleet and asked of it. Plain data. */
export interface Plan {
  readonly seed: number;
  /** Calls, moves and outages all end by then. */
  readonly durationMs: number;
  /** How long a path must last before a tuple that did not take it counts as lost. */
  readonly graceMs: number;
  readonly domains: readonly (TiedDomain & { readonly access: LinkQuality })[];
  readonly backbone: LinkQuality;
  readonly devices: readonly DevicePlan[];
  readonly outages: readonly Outage[];
  readonly faults: readonly PlannedFault[];
  readonly flows: readonly Flow[];
  readonly expectations: readonly Expectation[];
}

/** The peer at which every device of a scenario serves calls. */
export const SERVED_PEER = 'probe';

/** Whether the server calls its clients, and not the other way round. */
export function isPublished(style: Style): boolean {
  return style === 'notify' || style === 'solres';
}

export function isAnswered(style: Style): boolean {
  return style === 'reqres' || style === 'solres';
}
