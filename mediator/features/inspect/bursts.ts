import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { RangeSet } from '../../../shared/base/collections.js';
import { LossRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { EVENT_LANE, type Tuple } from '../../../shared/protocol/tuple.js';
import { LOSSES, PROGRESSES, WAIT_CAUSES } from '../../api-views.js';
import type { Departure, Fate, Loss, Progress, WaitCause } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import { KeptLog, type LogForm, type Logged } from './kept-log.js';
import { previewOf } from './tuple-views.js';

/** Tuples that share a fate within this time share a record, so one long backlog cannot push out all else. */
const BURST_MS = 60_000;
export const RUNS_PER_BURST = 64;
const DETAILS_PER_BURST = 100;
/** Besides their texts. */
const BYTES = { burst: 80, run: 16, detail: 64 } as const;

/** What became of some tuples of one stream and method. */
export interface Happening<Of extends Fate = Fate> extends Pick<
  Departure,
  'mailbox' | 'lane' | 'streamKey' | 'remark'
> {
  readonly fate: Of;
  readonly operation: string;
  /** Where the receiver was, and what kept tuples from it. */
  readonly host: string;
  readonly cause: WaitCause;
  readonly progress: Progress;
}

/** What is kept of a single call. */
export interface Detail {
  readonly seq: number;
  readonly wallMs: number;
  readonly preview: string | null;
}

export interface Burst<Of extends Fate = Fate> extends Happening<Of>, Logged {
  readonly seqs: RangeSet;
  /** Of the first few. The rest, and events, are only counted. */
  readonly details: Detail[];
  count: number;
  /** Of the latest. */
  wallMs: number;
}

export const LOSS_FORM: LogForm<Burst<Loss>> = {
  table: 'losses',
  encode: ({ seqs, details, remark, ...rest }) => {
    const kept = details.map(({ preview, ...detail }) => ({ ...detail, preview: preview ?? undefined }));
    const fields = { ...rest, code: remark?.code, message: remark?.message, runs: [...seqs.bounds], details: kept };
    return toBinary(LossRecordSchema, create(LossRecordSchema, fields));
  },
  decode: (value, number) => {
    const record = fromBinary(LossRecordSchema, value);
    const { mailbox, lane, streamKey, operation, host, code, message, count, wallMs } = record;
    const fate = LOSSES.find((known) => known === record.fate);
    const cause = WAIT_CAUSES.find((known) => known === record.cause);
    const progress = PROGRESSES.find((known) => known === record.progress);
    if (fate === undefined || cause === undefined || progress === undefined) return undefined;
    return {
      ...{ number, fate, cause, progress, mailbox, lane, streamKey, operation, host, count, wallMs },
      remark: code === '' ? undefined : { code, message },
      seqs: new RangeSet(record.runs),
      details: record.details.map(({ seq, wallMs: at, preview = null }) => ({ seq, wallMs: at, preview })),
    };
  },
};

/**
 * Gathers tuples into bursts. Half of its room is for details, and when that is full the burst that has most gives up
 * half of them. So a flood is reduced to counts long before it costs a lone call its record.
 */
export class Bursts<Of extends Fate> {
  readonly log: KeptLog<Burst<Of>>;
  readonly #mostDetailBytes: number;
  /** The latest of each key. */
  readonly #open = new Map<string, { readonly burst: Burst<Of>; readonly beganWallMs: number }>();
  #detailBytes = 0;

  constructor(context: Needs<'clock' | 'journal'>, mostBytes: number, form?: LogForm<Burst<Of>>) {
    this.#mostDetailBytes = mostBytes / 2;
    this.log = new KeptLog<Burst<Of>>(context, {
      mostBytes: mostBytes / 2,
      bytesOf: bytesBesidesDetails,
      form,
      forgotten: (burst) => {
        this.#detailBytes -= bytesOfDetails(burst.details);
        if (this.#open.get(keyOf(burst))?.burst === burst) this.#open.delete(keyOf(burst));
      },
    });
  }

  async restore(): Promise<void> {
    await this.log.restore();
    this.#detailBytes = [...this.log].reduce((sum, { details }) => sum + bytesOfDetails(details), 0);
  }

  /** The start of `tuple`'s values is kept, if it is given. */
  add(happening: Happening<Of>, seq: number, wallMs: number, tuple?: Tuple): void {
    const burst = this.#burstFor(happening, wallMs);
    if (burst.seqs.has(seq)) return;
    const hasAllDetails = burst.count++ === burst.details.length;
    burst.seqs.add(seq, seq);
    burst.seqs.keepHighest(RUNS_PER_BURST);
    burst.wallMs = Math.max(burst.wallMs, wallMs);
    if (hasAllDetails && burst.count <= DETAILS_PER_BURST && burst.lane !== EVENT_LANE) {
      const detail = { seq, wallMs, preview: tuple === undefined ? null : previewOf(tuple) };
      burst.details.push(detail);
      this.#detailBytes += bytesOfDetails([detail]);
    }
    this.log.put(burst);
    while (this.#detailBytes > this.#mostDetailBytes) this.#thin();
  }

  #burstFor(happening: Happening<Of>, wallMs: number): Burst<Of> {
    const key = keyOf(happening);
    const open = this.#open.get(key);
    if (open !== undefined && Math.abs(wallMs - open.beganWallMs) < BURST_MS) return open.burst;
    const burst = { ...happening, number: this.log.nextNumber, seqs: new RangeSet(), details: [], count: 0, wallMs };
    this.#open.set(key, { burst, beganWallMs: wallMs });
    return burst;
  }

  #thin(): void {
    const fullest = [...this.log].reduce((most, burst) => (burst.details.length > most.details.length ? burst : most));
    this.#detailBytes -= bytesOfDetails(fullest.details.splice(fullest.details.length >> 1));
    this.log.put(fullest);
  }
}

/** The seqs of a burst that have no details. */
export function undetailed({ seqs, details }: Burst): RangeSet {
  return seqs.without(new RangeSet(details.flatMap(({ seq }) => [seq, seq])));
}

function keyOf({ fate, progress, mailbox, streamKey, operation, host, cause, remark }: Happening): string {
  return `${fate} ${progress} ${mailbox} ${streamKey} ${host} ${cause} ${operation} ${remark?.code ?? ''}`;
}

function bytesBesidesDetails({ mailbox, lane, streamKey, operation, host, remark, seqs }: Burst): number {
  const texts = [mailbox, lane, streamKey, operation, host, remark?.code ?? '', remark?.message ?? ''];
  return texts.reduce((sum, text) => sum + Buffer.byteLength(text), BYTES.burst + BYTES.run * seqs.runs);
}

function bytesOfDetails(details: readonly Detail[]): number {
  return details.reduce((sum, { preview }) => sum + BYTES.detail + Buffer.byteLength(preview ?? ''), 0);
}
