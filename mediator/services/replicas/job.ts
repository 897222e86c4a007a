import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type ServiceTerms, ServiceTermsSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { type JobRecord, JobRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { Arrival } from '../../../shared/protocol/hop.js';
import type { Delivery } from '../../../shared/protocol/intake.js';
import { LONGEST_AFFINITY } from '../../../shared/protocol/services.js';
import type { StoreClock } from '../../../shared/protocol/store-clock.js';
import {
  mergeNotes,
  NO_BYTES,
  RESTORED,
  splitTupleId,
  subscriptionNote,
  type Tuple,
} from '../../../shared/protocol/tuple.js';
import type { Assignment, Offer } from './engagement.js';
import type { Affinity, Line, Waiting } from './pool.js';
import type { Member } from './roster.js';

/** One member's death is usually no fault of its calls. After this many, each runs alone until it is cleared. */
const DEATHS_BEFORE_SUSPICION = 2;
const AFFINITIES: readonly Affinity[] = ['sender', 'key', 'none'];

export type JobState =
  /** In its line. */
  | 'waiting'
  /** A member has it, or is about to. */
  | 'assigned'
  /** Known only from its record, since a restart. Its mailbox has yet to send it again. */
  | 'absent'
  /** It has run. Its reply is not yet safe, or since a restart it has yet to come from its mailbox. */
  | 'answering'
  | 'gone';

/** Where a call waits among the others. */
export interface Place {
  readonly pool: string;
  readonly key: string;
  readonly level: number;
  readonly affinity: Affinity;
}

/** A call or event that a dispatcher has admitted, until a member has finished it. */
export class Job implements Waiting<Job> {
  state: JobState = 'absent';
  delivery: Delivery | undefined;
  assignment: Assignment<Job> | undefined;
  /** Its member's report, whose receipt waits until the call is settled. */
  report: Arrival | undefined;
  /** It may have started somewhere. */
  mayHaveRun = false;
  /** The members that were lost while they had it. */
  deaths = 0;
  /** As its last member had it. */
  maxAttempts = Infinity;
  /** How often it came back unstarted. */
  returns = 0;
  isRecorded = false;
  previous: Job | undefined;
  next: Job | undefined;
  readonly streamKey: string;
  readonly seq: number;
  /** That of its member, if it is an event. */
  #subscription = '';

  constructor(
    readonly id: string,
    readonly pool: string,
    readonly line: Line<Job>,
    readonly serial: number,
    readonly expiresAtMs: number,
  ) {
    ({ streamKey: this.streamKey, seq: this.seq } = splitTupleId(id));
  }

  get runsAlone(): boolean {
    return this.deaths > 0 && this.deaths >= Math.min(DEATHS_BEFORE_SUSPICION, this.maxAttempts - 1);
  }

  /** What its member is to be sent. */
  get offer(): Offer | undefined {
    if (this.delivery === undefined) return undefined;
    const { tuple, expiresAtMs, note, late } = this.delivery;
    const matched =
      this.#subscription === '' ? NO_BYTES : subscriptionNote(this.#subscription, note.degrees[0]?.degree);
    const isMarked = this.mayHaveRun || (tuple.route.isEvent && note.doubtful);
    return { tuple, expiresAtMs, late, note: mergeNotes(matched, isMarked ? RESTORED : NO_BYTES) };
  }

  assign(assignment: Assignment<Job>, { maxAttempts, subscription }: Member): void {
    [this.state, this.assignment, this.maxAttempts, this.#subscription] = [
      'assigned',
      assignment,
      maxAttempts,
      subscription,
    ];
  }

  /** Undefined if a restart would do right without it. */
  encode(time: StoreClock): Uint8Array | undefined {
    const { assignment, pool, line, mayHaveRun, deaths, maxAttempts } = this;
    if (this.state === 'gone' || (assignment === undefined && !mayHaveRun)) return undefined;
    const record = create(JobRecordSchema, {
      pool,
      line: line.key,
      level: line.level,
      affinity: AFFINITIES.indexOf(line.affinity),
      expiresAt: time.toStoreTime(this.expiresAtMs),
      mayHaveRun,
      deaths,
      maxAttempts,
      assignment: assignment && {
        device: assignment.engagement.member.device,
        process: assignment.engagement.member.process,
        member: assignment.engagement.member.id,
        stream: assignment.engagement.stream,
        seq: assignment.seq,
        startWithinMs: assignment.startWithinMs,
      },
    });
    return toBinary(JobRecordSchema, record);
  }
}

/** After a restart calls come back as they once arrived, which need not be as they were written. */
export function isBefore(a: Job, b: Job): boolean {
  return a.streamKey === b.streamKey ? a.seq < b.seq : a.serial < b.serial;
}

export function placeInRecord({ pool, line, level, affinity }: JobRecord): Place {
  return { pool, key: line, level, affinity: AFFINITIES[affinity] ?? 'sender' };
}

export function placeOf(tuple: Tuple, pool: string): Place {
  const { level, from } = tuple.route;
  const { spread, affinity } = termsOf(tuple);
  if (spread) return { pool, key: `${level}`, level, affinity: 'none' };
  return affinity === ''
    ? { pool, key: `${level} from ${from}`, level, affinity: 'sender' }
    : { pool, key: `${level} key ${affinity.slice(0, LONGEST_AFFINITY)}`, level, affinity: 'key' };
}

const NO_TERMS = create(ServiceTermsSchema);

/** Terms that do not parse are the default ones, which promise the most. */
export function termsOf({ serviceTerms }: Tuple): ServiceTerms {
  try {
    return serviceTerms.length === 0 ? NO_TERMS : fromBinary(ServiceTermsSchema, serviceTerms);
  } catch {
    return NO_TERMS;
  }
}
