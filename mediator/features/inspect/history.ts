import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { BoundedMap, RangeSet } from '../../../shared/base/collections.js';
import { MIB } from '../../../shared/base/limits.js';
import { HandoverRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { HandoverView } from '../../api-views.js';
import type { Departure, Fate, Loss, Move, Progress } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { Routes } from '../../routing/routes.js';
import { Bursts, LOSS_FORM, RUNS_PER_BURST } from './bursts.js';
import { KeptLog, type LogForm, type Logged } from './kept-log.js';
import { isServiceTalk } from './service-views.js';
import { operationOf } from './tuple-views.js';

type Context = Needs<'clock' | 'limits' | 'journal'>;
type Handover = Omit<HandoverView, 'at'> & Logged;

const MOST_BYTES = { losses: MIB, handovers: MIB / 8, departures: MIB } as const;
/** A store whose limit is lower than this keeps less, in proportion. */
const AMPLE_STORE_BYTES = 64 * MIB;
const BARE_HANDOVER_BYTES = 48;
/** Of the names and messages that others chose. */
const LONGEST_TEXT = 1_024;
const UNANSWERED_BYTES = { all: 8 * MIB, stream: 256 + 16 * RUNS_PER_BURST } as const;

const HANDOVER_FORM: LogForm<Handover> = {
  table: 'handovers',
  encode: (handover) => toBinary(HandoverRecordSchema, create(HandoverRecordSchema, handover)),
  decode: (value, number) => {
    const { device, from, to, backlog, wallMs } = fromBinary(HandoverRecordSchema, value);
    return { number, device, from, to, backlog, wallMs };
  },
};

/**
 * What has lately happened here that is out of the ordinary. A call that never has to wait leaves nothing in it. Losses and
 * handovers are kept in the store.
 */
export class History {
  readonly handovers: KeptLog<Handover>;
  readonly losses: Bursts<Loss>;
  /** Tuples that left after a wait, or that wait at another mediator. */
  readonly departures: Bursts<Fate>;
  readonly #context: Context;
  /** By progress, mailbox and stream: what was sent on, and then left to the store, whose rows do not say so. */
  readonly #unanswered = new BoundedMap<RangeSet>(UNANSWERED_BYTES.all);

  constructor(context: Context) {
    const share = Math.min(1, context.limits.storeBytes / AMPLE_STORE_BYTES);
    this.#context = context;
    this.handovers = new KeptLog(context, {
      mostBytes: share * MOST_BYTES.handovers,
      bytesOf: ({ device, from, to }) => BARE_HANDOVER_BYTES + Buffer.byteLength(device + from + to),
      form: HANDOVER_FORM,
    });
    this.losses = new Bursts(context, share * MOST_BYTES.losses, LOSS_FORM);
    this.departures = new Bursts(context, MOST_BYTES.departures);
  }

  async restore(): Promise<void> {
    await this.handovers.restore();
    await this.losses.restore();
  }

  noteHandover({ atMs, ...move }: Move): void {
    this.handovers.put({ number: this.handovers.nextNumber, ...move, wallMs: this.#wallAt(atMs) });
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

  note(departure: Departure, routes: Pick<Routes, 'hostOf' | 'causeOfWait'>): void {
    const { fate, mailbox, lane, streamKey, seq, route, remark, progress: known, expiresAtMs = Infinity } = departure;
    if (isServiceTalk(mailbox, lane)) return;
    const happening = {
      mailbox,
      lane,
      streamKey,
      operation: clip(operationOf(route)),
      remark: remark && { code: clip(remark.code), message: clip(remark.message) },
      host: routes.hostOf(mailbox),
      cause: routes.causeOfWait(mailbox, lane),
      // A receiver reports a start before it finds that it has to pass.
      progress: known === 'passed' ? 'sent' : this.progressOf(known, mailbox, streamKey, seq),
    };
    // A lease that ended while the mediator was stopped is noticed only now.
    const wallMs = this.#wallAt(fate === 'expired' ? expiresAtMs : Infinity);
    if (isLoss(fate)) this.losses.add({ ...happening, fate }, seq, wallMs, departure.tuple);
    else this.departures.add({ ...happening, fate }, seq, wallMs);
  }

  close(): void {
    this.handovers.close();
    this.losses.log.close();
  }

  /** Never in the future. */
  #wallAt(atMs: number): number {
    const { clock } = this.#context;
    return Math.max(0, Math.round(clock.wall() - Math.max(0, clock.now() - atMs)));
  }
}

/** A copy, since a part of a string keeps the whole of it in memory. */
function clip(text: string): string {
  return text.length > LONGEST_TEXT ? structuredClone(`${text.slice(0, LONGEST_TEXT).toWellFormed()}…`) : text;
}

function isLoss(fate: Fate): fate is Loss {
  return fate === 'expired' || fate === 'refused' || fate === 'dropped';
}
