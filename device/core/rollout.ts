import { create } from '@bufbuild/protobuf';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Audience } from '../../shared/protocol/gen/pdu_pb.js';
import {
  type RolloutRecord,
  type RolloutRecord_Receiver,
  RolloutRecord_ReceiverSchema,
  RolloutRecordSchema,
} from '../../shared/protocol/gen/records_pb.js';
import { KEPT_BACK, type Remark } from '../../shared/protocol/hop.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import { warn } from './events.js';
import { Gathering, MOST_UNVOUCHED_ANSWERS, type OperationHost, type Settlers, type WriteTerms } from './operations.js';
import type { Outgoing } from './outbox-queue.js';

/** What became of a notification or group call. Each list is in the order of the devices' ids. */
export interface Rollout {
  /** The devices whose handler has returned. */
  readonly done: readonly string[];
  /** Those whose handler threw, or that could not run the call. */
  readonly failed: readonly { readonly device: string; readonly code: string; readonly message: string }[];
}

export interface RolloutProgress extends Rollout {
  /** The devices that it was sent to, and that have not answered. */
  readonly missing: readonly string[];
  /** Those that were out of reach when it was sent, and so may have receivers that nobody knew of. */
  readonly unreachableDomains: readonly string[];
}

/** A roll-out ended, or the wait for it did, before every device had answered. */
export class RolloutError extends EsperantoError implements RolloutProgress {
  declare readonly done: Rollout['done'];
  declare readonly failed: Rollout['failed'];
  declare readonly missing: readonly string[];
  declare readonly unreachableDomains: readonly string[];

  constructor(error: EsperantoError, progress: RolloutProgress) {
    const { length } = progress.missing;
    const names = `${progress.missing.slice(0, MOST_NAMED).join(', ')}${length > MOST_NAMED ? ` and ${length - MOST_NAMED} more` : ''}`;
    super(error.code, length === 0 ? error.message : `${error.message} No answer has come from ${names}.`, error);
    Object.assign(this, progress);
  }
}

const MOST_NAMED = 5;
const REPORT_MS = 50;
const LONGEST_MESSAGE = 512;

function progressOf({ receivers, unreachableDomains }: RolloutRecord): RolloutProgress {
  const asked = receivers
    .filter(({ asked, code }) => asked && code !== KEPT_BACK)
    .sort((a, b) => (a.device < b.device ? -1 : 1));
  return {
    done: asked.filter(({ answered, code }) => answered && code === '').map(({ device }) => device),
    failed: asked.filter(({ code }) => code !== '').map(({ device, code, message }) => ({ device, code, message })),
    missing: asked.filter(({ answered }) => !answered).map(({ device }) => device),
    unreachableDomains: [...unreachableDomains],
  };
}

/** Adds the devices to the outcome of a write, if it turns out to be a roll-out. */
export function naming(
  caller: Settlers<Rollout | undefined>,
  find: () => RolloutRecord | undefined,
): Settlers<unknown> {
  return {
    resolve() {
      const record = find();
      const progress = record && progressOf(record);
      caller.resolve(progress && { done: progress.done, failed: progress.failed });
    },
    reject(error) {
      const record = find();
      caller.reject(record && error instanceof EsperantoError ? new RolloutError(error, progressOf(record)) : error);
    },
  };
}

/** A notification or group call whose caller waits until each receiver has finished with it. */
export class RollingOut extends Gathering {
  /** Hears that `record` has changed. */
  onChange: (() => void) | undefined;
  readonly #receivers = new Map<string, RolloutRecord_Receiver>();
  readonly #onProgress: WriteTerms['onProgress'];
  readonly #settlers: Settlers<void>;
  #missing = 0;
  #unvouched = 0;
  #reportTimer: Timer | undefined;

  constructor(
    host: OperationHost,
    tuple: Outgoing,
    terms: Pick<WriteTerms, 'signal' | 'onProgress'>,
    settlers: Settlers<void>,
    readonly record = create(RolloutRecordSchema),
  ) {
    super(host, tuple, tuple.timeoutMs, terms.signal);
    this.#onProgress = terms.onProgress;
    this.#settlers = settlers;
    for (const receiver of record.receivers) {
      this.#receivers.set(receiver.device, receiver);
      this.#missing += Number(!receiver.answered);
    }
    this.stored();
  }

  audience({ devices, unreachableDomains }: Audience): void {
    Object.assign(this.record, { hasAudience: true, unreachableDomains });
    for (const device of devices) this.#receiver(device).asked = true;
    this.#changed();
  }

  answered({ route: { from }, failure }: Tuple): void {
    if (!this.#receivers.has(from) && ++this.#unvouched > MOST_UNVOUCHED_ANSWERS) return;
    const receiver = this.#receiver(from);
    if (receiver.answered) return;
    this.#missing--;
    receiver.answered = true;
    receiver.code = failure === undefined ? '' : failure.code || 'unknown';
    receiver.message = failure?.message.slice(0, LONGEST_MESSAGE).toWellFormed() ?? '';
    this.#changed();
  }

  /** Tells `onProgress` soon how things stand. */
  report(): void {
    if (this.#onProgress === undefined || !this.record.hasAudience) return;
    this.#reportTimer ??= this.host.context.clock.after(REPORT_MS, () => {
      this.#reportTimer = undefined;
      new Promise((resolve) => resolve(this.#onProgress?.(progressOf(this.record)))).catch((error: unknown) =>
        warn('onProgress failed', error),
      );
    });
  }

  /** A retained call is over only once it is also safe for those to come. */
  override stored(): void {
    const [{ route, event, hasLeft }, { hasAudience, receivers }] = [this.tuple, this.record];
    if (!hasAudience || this.#missing > 0 || (event.retain !== '' && !hasLeft)) return;
    if (route.to === '' || event.retain !== '' || receivers.some(({ code }) => code !== KEPT_BACK))
      return this.replaced();
    const message = `No member of ${route.to} within reach serves ${route.interface}. Check the address.`;
    this.giveUp(new EsperantoError('not_found', message));
  }

  override replaced(): void {
    if (this.end()) this.#settlers.resolve();
  }

  /** If it was sent again, its first copies are still out, though their receivers may have left the group. */
  override refused(remark: Remark): void {
    if (!this.record.hasAudience || remark.code !== 'not_found') super.refused(remark);
  }

  expired(): void {
    if (this.mayHaveRun) this.stored();
    else this.abort(this.overdue('lease'));
  }

  /** Newcomers go on getting a retained call, so those who are only away must not be left without it. */
  timedOut(): void {
    const { event, hasLeft } = this.tuple;
    if (event.retain === '') this.giveUp();
    else this.abort(this.overdue('timeout', this.mayHaveRun || !hasLeft));
  }

  protected override end(): boolean {
    this.#reportTimer?.cancel();
    return super.end();
  }

  protected fail(error: EsperantoError): void {
    this.#settlers.reject(error);
  }

  #receiver(device: string): RolloutRecord_Receiver {
    let receiver = this.#receivers.get(device);
    if (receiver === undefined) {
      this.#receivers.set(device, (receiver = create(RolloutRecord_ReceiverSchema, { device })));
      this.record.receivers.push(receiver);
      this.#missing++;
    }
    return receiver;
  }

  #changed(): void {
    this.onChange?.();
    this.report();
    this.stored();
  }
}
