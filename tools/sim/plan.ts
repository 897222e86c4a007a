import type { TiedDomain } from './graph.js';
import type { Hindrance } from './hindrance.js';
import type { LinkQuality } from './link-quality.js';

/** From `fromMs` up to `toMs`. Time 0 is when the fleet is set up and the workload begins. */
export interface Span {
  readonly fromMs: number;
  readonly toMs: number;
}

export type Style = 'reqres' | 'oneway' | 'notify' | 'solres';
export type Priority = 'urgent' | 'high' | 'normal' | 'low';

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
  readonly keepaliveMs?: number | undefined;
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
  /** Where calls go or, for `notify` and `solres`, the sender's peer that they come from. Order holds within it, for one priority. */
  readonly address: string;
  /** Each of these should start every call. */
  readonly receivers: readonly string[];
  readonly firstAtMs: number;
  readonly everyMs: number;
  readonly count: number;
  readonly payloadBytes: number;
  readonly priority: Priority;
  readonly replace?: string | undefined;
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
    /** They name an affinity, or none, so a service need not keep them in their sender's order. */
    readonly hasAffinity?: boolean;
  };
}

export const MEASURES = ['latency', 'delivered', 'failed', 'backlog', 'bytes'] as const;
export type Measure = (typeof MEASURES)[number];

/** A bound on the calls that all the given lists select, or on the bytes of each of `devices`. */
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
  readonly priorities: readonly Priority[] | undefined;
  readonly devices: readonly string[] | undefined;
}

/** A scenario with every choice made: all that will be done to a fleet and asked of it. Plain data. */
export interface Plan {
  readonly seed: number;
  /** Calls, moves and outages all end by then. */
  readonly durationMs: number;
  /** How long a path must last before a tuple that did not take it counts as lost. */
  readonly graceMs: number;
  readonly domains: readonly (TiedDomain & {
    readonly access: LinkQuality;
    readonly backbone?: Partial<LinkQuality>;
  })[];
  readonly backbone: LinkQuality;
  readonly devices: readonly DevicePlan[];
  readonly outages: readonly Outage[];
  readonly faults: readonly PlannedFault[];
  readonly flows: readonly Flow[];
  readonly expectations: readonly Expectation[];
}

/** The link between these domains: the usual one, but for what they say of their own links, of which the worst holds. */
export function backboneOf(usual: LinkQuality, domains: Plan['domains']): LinkQuality {
  const own = domains.flatMap(({ backbone }) => backbone ?? []);
  if (own.length === 0) return usual;
  const worst = (key: 'delayMs' | 'jitterMs' | 'bytesPerSecond', pick: typeof Math.max): number | undefined => {
    const given = own.flatMap((link) => link[key] ?? []);
    return given.length === 0 ? usual[key] : pick(...given);
  };
  const [delayMs = 0, jitterMs = 0] = [worst('delayMs', Math.max), worst('jitterMs', Math.max)];
  return { ...usual, delayMs, jitterMs, bytesPerSecond: worst('bytesPerSecond', Math.min) };
}

/** No link between mediators is worse. */
export function worstBackbone({ backbone, domains }: Pick<Plan, 'backbone' | 'domains'>): LinkQuality {
  return backboneOf(
    backbone,
    domains.map((domain) => ({ ...domain, backbone: { ...backbone, ...domain.backbone } })),
  );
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

/** The same times, in order, with spans that overlap or touch made one. */
export function union(spans: readonly Span[]): Span[] {
  const merged: { fromMs: number; toMs: number }[] = [];
  for (const { fromMs, toMs } of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
    const last = merged.at(-1);
    if (last !== undefined && fromMs <= last.toMs) last.toMs = Math.max(last.toMs, toMs);
    else if (fromMs < toMs) merged.push({ fromMs, toMs });
  }
  return merged;
}

/** Each stretch of time in which both lists have a span, with those spans. Each list is in order and disjoint. */
export function* overlaps<A extends Span, B extends Span>(
  first: readonly A[],
  second: readonly B[],
): Generator<[Span, A, B]> {
  let [i, j] = [0, 0];
  for (let a = first[i], b = second[j]; a !== undefined && b !== undefined; a = first[i], b = second[j]) {
    const shared = { fromMs: Math.max(a.fromMs, b.fromMs), toMs: Math.min(a.toMs, b.toMs) };
    if (shared.fromMs < shared.toMs) yield [shared, a, b];
    if (a.toMs < b.toMs) i++;
    else j++;
  }
}

export function intersection(first: readonly Span[], second: readonly Span[]): Span[] {
  return [...overlaps(first, second)].map(([shared]) => shared);
}

/** All the time from 0 on that none of the spans covers. */
export function complement(spans: readonly Span[]): Span[] {
  const covered = union(spans);
  const starts = [0, ...covered.map(({ toMs }) => toMs)];
  return union(starts.map((fromMs, index) => ({ fromMs, toMs: covered[index]?.fromMs ?? Infinity })));
}

/** The first of some ordered, disjoint spans to end after `atMs`. */
export function firstEndingAfter(spans: readonly Span[], atMs: number): Span | undefined {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((spans[middle]?.toMs ?? Infinity) > atMs) high = middle;
    else low = middle + 1;
  }
  return spans[low];
}

/** One device's share of a plan. Plain data, so that it can go to another process. */
export interface DeviceWork extends DevicePlan, Pick<Plan, 'seed' | 'durationMs'> {
  /** The flows that it sends, by their place in the plan. */
  readonly sends: Map<number, Flow>;
  /** The addresses of the servers that it listens to. */
  readonly feeds: Set<string>;
}

export function workOfDevices({ devices, flows, seed, durationMs }: Plan): DeviceWork[] {
  const byDevice = new Map<string, DeviceWork>(
    devices.map((device) => [device.id, { ...device, seed, durationMs, sends: new Map(), feeds: new Set() }]),
  );
  for (const [index, flow] of flows.entries()) {
    byDevice.get(flow.sender)?.sends.set(index, flow);
    if (isPublished(flow.style)) for (const id of flow.receivers) byDevice.get(id)?.feeds.add(flow.address);
  }
  return [...byDevice.values()];
}

/** A service is one receiver, like `service:dispatch`, whichever of its members runs a call. */
export function isServiceName(receiver: string): boolean {
  return receiver.startsWith('service:');
}
