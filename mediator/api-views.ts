// The JSON of the routes under /api/. The console's page imports these types too, so this file imports nothing.

/** Why a tuple has not reached its end. */
export type WaitCause =
  'offline' | 'never_seen' | 'not_served' | 'busy' | 'forwarding' | 'link_down' | 'unknown_domain';

/**
 * How far a tuple is known to have got. It may have got further: a mediator forgets when it restarts, and another may have
 * had a copy. So nothing here means that it never ran.
 */
export type Progress = 'unknown' | 'sent' | 'started' | 'finished';

export type Loss = 'expired' | 'refused' | 'dropped';

export interface DomainView {
  readonly domain: string;
  /** As seen from this mediator, which is `self`. */
  readonly link: 'self' | 'up' | 'down';
  /** The mediators that relay to it, the nearest first. None on a direct link. */
  readonly via: readonly string[];
  readonly rttMs: number | null;
  readonly downForMs: number | null;
  /** Those last seen there, and how many of them are known to be connected. */
  readonly devices: number;
  readonly online: number;
  /** Tuples that this mediator holds for receivers there. */
  readonly backlog: number;
  /** The link filters of every mediator on the present path, for events to it and from it. */
  readonly outbound: readonly string[];
  readonly inbound: readonly string[];
  /** Event copies for it, or from it, that those kept back here. */
  readonly keptBack: number;
}

export interface StatusView {
  readonly domain: string;
  readonly version: string;
  readonly uptimeMs: number;
  /** False while a mediator given to `--join` has never answered. */
  readonly joined: boolean;
  readonly counters: Readonly<Record<string, number>>;
  readonly domains: readonly DomainView[];
  /** This mediator's own link filters, by the neighbour's domain or `*`. */
  readonly links: Readonly<Record<string, { readonly export?: string; readonly import?: string }>>;
}

export interface Listing<Item> {
  /** How many match, on all pages. */
  readonly total: number;
  readonly offset: number;
  readonly items: readonly Item[];
}

/** `unreachable` was connected to a mediator to which the link is now down. */
export const DEVICE_STATES = ['online', 'offline', 'unreachable'] as const;
export type DeviceState = (typeof DEVICE_STATES)[number];

export interface DeviceView {
  readonly device: string;
  /** Where it is, or was last. */
  readonly domain: string;
  readonly state: DeviceState;
  readonly offlineForMs: number | null;
  /** These two are known only of a device that is connected here. */
  readonly rttMs: number | null;
  readonly peers: readonly string[] | null;
  readonly subscriptions: number;
  /** Tuples that this mediator holds for it. */
  readonly backlog: number;
}

export interface TupleView {
  readonly id: string;
  readonly kind: 'request' | 'oneway' | 'reply' | 'event' | 'solicit';
  readonly from: string;
  readonly to: string;
  /** `Interface.method`, or empty. */
  readonly operation: string;
  readonly bytes: number;
  readonly ageMs: number | null;
  readonly expiresInMs: number;
  readonly withdrawn: boolean;
  /** It only holds the place of calls that a newer one has replaced. */
  readonly replaced: boolean;
  /** The start of its values, for people to read. */
  readonly preview: string | null;
}

export interface LaneView {
  readonly lane: string;
  readonly priority: 'urgent' | 'high' | 'normal' | 'low';
  readonly tuples: number;
  readonly bytes: number;
  readonly cause: WaitCause;
  readonly reason: string;
  readonly oldest: TupleView | null;
}

export interface MailboxView {
  readonly mailbox: string;
  readonly domain: string;
  readonly tuples: number;
  readonly bytes: number;
  /** The fullest of them. */
  readonly lanes: readonly LaneView[];
  readonly laneCount: number;
}

export interface SubscriptionView {
  readonly device: string;
  readonly id: string;
  readonly topic: string;
  readonly filter: string;
  /** Absent if any degree above 0 matches. */
  readonly threshold?: number;
  /** Both outlive their process: one by the name that a program gave it, the other by its device's state file. */
  readonly named: boolean;
  readonly lasting: boolean;
  readonly keyed: boolean;
}

export interface HandoverView {
  /** Rises by one with each. */
  readonly number: number;
  readonly at: string;
  readonly device: string;
  readonly from: string;
  readonly to: string;
  /** Tuples that this mediator held for it then. */
  readonly backlog: number;
}

/** Tuples of one sender and receiver whose copies here were discarded at about the same time, for the same cause. */
export interface LossView {
  readonly number: number;
  readonly at: string;
  readonly fate: Loss;
  readonly count: number;
  /** Of the latest of them. */
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly operation: string;
  /** A `WaitCause` for what expired, and otherwise an error code, `unhandled` or `unclaimed`. */
  readonly cause: string;
  readonly progress: Progress;
  readonly reason: string;
  readonly advice: string;
}

export type CallState = 'waiting' | 'running' | 'forwarded' | 'done' | 'withdrawn' | 'replaced' | Loss;

export interface CallView {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly operation: string;
  /** What follows is about the call's reply, which travels from `to` to `from`. */
  readonly reply: boolean;
  readonly state: CallState;
  readonly progress: Progress;
  /** Where its receiver is, or is expected. */
  readonly domain: string;
  readonly explanation: string;
  readonly advice: string;
  /** When that happened, if it is past and the time is known. */
  readonly at: string | null;
  /** While this mediator holds it. */
  readonly tuple: TupleView | null;
}

export interface CallsView {
  readonly summary: string;
  /** False if the search stopped before it had looked everywhere. */
  readonly complete: boolean;
  readonly calls: readonly CallView[];
}

export interface PageQuery {
  /** Keeps the items that contain this, in any case. */
  readonly search: string;
  readonly offset: number;
  readonly limit: number;
}

export interface DeviceQuery extends PageQuery {
  readonly domain: string | undefined;
  readonly state: DeviceState | undefined;
  readonly sort: 'name' | 'backlog';
}

/** At least one is given. `to` is a mailbox, and `peer` narrows it. */
export interface CallQuery {
  readonly id: { readonly stream: string; readonly seq: number } | undefined;
  readonly from: string | undefined;
  readonly to: string | undefined;
  readonly peer: string | undefined;
}

/** What the inspector answers, and the admin port serves. */
export interface Inspection {
  status(): Promise<StatusView>;
  devices(query: DeviceQuery): Promise<Listing<DeviceView>>;
  /** Those that hold anything, the fullest first. */
  mailboxes(query: PageQuery): Promise<Listing<MailboxView>>;
  subscriptions(query: PageQuery): Promise<Listing<SubscriptionView>>;
  /** The newest first, like `losses`. */
  handovers(query: PageQuery): Listing<HandoverView>;
  losses(query: PageQuery): Listing<LossView>;
  calls(query: CallQuery): Promise<CallsView>;
}
