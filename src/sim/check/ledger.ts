import type { Flow } from '../plan.js';
import type { CallId } from './trace.js';

/** One number for each call of a flow. Columns keep a million calls in tens of megabytes. */
export class Column {
  readonly #values: Float64Array | Int32Array | Uint8Array;

  constructor(values: Float64Array | Int32Array | Uint8Array) {
    this.#values = values;
  }

  get(n: number): number {
    return this.#values[n] ?? NEVER;
  }

  set(n: number, value: number): void {
    this.#values[n] = value;
  }
}

/** The time of what did not happen. */
export const NEVER = Infinity;

const times = (count: number): Column => new Column(new Float64Array(count).fill(NEVER));
const integers = (count: number): Column => new Column(new Int32Array(count));
const flags = (count: number): Column => new Column(new Uint8Array(count));

/** Flags for what the caller was told. */
export const Told = { success: 1, complete: 2, neverRan: 4, refused: 8 } as const;
/** Flags for how a call arrived. */
export const Arrived = { overtaken: 1, markedLate: 2 } as const;

/** What a flow's sender saw. */
export class CallLedger {
  readonly flow: Flow;
  readonly sentAtMs: Column;
  readonly endedAtMs: Column;
  readonly order: Column;
  readonly checksum: Column;
  readonly told: Column;
  readonly deliveries = new Map<string, DeliveryLedger>();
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
  readonly answeredAtMs: Column;
  readonly checksum: Column;
  readonly answerGiven: Column;
  readonly answerHeard: Column;
  readonly arrived: Column;

  constructor(calls: CallLedger, channel: Channel) {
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
}

/** The flows among which order holds: those of one sender, under one address, at one receiver. */
export class Channel {
  readonly sender: string;
  readonly receiver: string;
  /** True for group calls and events, which reach a receiver through a subscription. */
  readonly subscribed: boolean;
  readonly ledgers: DeliveryLedger[] = [];
  highestOrderStarted = -1;

  constructor(sender: string, receiver: string, subscribed: boolean) {
    this.sender = sender;
    this.receiver = receiver;
    this.subscribed = subscribed;
  }

  /** Visits every call that was sent, in the order written. */
  forEachSent(visit: (ledger: DeliveryLedger, n: number) => void): void {
    const cursors = this.ledgers.map((ledger) => ({ ledger, n: 0 }));
    for (;;) {
      let next: (typeof cursors)[number] | undefined;
      for (const cursor of cursors) {
        const { sentAtMs, order } = cursor.ledger.calls;
        if (sentAtMs.get(cursor.n) === NEVER) continue;
        if (next === undefined || order.get(cursor.n) < next.ledger.calls.order.get(next.n)) next = cursor;
      }
      if (next === undefined) return;
      visit(next.ledger, next.n++);
    }
  }
}
