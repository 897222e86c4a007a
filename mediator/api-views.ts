// The JSON of the routes under /api/. The console's page imports these types too, so this file imports nothing.

/** Why a tuple has not reached its end. */
export const WAIT_CAUSES = [
  'offline',
  'revoked',
  'never_seen',
  'not_served',
  'busy',
  'forwarding',
  'link_down',
  'unknown_domain',
  'no_member',
] as const;
export type WaitCause = (typeof WAIT_CAUSES)[number];

/**
 * How far a tuple is known to have got. It may have got further: a mediator forgets when it restarts, and another may have
 * had a copy. So nothing here means that it never ran.
 */
export const PROGRESSES = ['unknown', 'sent', 'started', 'finished'] as const;
export type Progress = (typeof PROGRESSES)[number];

export const LOSSES = ['expired', 'refused', 'dropped'] as const;
export type Loss = (typeof LOSSES)[number];

/** Why an acknowledged call or write will never run. docs/operations/dead-letters.md explains each. */
export const DEAD_CAUSES = [
  'expired',
  'expired_in_space',
  'expired_at_sender',
  'refused',
  'handler_threw',
  'undecodable',
  'no_such_method',
  'max_attempts',
  'taker_died',
  'purged',
] as const;
export type DeadCause = (typeof DEAD_CAUSES)[number];

export type Readiness = 'ready' | 'starting' | 'standby' | 'stopping' | 'draining' | 'store_failing' | 'retired';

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

/** A domain that tuples are addressed to, and of which no mediator has joined. */
export interface UnknownDomainView {
  readonly domain: string;
  readonly backlog: number;
  /** The known domain that it may be a misspelling of. */
  readonly nearest: string | null;
}

