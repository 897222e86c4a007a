import { Kind, Outcome, Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import { streamKeyOf, tupleId } from '../../../shared/protocol/tuple.js';
import type { HopTap, Tap, TupleName } from '../../../shared/protocol/hop.js';
import type { DiskWatcher } from '../virtual/disk.js';
import { REPORT_LIMITS } from './data.js';

/** Something that happened to a call's tuple, or to a reply, at one host. */
export interface HopEvent {
  readonly kind: 'sent' | 'receipt' | 'stored' | 'expired';
  readonly atMs: number;
  readonly host: string;
  readonly isReply: boolean;
  /** Of a transfer or its receipt: the other end, and the transfer's number. */
  peer: string | undefined;
  readonly number: number;
  readonly isWithdrawal: boolean;
  arrivedAtMs: number | undefined;
  readonly outcome: Outcome | undefined;
}

/** What all receivers of an event share is filed under this name, and so is all of a call to one. */
export const COMMON_LEG = '';

export interface Leg {
  readonly events: HopEvent[];
  /** How many were left out of the middle. */
  omitted: number;
}

/** The recorded hops of one call. */
export class CallHops {
  /** By receiver. */
  readonly legs = new Map<string, Leg>();
  readonly tupleIds: string[] = [];
  isForMany = false;
}

interface Followed {
  readonly journey: CallHops;
  /** Set if the tuple is a reply. */
  readonly repliedBy: string | undefined;
}

export interface HopLogOwner {
  now(): number;
  /** The journey of the call that a device is making at this instant, if it is to be recorded. */
  claim(device: string): CallHops | undefined;
  outbox(device: string, size: () => number): void;
}

/** Files what the taps of a fleet see under the calls that it belongs to. */
export class HopLog {
  readonly #owner: HopLogOwner;
  readonly #followed = new Map<string, Followed>();
  #held = 0;

  constructor(owner: HopLogOwner) {
    this.#owner = owner;
  }

  get hasRoom(): boolean {
    return this.#held < REPORT_LIMITS.hopsInMemory;
  }

  tapOn(host: string): Tap {
    return {
      hop: (peer) => this.#hopTap(host, peer),
      outbox: (size) => this.#owner.outbox(host, size),
      written: (tuple) => this.#written(host, tuple),
    };
  }

  diskOf(domain: string): DiskWatcher {
    const note = (kind: 'stored' | 'expired', id: string, mailbox: string): void => {
      const followed = this.#followed.get(id);
      if (followed !== undefined) this.#add(followed, mailbox, kind, domain);
    };
    return {
      stored: ({ id, mailbox }) => note('stored', id, mailbox),
      expired: ({ id, mailbox }) => note('expired', id, mailbox),
    };
  }

  forget(journey: CallHops): void {
    for (const id of journey.tupleIds) this.#followed.delete(id);
    for (const { events } of journey.legs.values()) this.#held -= events.length;
    journey.legs.clear();
  }

  #written(device: string, tuple: TupleName): void {
    const { route, seq } = tuple;
    const id = tupleId(tuple);
    if (this.#followed.has(id) || isWithdrawal(tuple) || route.isProgress) return;
    const isReply = route.answeredStream !== '';
    const journey = isReply
      ? this.#followed.get(`${streamKeyOf(route.to, route.answeredStream)}${seq}`)?.journey
      : this.#owner.claim(device);
    if (journey === undefined) return;
    journey.isForMany ||= route.isEvent;
    journey.tupleIds.push(id);
    this.#followed.set(id, { journey, repliedBy: isReply ? device : undefined });
  }

  #hopTap(host: string, peerOf: () => string | undefined): HopTap {
    /** The receiver of each copy of an event that awaits its receipt. */
    const receivers = new Map<number, string>();
    return {
      sent: (tuple, number, mailbox) => {
        const followed = this.#followed.get(tupleId(tuple));
        if (followed === undefined) return;
        const peer = peerOf();
        const receiver = mailbox || (isDevice(host) ? COMMON_LEG : (peer ?? COMMON_LEG));
        if (tuple.route.isEvent) receivers.set(number, receiver);
        this.#add(followed, receiver, 'sent', host, peer, number, isWithdrawal(tuple));
      },
      arrived: (tuple, number, mailbox) => {
        const followed = this.#followed.get(tupleId(tuple));
        if (followed === undefined) return;
        const peer = peerOf();
        const leg = followed.journey.legs.get(legOf(followed, isDevice(host) ? host : mailbox));
        const transfer = leg?.events.findLast(
          (sent) =>
            sent.kind === 'sent' &&
            sent.number === number &&
            sent.arrivedAtMs === undefined &&
            sent.isReply === (followed.repliedBy !== undefined) &&
            (sent.peer === undefined ? peer !== undefined : sent.peer === host) &&
            (peer === undefined || peer === sent.host),
        );
        if (transfer === undefined) return;
        transfer.peer = host;
        transfer.arrivedAtMs = this.#owner.now();
      },
      receipt: (tuple, number, outcome) => {
        const receiver = receivers.get(number) ?? COMMON_LEG;
        if (outcome !== Outcome.HELD && outcome !== Outcome.STARTED) receivers.delete(number);
        const followed = isNoteworthy(tuple, outcome) ? this.#followed.get(tupleId(tuple)) : undefined;
        if (followed !== undefined) this.#add(followed, receiver, 'receipt', host, peerOf(), number, false, outcome);
      },
    };
  }

  #add(
    followed: Followed,
    receiver: string,
    kind: HopEvent['kind'],
    host: string,
    peer?: string,
    number = 0,
    isWithdrawal = false,
    outcome?: Outcome,
  ): void {
    const { legs } = followed.journey;
    const name = legOf(followed, receiver);
    let leg = legs.get(name);
    if (leg === undefined) legs.set(name, (leg = { events: [], omitted: 0 }));
    const [atMs, isReply] = [this.#owner.now(), followed.repliedBy !== undefined];
    leg.events.push({ kind, atMs, host, isReply, peer, number, isWithdrawal, arrivedAtMs: undefined, outcome });
    if (leg.events.length <= REPORT_LIMITS.steps) return void this.#held++;
    // How it began and how it ended say more than the resends between.
    leg.events.splice(REPORT_LIMITS.steps / 2, 1);
    leg.omitted++;
  }
}

/** That a handler started, or that a request or a reply was consumed, shows in the diagram without its receipt. */
function isNoteworthy({ route: { kind } }: TupleName, outcome: Outcome): boolean {
  if (outcome === Outcome.STARTED) return false;
  return outcome !== Outcome.CONSUMED || kind === Kind.ONEWAY || kind === Kind.EVENT;
}

function isWithdrawal({ withdrawal }: TupleName): boolean {
  return withdrawal !== Withdrawal.UNSPECIFIED;
}

function legOf({ journey, repliedBy }: Followed, receiver: string): string {
  return journey.isForMany ? (repliedBy ?? receiver) : COMMON_LEG;
}

/** The other hosts are mediators, named by their domain. */
export function isDevice(host: string): boolean {
  return host.includes('@');
}
