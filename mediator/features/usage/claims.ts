import { MalformedError } from '../../../shared/base/bytes.js';
import { Alarm } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import type { UsageClaim } from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import type { ControlHandler, ControlSink } from '../../contracts.js';
import type { Tally } from './meter.js';
import type { UsageAccounts } from './usage-accounts.js';
import type { UsageContext } from './usage-tables.js';

/** How long doubts gather before they are asked about. */
const GATHER_MS = 100;
const CLAIM_TUPLES = 4096;
const LONGEST_KEY = 64;
/** Past either of these, a doubt counts without the missing verdicts. */
export const VERDICT_WAIT_MS = 24 * 3_600_000;
const MOST_DOUBTS = 250_000;

/** The other mediators, as accounting knows them. */
export interface Peers {
  readonly reachable: readonly string[];
  readonly unreachable: readonly string[];
  hopTo(domain: string): ControlSink | undefined;
  hadTroubleSince(atMs: number): boolean;
}

interface Claim {
  readonly request: number;
  readonly madeAtMs: number;
  readonly streams: ReadonlyMap<string, { readonly tally: Tally; readonly seqs: RangeSet }>;
  readonly size: number;
  readonly unanswered: Set<string>;
}

/** With accounting off, nothing is counted here, and a claimant must still hear that. */
export const NOTHING_COUNTED: ControlHandler = {
  control: (pdu, _domain, neighbour) => {
    if (pdu.case === 'usageClaim') neighbour.control({ case: 'usageVerdict', value: { request: pdu.value.request } });
  },
};

/**
 * Settles who counts a tuple that may have come to several mediators. One that has counted it keeps it, and of those
 * that are in doubt, the one whose name sorts first. One that gives way remembers that, in case its own copy is late.
 */
export class Claims implements ControlHandler {
  readonly #context: UsageContext;
  readonly #accounts: UsageAccounts;
  readonly #peers: Peers;
  readonly #alarm: Alarm;
  /** Oldest first. */
  readonly #open = new Map<number, Claim>();
  #gathered = new Map<string, { tally: Tally; seqs: RangeSet }>();
  #gatheredSize = 0;
  #openSize = 0;
  #lastRequest = 0;

  constructor(context: UsageContext, accounts: UsageAccounts, peers: Peers) {
    this.#context = context;
    this.#accounts = accounts;
    this.#peers = peers;
    this.#alarm = new Alarm(context.clock, () => this.ask());
  }