export interface StatusView {
  readonly domain: string;
  readonly readiness: Readiness;
  readonly version: string;
  readonly uptimeMs: number;
  /** False while a mediator given to `--join` has never answered. */
  readonly joined: boolean;
  readonly counters: Readonly<Record<string, number>>;
  /** All tuples that wait in mailboxes here. */
  readonly backlog: number;
  /** The 20 for which most wait. */
  readonly unknownDomains: readonly UnknownDomainView[];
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

/** The copies of events that one subscriber has lost at this mediator. Some may have been handled all the same. */
export interface LostEventsView {
  readonly subscriber: string;
  /** Their leases ran out. */
  readonly expired: number;
  /** There was no room for them, or the process that had subscribed had ended. */
  readonly dropped: number;
  /** The policy no longer let the subscriber have them. */
  readonly refused: number;
  /** The subscriber died in them `maxAttempts` times. */
  readonly setAside: number;
  readonly firstAt: string;
  readonly lastAt: string;
}

/** A list of past things, the newest first. */
export interface Chronicle<Item> extends Listing<Item> {
  /** Older ones have been forgotten. */
  readonly trimmed: boolean;
}

/** `unreachable` was connected to a mediator to which the link is now down. `revoked` is offline, and needs new credentials. */
export const DEVICE_STATES = ['online', 'offline', 'unreachable', 'revoked'] as const;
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
  /** The device's own word. */
  readonly labels: Readonly<Record<string, string>>;
  /** The interfaces of which it serves an older version than another device. */
  readonly outdated: readonly string[];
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

export interface MemberView {
  readonly device: string;
  /** Null for a subscription or a listener. */
  readonly peer: string | null;
  /** Where it is, or was last. */
  readonly domain: string;
  /** Connected, and within this mediator's reach. */
  readonly online: boolean;
  readonly revoked: boolean;
  readonly concurrency: number;
  /** What this domain's dispatcher has given it, and it has not finished. */
  readonly load: number;
}

export interface ServiceView {
  readonly service: string;
  /** The domain whose dispatcher gets the calls that are made here now. */
  readonly dispatcher: string;
  /** Those that this mediator holds, also while a member has them. */
  readonly calls: number;
  readonly events: number;
  /** Calls wait here, and no peer that is a member is online. */
  readonly unserved: boolean;
  /** How many of its members are. */
  readonly online: number;
  readonly members: readonly MemberView[];
}

export interface HandoverView {
  /** Rises by one with each that this mediator hears of. */
  readonly number: number;
  /** When it arrived, which may be long before this mediator heard. */
  readonly at: string;
  readonly device: string;
  readonly from: string;
  readonly to: string;
  /** Tuples that this mediator held for it when it heard. */
  readonly backlog: number;
}

/** A tuple whose copy here was discarded without becoming a dead letter, or several that were only counted. */
export interface LossView {
  /** The same for a burst: tuples of one sender, receiver and method that met one fate within a minute. */
  readonly number: number;
  readonly at: string;
  readonly fate: Loss;
  readonly kind: 'call' | 'reply' | 'event' | 'tuple';
  readonly count: number;
  /** Of the latest of them. */
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly operation: string;
  /** The start of its values. */
  readonly preview: string | null;
  /** A `WaitCause` for what expired, and otherwise an error code, `unhandled` or `unclaimed`. */
  readonly cause: string;
  readonly progress: Progress;
  readonly reason: string;
  readonly advice: string;
}

export const DEAD_STATES = ['dead', 'retried'] as const;

export interface DeadLetterView {
  /** The call's own, as its sender and receiver know it. */
  readonly id: string;
  readonly kind: 'request' | 'oneway' | 'write';
  readonly from: string;
  readonly to: string;
  /** `module.Interface.method`, or empty for a plain tuple. */
  readonly method: string;
  readonly cause: DeadCause;
  readonly reason: string;
  /** False if nothing on record suggests that it ran. If true, `doubt` says why. */
  readonly mayHaveRun: boolean;
  readonly doubt: string | null;
  /** How often its handler started and failed: by throwing, or with the death of its receiver. */
  readonly attempts: number;
  readonly sentAt: string | null;
  readonly diedAt: string;
  readonly state: (typeof DEAD_STATES)[number];
  /** The new call, once it has been retried. */
  readonly retry: { readonly id: string; readonly to: string; readonly at: string } | null;
  /** The first call's id, if this one was itself a retry. */
  readonly retryOf: string | null;
  /** Of the tuple that is kept. With 0 there is none, and it cannot be retried. */
  readonly bytes: number;
  /** The domain of the mediator that holds it. No other gives `preview` or `values`. */
  readonly mediator: string;
  /** The console of that mediator, if it is another and has said where that is. */
  readonly consoleUrl: string | null;
  /** The start of its values, for people to read. */
  readonly preview: string | null;
  /** All of them, if they were asked for, in the JSON that the commands take. */
  readonly values: unknown;
}

export interface DeadLettersView {
  /** That of the mediator which was asked. */
  readonly domain: string;
  /** How many match, on all pages, and how many of those have each cause. */
  readonly total: number;
  readonly causes: Readonly<Partial<Record<DeadCause, number>>>;
  /** When the latest of them died. */
  readonly newestAt: string | null;
  /** The newest first. */
  readonly items: readonly DeadLetterView[];
  /** The `after` of the next page. */
  readonly next: string | null;
  /** The domains whose mediators could not be reached, or did not answer in time. */
  readonly unasked: readonly string[];
}

/** `unknown` says that the letter's mediator did not answer. */
export const RETRY_OUTCOMES = ['sent', 'already_sent', 'failed', 'unknown'] as const;

export interface RetryView extends Pick<DeadLetterView, 'id' | 'from' | 'to' | 'method' | 'mayHaveRun'> {
  readonly outcome: (typeof RETRY_OUTCOMES)[number];
  /** Of the new call. */
  readonly retryId: string | null;
  /** Why it was not sent. */
  readonly reason: string | null;
  /** Why the new call has to wait, if a mediator knows. */
  readonly waiting: string | null;
}

export interface RetriesView {
  readonly sent: number;
  readonly alreadySent: number;
  readonly failed: number;
  readonly items: readonly RetryView[];
  readonly unasked: readonly string[];
}

export interface PurgeView {
  readonly purged: number;
  /** Those that match too, but have been retried, and so go only with the `state` of `retried` or `all`. */
  readonly retriedLeft: number;
  readonly unasked: readonly string[];
}

/** What a purge of an address found. Copies that come later meet the same end, and are not counted. */
export interface AddressPurgeView {
  readonly address: string;
  /** Calls and writes that are dead letters now. One that two mediators held counts twice. */
  readonly calls: number;
  /** Group calls and notifications that were discarded. */
  readonly events: number;
  /** Those that a connected receiver has in hand. They are purged only if it goes without finishing them. */
  readonly left: number;
  /** These domains carry it out once they can be reached. */
  readonly unasked: readonly string[];
}

export const DEAD_FILTERS = [
  'id',
  'sender',
  'address',
  'method',
  'cause',
  'since',
  'until',
  'search',
  'state',
] as const;

/** A letter must match all that is given. docs/operations/dead-letters.md explains each. */
export type DeadFilter = { readonly id?: string | readonly string[] | undefined } & {
  readonly [Name in Exclude<(typeof DEAD_FILTERS)[number], 'id'>]?: string | undefined;
};

export interface DeadQuery extends DeadFilter {
  readonly after?: string | undefined;
  /** 100 unless given, and 1,000 at most. A page with all values has 10 at most. */
  readonly limit?: number | undefined;
  /** `start` unless given, which fills in `preview`. */
  readonly values?: 'none' | 'start' | 'all' | undefined;
}

export interface DeadOrder extends DeadFilter {
  /** Needed where no filter is given. */
  readonly all?: boolean | undefined;
}

export interface DeadRetryOrder extends DeadOrder {
  /** The address to use in place of each letter's own. */
  readonly to?: string | undefined;
}

/** The dead letters of a whole federation, through any one of its mediators. */
export interface DeadLetterAdmin {
  list(query?: DeadQuery): Promise<DeadLettersView>;
  /** Sends each as a new call in its first sender's name. Repeating this sends nothing twice. */
  retry(order: DeadRetryOrder): Promise<RetriesView>;
  purge(order: DeadOrder): Promise<PurgeView>;
  /** Makes dead letters of all that has been written so far for a device, a peer or a service, and has not run. */
  purgeAddress(address: string): Promise<AddressPurgeView>;
}

/** `dead` is a dead letter whose cause is neither an expiry nor a refusal. */
export const CALL_STATES = [
  'waiting',
  'running',
  'forwarded',
  'done',
  'withdrawn',
  'replaced',
  'dead',
  ...LOSSES,
] as const;
export type CallState = (typeof CALL_STATES)[number];

export interface CallView {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly operation: string;
  /** What follows is about the call's reply, which travels from `to` to `from`. */
  readonly reply: boolean;
  /** The domain of the mediator that knows most of it, and whose word this is. */
  readonly mediator: string;
  /** The console of that mediator, if it is another and has said where that is. */
  readonly consoleUrl: string | null;
  readonly state: CallState;
  readonly progress: Progress;
  /** Where its receiver is, or is expected. */
  readonly domain: string;
  readonly explanation: string;
  readonly advice: string;
  /** Whether that mediator keeps it as a dead letter. */
  readonly deadLetter: boolean;
  /** When that happened, if it is past and the time is known. */
  readonly at: string | null;
  /** While this mediator holds it. */
  readonly tuple: TupleView | null;
  /** The start of its values, if this mediator has them. No mediator tells another. */
  readonly preview: string | null;
  /** What other mediators say of their copies. */
  readonly trail: readonly Pick<CallView, 'mediator' | 'state' | 'at' | 'explanation'>[];
}

export interface CallsView {
  readonly summary: string;
  /** False if the search stopped before it had looked everywhere. */
  readonly complete: boolean;
  /** The domains whose mediators could not be reached, or did not answer in time. */
  readonly unasked: readonly string[];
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
  /** Each is NAME=VALUE, or a name for any value. A device must have them all. */
  readonly labels?: readonly string[] | undefined;
  /** An interface's name, or `any`. */
  readonly outdated?: string | undefined;
  readonly sort: 'name' | 'backlog';
}

/** At least one is given, in any letter case and perhaps in part. */
export interface CallQuery {
  readonly id: string | undefined;
  readonly from: string | undefined;
  readonly to: string | undefined;
}

/** What the inspector answers, and the admin port serves. */
export interface Inspection {
  status(): Promise<Omit<StatusView, 'readiness'>>;
  devices(query: DeviceQuery): Promise<Listing<DeviceView>>;
  /** Those that hold anything: first those of unknown domains, and then the fullest. */
  mailboxes(query: PageQuery): Promise<Listing<MailboxView>>;
  subscriptions(query: PageQuery): Promise<Listing<SubscriptionView>>;
  /** First those whose calls nobody takes. */
  services(query: PageQuery): Listing<ServiceView>;
  handovers(query: PageQuery): Chronicle<HandoverView>;
  losses(query: PageQuery): Chronicle<LossView>;
  /** The latest loss first. */
  lostEvents(query: PageQuery): Listing<LostEventsView>;
  calls(query: CallQuery): Promise<CallsView>;
}
