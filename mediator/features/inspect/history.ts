import type { Clock } from '../../../shared/base/clock.js';
import { BoundedMap, RangeSet } from '../../../shared/base/collections.js';
import { MIB } from '../../../shared/base/limits.js';
import type { Departure, Fate, Loss, Progress, WaitCause } from '../../contracts.js';
import type { HandoverView } from '../../api-views.js';
import type { Routes } from '../../routing/routes.js';
import { operationOf } from './tuple-views.js';

const REMEMBERED = 1_000;
/** Tuples that share a fate within this time share a record, so one long backlog cannot push out all else. */
const BURST_MS = 10_000;
const RUNS_PER_BURST = 64;
/** Of the names and messages that others chose. */
const LONGEST_TEXT = 1_024;
const UNANSWERED_BYTES = { all: 8 * MIB, stream: 256 + 16 * RUNS_PER_BURST } as const;

/** What became of some tuples of one stream. */
export interface Happening extends Omit<Departure, 'seq' | 'progress'> {
  /** Where the receiver was, and what kept tuples from it. */
  readonly host: string;
  readonly cause: WaitCause;
  readonly progress: Progress;
}

export interface Burst<Of extends Fate = Fate> extends Omit<Happening, 'route'> {
  readonly fate: Of;
  readonly operation: string;
  readonly number: number;
  readonly key: string;
  readonly beganAtMs: number;
  readonly seqs: RangeSet;
  count: number;
  wallMs: number;
}

/** What has lately happened here that is out of the ordinary. A call that never has to wait leaves nothing in it. */
export class History {
  /** Each oldest first. */
  readonly handovers: (Omit<HandoverView, 'at'> & { readonly wallMs: number })[] = [];
  readonly losses: Burst<Loss>[] = [];
  /** Tuples that left after a wait, or that wait at another mediator. */
  readonly departures: Burst[] = [];
  readonly #clock: Clock;
  readonly #latest = new Map<string, Burst>();
  /** By progress, mailbox and stream: what was sent on, and then left to the store, whose rows do not say so. */
  readonly #unanswered = new BoundedMap<RangeSet>(UNANSWERED_BYTES.all);
  #burstCount = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  noteHandover(handover: Omit<HandoverView, 'number' | 'at'>): void {
    const number = (this.handovers.at(-1)?.number ?? 0) + 1;
    if (this.handovers.push({ number, ...handover, wallMs: this.#clock.wall() }) > REMEMBERED) this.handovers.shift();
  }

  noteUnanswered(progress: 'sent' | 'started', mailbox: string, streamKey: string, seq: number): void {
    const key = `${progress} ${mailbox} ${streamKey}`;
    const seqs = this.#unanswered.get(key) ?? new RangeSet();
    seqs.add(seq, seq);
    seqs.keepHighest(RUNS_PER_BURST);
    this.#unanswered.set(key, seqs, UNANSWERED_BYTES.stream);
  }

  /** Adds what is remembered here to what the mailbox knows. */
  progressOf(known: Progress, mailbox: string, streamKey: string, seq: number): Progress {
    const was = (progress: Progress): boolean =>
      known === progress || this.#unanswered.get(`${progress} ${mailbox} ${streamKey}`)?.has(seq) === true;
    if (known === 'finished') return known;
    return was('started') ? 'started' : was('sent') ? 'sent' : 'unknown';
  }

  note({ seq, progress: known, ...departure }: Departure, routes: Pick<Routes, 'hostOf' | 'causeOfWait'>): void {
    const { fate, mailbox, lane, streamKey, remark } = departure;
    const [host, cause] = [routes.hostOf(mailbox), routes.causeOfWait(mailbox, lane)];
    // A receiver reports a start before it finds that it has to pass.
    const progress = known === 'passed' ? 'sent' : this.progressOf(known, mailbox, streamKey, seq);
    const happening = { ...departure, host, cause, progress };
    const key = `${fate} ${progress} ${mailbox} ${streamKey} ${host} ${cause} ${clip(remark?.code ?? '')}`;
    const latest = this.#latest.get(key);
    const burst = latest && this.#clock.now() - latest.beganAtMs < BURST_MS ? latest : this.#begin(key, happening);
    if (!burst.seqs.has(seq)) burst.count++;
    burst.seqs.add(seq, seq);
    burst.seqs.keepHighest(RUNS_PER_BURST);
    burst.wallMs = this.#clock.wall();
  }

  #begin(key: string, { route, remark, ...rest }: Happening): Burst {
    const [number, beganAtMs] = [++this.#burstCount, this.#clock.now()];
    const texts = {
      operation: clip(operationOf(route)),
      remark: remark && { ...remark, code: clip(remark.code), message: clip(remark.message) },
    };
    const burst: Burst = { ...rest, ...texts, number, key, beganAtMs, seqs: new RangeSet(), count: 0, wallMs: 0 };
    const log: Burst[] = isLoss(burst.fate) ? this.losses : this.departures;
    const forgotten = log.push(burst) > REMEMBERED ? log.shift() : undefined;
    if (forgotten !== undefined && this.#latest.get(forgotten.key) === forgotten) this.#latest.delete(forgotten.key);
    this.#latest.set(key, burst);
    return burst;
  }
}

/** A copy, since a part of a string keeps the whole of it in memory. */
function clip(text: string): string {
  return text.length > LONGEST_TEXT ? structuredClone(`${text.slice(0, LONGEST_TEXT).toWellFormed()}…`) : text;
}

function isLoss(fate: Fate): boolean {
  return fate === 'expired' || fate === 'refused' || fate === 'dropped';
}