  add(tally: Tally, seq: number): void {
    let stream = this.#gathered.get(tally.key);
    // A tally that was evicted has settled its own doubts.
    if (stream?.tally !== tally) this.#gathered.set(tally.key, (stream = { tally, seqs: new RangeSet() }));
    stream.seqs.add(seq);
    if (this.#gatheredSize++ === 0) this.#alarm.ringBy(this.#context.clock.now() + GATHER_MS);
    else if (this.#gatheredSize >= CLAIM_TUPLES) this.ask();
  }

  /** Claims what has been gathered. */
  ask(): void {
    this.#alarm.cancel();
    if (this.#gatheredSize === 0) return;
    const claim = {
      request: ++this.#lastRequest,
      madeAtMs: this.#context.clock.now(),
      streams: this.#gathered,
      size: this.#gatheredSize,
      unanswered: new Set([...this.#peers.reachable, ...this.#peers.unreachable]),
    };
    this.#gathered = new Map();
    this.#gatheredSize = 0;
    this.#open.set(claim.request, claim);
    this.#openSize += claim.size;
    for (const domain of claim.unanswered) this.#send(claim, domain);
    if (claim.unanswered.size === 0) this.#settle(claim);
    this.giveUpWaiting();
  }

  /** A claim or its verdict may have been lost with the pipe before. */
  linked(domain: string): void {
    for (const claim of this.#open.values()) if (claim.unanswered.has(domain)) this.#send(claim, domain);
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    if (pdu.case === 'usageVerdict') this.#heard(domain, pdu.value);
    if (pdu.case !== 'usageClaim') return;
    neighbour.control({
      case: 'usageVerdict',
      value: { request: pdu.value.request, streams: this.#judge(domain, pdu.value) },
    });
  }

  /** Returns the streams of the verdict. */
  #judge(claimant: string, { streams }: UsageClaim): { key: string; runs: number[] }[] {
    const { clock, domain } = this.#context;
    const kept = new Map<string, RangeSet>();
    for (const [key, seq] of tuplesOf(streams)) {
      const tally = this.#accounts.tally(key);
      tally.expiresAtMs = Math.max(tally.expiresAtMs, clock.now());
      if (tally.isCounted(seq) || (tally.doubts?.has(seq) === true && domain < claimant)) {
        const seqs = kept.get(key) ?? new RangeSet();
        seqs.add(seq);
        kept.set(key, seqs);
      } else this.#cede(tally, seq);
    }
    return [...kept].map(([key, seqs]) => ({ key, runs: [...seqs.bounds] }));
  }

  #heard(domain: string, { request, streams }: UsageClaim): void {
    const claim = this.#open.get(request);
    if (claim?.unanswered.has(domain) !== true) return;
    for (const [key, seq] of tuplesOf(streams)) {
      const stream = claim.streams.get(key);
      if (stream?.seqs.has(seq) === true) this.#cede(stream.tally, seq);
    }
    claim.unanswered.delete(domain);
    if (claim.unanswered.size === 0) this.#settle(claim);
  }

  giveUpWaiting(): void {
    const { clock, log } = this.#context;
    for (const claim of this.#open.values()) {
      if (this.#openSize <= MOST_DOUBTS && clock.now() - claim.madeAtMs < VERDICT_WAIT_MS) return;
      log.warn({ domains: [...claim.unanswered] }, 'Tuples are counted that these domains may have counted too.');
      this.#settle(claim);
    }
  }

  /** A retired domain gives no verdict. */
  forgetRetired(): void {
    const members = new Set([...this.#peers.reachable, ...this.#peers.unreachable]);
    for (const claim of this.#open.values()) {
      for (const domain of claim.unanswered) if (!members.has(domain)) claim.unanswered.delete(domain);
      if (claim.unanswered.size === 0) this.#settle(claim);
    }
  }

  close(): void {
    this.#alarm.cancel();
  }

  #send({ request, streams }: Claim, domain: string): void {
    this.#peers.hopTo(domain)?.control({
      case: 'usageClaim',
      value: { request, streams: [...streams].map(([key, { seqs }]) => ({ key, runs: [...seqs.bounds] })) },
    });
  }

  #cede(tally: Tally, seq: number): void {
    tally.cede(seq);
    if (tally.resolve(seq) !== undefined) this.#accounts.changed(tally);
  }

  #settle(claim: Claim): void {
    this.#open.delete(claim.request);
    this.#openSize -= claim.size;
    for (const { tally, seqs } of claim.streams.values()) {
      for (const seq of numbersOf(seqs)) {
        const doubt = tally.resolve(seq);
        if (doubt === undefined) continue;
        tally.count(seq, doubt.bytes, doubt.matches);
        this.#accounts.changed(tally);
      }
    }
  }
}

function* numbersOf(set: RangeSet): Generator<number> {
  for (const [first, last] of set) for (let seq = first; seq <= last; seq++) yield seq;
}

function* tuplesOf(streams: UsageClaim['streams']): Generator<[key: string, seq: number]> {
  let count = 0;
  for (const { key, runs } of streams) {
    if (key.length > LONGEST_KEY || runs.length > 2 * CLAIM_TUPLES) throw new MalformedError('a claim is too long');
    for (const seq of numbersOf(new RangeSet(runs))) {
      if (++count > CLAIM_TUPLES) throw new MalformedError('a claim is too long');
      yield [key, seq];
    }
  }
}
