import type { Flow, Span } from '../plan.js';
import type { CallId } from './trace.js';

type Numbers = Float64Array | Int32Array | Uint8Array;

/** One number for each call of a flow. Columns keep a million calls in tens of megabytes. */
export class Column {
  readonly #allocate: (count: number) => Numbers;
  #values: Numbers;

  constructor(allocate: (count: number) => Numbers, count: number) {
    this.#allocate = allocate;
    this.#values = allocate(count);
  }

  get(n: number): number {
    return this.#values[n] ?? NEVER;
  }

  set(n: number, value: number): void {
    if (n >= this.#values.length) {
      const before = this.#values;
      this.#values = this.#allocate(2 * n + 1);
      this.#values.set(before);
    }
    this.#values[n] = value;
  }
}

/** The time of what did not happen. */
export const NEVER = Infinity;

const allocateTimes = (count: number): Numbers => new Float64Array(count).fill(NEVER);
const allocateIntegers = (count: number): Numbers => new Int32Array(count);
const allocateFlags = (count: number): Numbers => new Uint8Array(count);
export const times = (count: number): Column => new Column(allocateTimes, count);
export const integers = (count: number): Column => new Column(allocateIntegers, count);
const flags = (count: number): Column => new Column(allocateFlags, count);

/** Flags for what the caller was told. */
export const Told = { success: 1, complete: 2, neverRan: 4, refused: 8, waived: 16, failure: 32 } as const;
/** Flags for how a call arrived. */
export const Arrived = { overtaken: 1, markedLate: 2, unmarked: 4 } as const;

/** What a flow's sender saw. */
export class CallLedger {
  readonly flow: Flow;
  readonly sentAtMs: Column;
  readonly endedAtMs: Column;
  /** When a newer call was written under the same `replace` key. */
  readonly outdatedAtMs = times(0);
  readonly order: Column;
  readonly checksum: Column;
  readonly told: Column;
  /** As planned or, for an app's flow, so far. */
  count = 0;
  /** By receiver, followed for an app's flow by the role. */
  readonly deliveries = new Map<string, DeliveryLedger>();
  /** For an app's flow, those of all the roles of each receiver. */
  readonly byReceiver = new Map<string, DeliveryLedger[]>();
  readonly #index: number;

  /** `index` is the flow's place in the plan. */
  constructor(flow: Flow, index: number) {
    this.#index = index;
    this.flow = flow;
    this.sentAtMs = times(flow.count);
    this.endedAtMs = times(flow.count);
    this.order = integers(flow.count);
    this.checksum = integers(flow.count);
    this.told = flags(flow.count);
  }

  idOf(n: number): CallId {
    return { flow: this.#index, n };
  }
}

/** What became of a flow's calls at one receiver. */
export class DeliveryLedger {
  readonly calls: CallLedger;
  readonly channel: Channel;
  readonly startedAtMs: Column;
  /** Only for an app's handlers. */
  readonly finishedAtMs = times(0);
  readonly answeredAtMs: Column;
  readonly checksum: Column;
  readonly answerGiven: Column;
  readonly answerHeard: Column;
  readonly arrived: Column;
  /** False for a subscription that turned out to get some of the calls, as one made while they were on their way. */
  readonly isExpected: boolean;

  constructor(calls: CallLedger, channel: Channel, isExpected: boolean) {
    this.isExpected = isExpected;
    const { count } = calls.flow;
    this.calls = calls;
    this.channel = channel;
    this.startedAtMs = times(count);
    this.answeredAtMs = times(count);
    this.checksum = integers(count);
    this.answerGiven = integers(count);
    this.answerHeard = integers(count);
    this.arrived = flags(count);
  }

  /** Whether a newer call took its place here. */
  wasReplaced(n: number): boolean {
    const { outdatedAtMs, sentAtMs, flow } = this.calls;
    return this.startedAtMs.get(n) === NEVER && outdatedAtMs.get(n) < sentAtMs.get(n) + flow.leaseMs;
  }

  /** Whether a call that has not started here still could, had the run not been stopped. */
  isUnderWay(n: number, stoppedAtMs: number | undefined): boolean {
    const { sentAtMs, told, flow } = this.calls;
    if (stoppedAtMs === undefined || this.startedAtMs.get(n) !== NEVER || this.wasReplaced(n)) return false;
    return !(told.get(n) & Told.failure) && stoppedAtMs < sentAtMs.get(n) + flow.leaseMs;
  }

  /** Whether the call was sent, and was for this receiver. */
  concerns(n: number): boolean {
    return this.calls.sentAtMs.get(n) !== NEVER && (this.isExpected || this.startedAtMs.get(n) !== NEVER);
  }
}

/** When one member of a service could start a handler. */
export interface MemberTimes {
  readonly device: string;
  readonly openTimes: readonly Span[];
}

/** The flows among which order holds: those of one sender, under one address and priority, at one receiver. */
export class Channel {
  readonly sender: string;
  readonly receiver: string;
  /** True for group calls and events, which reach a receiver through a subscription. */
  readonly subscribed: boolean;
  /** When an app's receiver could start a handler. A workload's always can. */
  readonly openTimes: readonly Span[] | undefined;
  readonly ledgers: DeliveryLedger[] = [];
  /** If the receiver is a service, all that have been its members. It grows as the run goes on. */
  readonly members: ReadonlyMap<string, MemberTimes> | undefined;
  /** By the device at which they started. */
  readonly highestOrderStarted = new Map<string, number>();

  constructor(
    sender: string,
    receiver: string,
    subscribed: boolean,
    openTimes?: readonly Span[],
    members?: Channel['members'],
  ) {
    this.members = members;
    this.openTimes = openTimes;
    this.sender = sender;
    this.receiver = receiver;
    this.subscribed = subscribed;
  }

  /** Visits every call that was sent, in the order written. */
  forEachSent(visit: (ledger: DeliveryLedger, n: number) => void): void {
    const sent = this.ledgers.flatMap((ledger) =>
      Array.from({ length: ledger.calls.count }, (_, n) => ({ ledger, n })).filter(({ n }) => ledger.concerns(n)),
    );
    if (this.ledgers.length > 1) sent.sort((a, b) => a.ledger.calls.order.get(a.n) - b.ledger.calls.order.get(b.n));
    for (const { ledger, n } of sent) visit(ledger, n);
  }
}
