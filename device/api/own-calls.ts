import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { Kind, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { publicId, Tuple } from '../../shared/protocol/tuple.js';
import type { OutboxEntry } from '../core/events.js';
import type { KeptCall } from '../core/kept-calls.js';
import { asCallError, cancelled, describe, Operation } from '../core/operations.js';
import type { OutboxQueue, Outgoing } from '../core/outbox-queue.js';
import { checkListener, checkSignal, checkTime } from './call-options.js';
import { replyReader } from './calls.js';
import type { FleetOptions } from './fleet.js';
import type { DeviceParts } from './parts.js';

export interface OutboxOptions {
  /** How many to list. All of them, unless given. */
  limit?: number;
  /** The `id` of the last on the page before. */
  after?: string;
}

export type ResultOptions = Pick<FleetOptions, 'timeout' | 'signal' | 'onProgress'>;

export interface Cancellation {
  /** False only if it is certain that no handler has started on the call, or ever will. */
  readonly mayHaveRun: boolean;
}

const REMEMBERED_PAGE_ENDS = 1_000;
const ID = /^[\w-]{13,32}\.\d+$/;

type Parts = Pick<DeviceParts, 'context' | 'outbox' | 'operations' | 'calls'>;

/** The application's view of the calls that it has made, also in earlier processes. */
export class OwnCalls {
  readonly #parts: Parts;
  /** The last of a page may have left by the time that the next is asked for. */
  readonly #pageEnds = new Map<string, number>();
  /** The last of each queue that a page has shown. The next page looks on from there. */
  readonly #shown = new WeakMap<OutboxQueue, Outgoing>();
  readonly #cancelling = new Map<string, Promise<Cancellation>>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  list(options: OutboxOptions): OutboxEntry[] {
    const { outbox } = this.#parts;
    checkOptionNames(options, ['limit', 'after'], 'outbox');
    const { limit = Infinity, after } = options;
    if (limit !== Infinity && !(Number.isInteger(limit) && limit >= 1))
      throw invalid(`limit is ${quote(limit)}. Give a whole number, 1 or more.`);
    const from = after === undefined ? 0 : (this.#pageEnds.get(after) ?? outbox.find(after)?.serial);
    if (from === undefined) throw invalid(`after is ${quote(after)}. Give the id of the last call on the page before.`);
    const page = this.#unfinishedAfter(from, limit);
    const last = page.at(-1);
    if (this.#pageEnds.size >= REMEMBERED_PAGE_ENDS) this.#pageEnds.clear();
    if (last !== undefined) this.#pageEnds.set(publicId(last), last.serial);
    return page.map((tuple) => outbox.entryOf(tuple));
  }

  keyed(): KeptCall[] {
    const unsent = this.#unfinishedAfter(0, Infinity).filter(({ key, stage }) => key !== '' && stage === 'queued');
    return this.#parts.calls.kept.list(new Set(unsent.map(publicId)));
  }

  async cancel(idOrKey: string): Promise<Cancellation> {
    const { calls, operations, outbox } = this.#parts;
    operations.checkOpen();
    const id = calls.kept.idOf(idOrKey) ?? idOrKey;
    if (typeof id !== 'string' || !ID.test(id)) throw unknown(idOrKey, 'key or id', 'device.outbox()');
    const sent = calls.kept.broadcasts.get(id);
    const tuple = outbox.find(id) ?? operations.find(id)?.tuple ?? (sent && outbox.recollect(sent));
    const isUnfinished = tuple?.withdrawal === Withdrawal.UNSPECIFIED && !tuple.isEvicted;
    const known = this.#cancelling.get(id);
    if (known !== undefined || !isUnfinished) return known ?? { mayHaveRun: calls.kept.mayHaveRun(id) };
    const cancelling = this.#takeBack(tuple).finally(() => this.#cancelling.delete(id));
    this.#cancelling.set(id, cancelling);
    return cancelling;
  }

  async result(key: string, options: ResultOptions): Promise<unknown> {
    const { calls, context, operations } = this.#parts;
    operations.checkOpen();
    checkOptionNames(options, ['timeout', 'signal', 'onProgress'], 'result');
    const record = calls.kept.recordOf(key);
    if (record === undefined) throw unknown(key, 'key', 'device.calls()');
    const method = context.methods.find(record);
    const isRequest = record.until === '';
    if (isRequest && method === undefined)
      throw invalid(
        `The result of ${describe(record)} cannot be read without its interface. Import ${record.interface}.`,
      );
    const timeoutMs = options.timeout === undefined ? undefined : checkTime(options.timeout, 'timeout', Infinity);
    const terms = { timeoutMs, signal: checkSignal(options.signal) };
    const onProgress = checkListener(options.onProgress, 'onProgress');
    if (onProgress !== undefined && record.rollout === undefined)
      throw invalid(`${describe(record)} is no roll-out, so result has no progress to tell. Leave out onProgress.`);
    try {
      if (method === undefined || !isRequest) {
        return await new Promise((resolve, reject) =>
          calls.following(key, { onProgress }, { resolve, reject }, (waiter) => calls.kept.await(key, terms, waiter)),
        );
      }
      const reply = await new Promise<Uint8Array>((resolve, reject) =>
        calls.kept.await(key, terms, { resolve, reject }),
      );
      return replyReader(method, { ...record, kind: Kind.REQUEST })(new Tuple(reply));
    } catch (error) {
      throw asCallError(error);
    }
  }

  /** Oldest first. */
  #unfinishedAfter(serial: number, limit: number): Outgoing[] {
    const found: Outgoing[] = [];
    for (const queue of this.#parts.outbox.queues()) {
      const shown = this.#shown.get(queue);
      const first = shown?.hasLeft === false && shown.serial <= serial ? shown : queue.head;
      for (let [tuple, left] = [first, limit]; tuple !== undefined && left > 0; tuple = tuple.next)
        if (tuple.serial > serial && tuple.stage !== undefined && found.push(tuple)) left--;
    }
    const page = found.sort((a, b) => a.serial - b.serial).slice(0, limit);
    for (const tuple of page) this.#shown.set(tuple.queue, tuple);
    return page;
  }

  async #takeBack(tuple: Outgoing): Promise<Cancellation> {
    const { calls, context, operations, outbox } = this.#parts;
    const { route, listener, expiresAtMs } = tuple;
    const id = publicId(tuple);
    const hasLeftDevice = tuple.copies > 0 && !tuple.isUnsentOnRecord;
    const canAsk = hasLeftDevice && route.isOrdered && !tuple.hasLeft && outbox.connection !== undefined;
    const operation = listener instanceof Operation ? listener : operations.find(id);
    // Its key must not stand for a success for a moment, whatever is found out later.
    calls.kept.lost(id, cancelled(route, hasLeftDevice, undefined));
    if (operation?.isOver === false) operation.giveUp(cancelled(route, hasLeftDevice, undefined));
    else outbox.withdraw(tuple, expiresAtMs);
    calls.kept.broadcasts.delete(id);
    const finding = canAsk ? outbox.recalls.follow(tuple) : hasLeftDevice;
    // Until the state file knows, a restart would send it after all.
    const journal = context.state?.journal;
    await new Promise<void>((resolve) => (journal === undefined ? resolve() : journal.afterAttempt(resolve)));
    const mayHaveRun = journal?.failure !== undefined || (await finding);
    if (mayHaveRun !== hasLeftDevice) calls.kept.amend(id, cancelled(route, mayHaveRun, undefined));
    return { mayHaveRun };
  }
}

function unknown(given: unknown, what: string, list: string): EsperantoError {
  return new EsperantoError('not_found', `No call has the ${what} ${quote(given)}. Look for it in ${list}.`);
}
