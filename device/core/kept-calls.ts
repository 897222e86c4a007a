import { platform } from '#platform';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { compareText } from '../../shared/base/text.js';
import { FailureSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { type CallRecord, CallRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { publicId, Tuple } from '../../shared/protocol/tuple.js';
import { readParams } from '../../shared/protocol/values/params.js';
import { Broadcasts } from './broadcasts.js';
import type { Context } from './context.js';
import { describe, errorOf, type Operation, type Settlers } from './operations.js';
import type { Addressing } from './outbox.js';
import { RollingOut } from './rollout.js';

/** A call that was given a `key`. */
export interface KeptCall {
  readonly key: string;
  /** The `call.id` that its handler sees. */
  readonly id: string;
  /** Empty for a notification. */
  readonly to: string;
  readonly method: string;
  /** The set is open: a later release may add to it. */
  readonly state: 'pending' | 'succeeded' | 'failed' | (string & {});
}

/** Starts the call. It settles with the bytes of its reply, or with none if it is one-way. */
export type Start = (settlers: Settlers<Uint8Array>) => Operation;

export interface KeyTerms {
  readonly key: string;
  readonly body: Uint8Array;
  readonly timeoutMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly until?: string;
}

/** Its deadline is when its outcome is forgotten. */
interface Kept extends Scheduled {
  readonly key: string;
  readonly record: CallRecord;
  /** Undefined once the outcome is durable. */
  waiters: Set<Settlers<Uint8Array>> | undefined;
  operation: Operation | undefined;
}

/** Calls by their keys: using a key again attaches to the call that has it, and does not call again. */
export class KeptCalls {
  readonly broadcasts: Broadcasts;
  readonly #context: Context;
  readonly #calls = new Map<string, Kept>();
  readonly #byId = new Map<string, Kept>();
  readonly #forgetting: Deadlines<Kept>;
  #bytes = 0;
  #isClosed = false;

  constructor(context: Context) {
    this.#context = context;
    this.broadcasts = new Broadcasts(context);
    this.#forgetting = new Deadlines(context.clock, (kept) => {
      this.#calls.delete(kept.key);
      this.#byId.delete(kept.record.id);
      this.broadcasts.delete(kept.record.id);
      this.#bytes -= sizeOf(kept.record);
      context.state?.journal.record('calls', kept.key, () => undefined);
    });
  }

  /** `resume` gives a way to go on with a pending call, if its tuple is still in the outbox. */
  restore(resume: (record: CallRecord) => Start | undefined): void {
    const { state } = this.#context;
    if (state === undefined) return;
    for (const { key, value } of state.load('calls')) {
      const record = fromBinary(CallRecordSchema, value);
      const kept = this.#keep(key, record);
      this.#byId.set(record.id, kept);
      if (record.outcome.case !== undefined) {
        kept.waiters = undefined;
        this.#bytes += sizeOf(record);
        this.#forgetting.set(kept, state.journal.time.fromStoreTime(record.expiresAt));
        continue;
      }
      const settlers = this.#settlersFor(kept);
      kept.operation = resume(record)?.(settlers);
      this.#follow(kept);
      if (kept.operation !== undefined) continue;
      const message = `The outcome of the call with key ${quote(key)} did not arrive before this device restarted.`;
      settlers.reject(new EsperantoError('deadline_exceeded', message, { mayHaveRun: true }));
    }
  }

  /** `unsent` has the ids of those that are still only on this device, whatever their callers were told. */
  list(unsent: ReadonlySet<string>): KeptCall[] {
    return [...this.#calls.values()].map(({ key, record: { id, to, method, outcome } }) => {
      const hasSucceeded =
        outcome.case === 'reply' && (outcome.value.length === 0 || new Tuple(outcome.value).failure === undefined);
      return {
        key,
        id,
        to,
        method,
        state:
          outcome.case === undefined || (hasSucceeded && unsent.has(id))
            ? 'pending'
            : hasSucceeded
              ? 'succeeded'
              : 'failed',
      };
    });
  }

  idOf(key: string | undefined): string | undefined {
    return key === undefined ? undefined : this.#calls.get(key)?.record.id;
  }

  recordOf(key: string): CallRecord | undefined {
    return this.#calls.get(key)?.record;
  }

  /** Of a call that is over. */
  mayHaveRun(id: string): boolean {
    const outcome = this.#byId.get(id)?.record.outcome;
    return outcome?.case !== 'failure' || outcome.value.mayHaveRun;
  }

  await(key: string, terms: Pick<KeyTerms, 'timeoutMs' | 'signal'>, settlers: Settlers<Uint8Array>): void {
    const kept = this.#calls.get(key);
    if (kept !== undefined) this.#attach(kept, terms, settlers);
  }

  /** More is known now of how a call has failed. */
  amend(id: string, error: EsperantoError): void {
    const kept = this.#byId.get(id);
    if (kept?.record.outcome.case === 'failure') this.#settlersFor(kept).reject(error);
  }

  call(addressing: Addressing, terms: KeyTerms, settlers: Settlers<Uint8Array>, start: Start): void {
    const { keptCalls, keptBytes } = this.#context.limits;
    const { to, interface: name = '', method = '' } = addressing;
    const digest = digestOfArguments(terms.body);
    const known = this.#calls.get(terms.key);
    if (known !== undefined) {
      const { record } = known;
      const isSameTarget = record.to === to && record.interface === name && record.method === method;
      // A state file of format 1 has no digests.
      if (isSameTarget && (record.digest.length === 0 || platform.isEqual(record.digest, digest)))
        return this.#attach(known, terms, settlers);
      const other = `${describe(record)}${isSameTarget ? ', with other arguments' : ''}`;
      throw invalid(
        `The key ${quote(terms.key)} already names another call: ${other}. Give each call a key of its own.`,
      );
    }
    if (this.#calls.size >= keptCalls || this.#bytes >= keptBytes) {
      const remedy = 'Raise limits.keptCalls or limits.keptBytes, or shorten limits.keptMs.';
      throw new EsperantoError('resource_exhausted', `${this.#calls.size} calls with keys are kept already. ${remedy}`);
    }
    const kept = this.#keep(
      terms.key,
      create(CallRecordSchema, { to, interface: name, method, until: terms.until, digest }),
    );
    kept.waiters?.add(settlers);
    try {
      kept.operation = start(this.#settlersFor(kept));
    } catch (error) {
      this.#calls.delete(terms.key);
      throw error;
    }
    kept.record.id = publicId(kept.operation.tuple);
    this.#byId.set(kept.record.id, kept);
    this.broadcasts.add(kept.operation.tuple);
    this.#follow(kept);
    this.#save(kept);
  }

  /** A tuple died. If it was a write that had resolved, its key no longer stands for a success. Returns the key. */
  lost(id: string, error: EsperantoError): string | undefined {
    const kept = this.#byId.get(id);
    if (kept?.record.outcome.case === 'reply' && kept.record.until !== '') this.#settlersFor(kept).reject(error);
    return kept?.key;
  }

  /** From now on calls fail only for this process. In the state file they stay pending. */
  close(): void {
    this.#isClosed = true;
    this.#forgetting.clear();
  }

  /** An answer's receipt waits for the next commit, so a restart loses none. */
  #follow(kept: Kept): void {
    if (!(kept.operation instanceof RollingOut)) return;
    kept.record.rollout = kept.operation.record;
    kept.operation.onChange = () => this.#save(kept);
  }

  #keep(key: string, record: CallRecord): Kept {
    const kept: Kept = { key, record, waiters: new Set(), operation: undefined, dueAtMs: 0, heapIndex: -1 };
    this.#calls.set(key, kept);
    return kept;
  }

  #attach(
    kept: Kept,
    { timeoutMs, signal }: Pick<KeyTerms, 'timeoutMs' | 'signal'>,
    settlers: Settlers<Uint8Array>,
  ): void {
    const { waiters, operation } = kept;
    if (waiters === undefined) return tell(kept.record.outcome, settlers);
    const cancel = (): void => operation?.cancel(signal?.reason);
    const leave = (): Settlers<Uint8Array> => {
      timer?.cancel();
      signal?.removeEventListener('abort', cancel);
      waiters.delete(waiter);
      return settlers;
    };
    const waiter: Settlers<Uint8Array> = {
      resolve: (reply) => leave().resolve(reply),
      reject: (error) => leave().reject(error),
    };
    const giveUp = (): void => {
      const message = `${describe(kept.record)} is still pending after ${formatDuration(timeoutMs ?? 0)}. Use its key again to go on waiting.`;
      waiter.reject(new EsperantoError('deadline_exceeded', message, { mayHaveRun: true }));
    };
    const timer = timeoutMs === undefined ? undefined : this.#context.clock.after(timeoutMs, giveUp);
    waiters.add(waiter);
    if (signal?.aborted === true) cancel();
    else signal?.addEventListener('abort', cancel);
  }

  #settlersFor(kept: Kept): Settlers<Uint8Array> {
    return {
      resolve: (reply) => this.#settle(kept, { case: 'reply', value: new Uint8Array(reply) }),
      reject: (error) => {
        const { code, message, mayHaveRun } =
          error instanceof EsperantoError ? error : new EsperantoError('internal', String(error));
        this.#settle(kept, { case: 'failure', value: create(FailureSchema, { code, message, mayHaveRun }) });
      },
    };
  }

  #settle(kept: Kept, outcome: CallRecord['outcome']): void {
    const { clock, limits, state } = this.#context;
    const release = (): void => {
      const waiters = [...(kept.waiters ?? [])];
      kept.waiters = kept.operation = undefined;
      for (const waiter of waiters) tell(outcome, waiter);
    };
    if (this.#isClosed) return release();
    const { id, rollout } = kept.record;
    const isRetained = this.broadcasts.get(id)?.tuple.event.retain !== '';
    const hasNoCopies = outcome.case === 'failure' && (outcome.value.code === 'cancelled' || !outcome.value.mayHaveRun);
    if (hasNoCopies || (rollout !== undefined && !isRetained)) this.broadcasts.delete(id);
    kept.record.outcome = outcome;
    this.#bytes += sizeOf(kept.record);
    this.#forgetting.set(kept, clock.now() + limits.keptMs);
    this.#save(kept);
    // What the application has been told, it must be told again after a restart.
    if (state === undefined) release();
    else if (outcome.case === 'failure') state.afterCommitOrBy(-Infinity, release);
    else state.journal.afterAttempt(release);
  }

  #save(kept: Kept): void {
    const journal = this.#context.state?.journal;
    journal?.record('calls', kept.key, () =>
      toBinary(CallRecordSchema, { ...kept.record, expiresAt: journal.time.toStoreTime(kept.dueAtMs) }),
    );
  }
}

function sizeOf({ outcome }: CallRecord): number {
  return outcome.case === 'reply' ? outcome.value.length : 0;
}

function tell(outcome: CallRecord['outcome'], settlers: Settlers<Uint8Array>): void {
  if (outcome.case === 'reply') settlers.resolve(outcome.value);
  else if (outcome.case === 'failure') settlers.reject(errorOf(outcome.value));
}

/** Equal for equal arguments. Their bytes would not do: those follow the order in which an object or map was filled. */
function digestOfArguments(body: Uint8Array): Uint8Array {
  return digestOf(readParams(body));
}

function digestOf(value: unknown): Uint8Array {
  return platform.crypto.sha256(addParts([], value));
}

function addParts(parts: (string | Uint8Array)[], value: unknown): typeof parts {
  if (value instanceof Uint8Array) parts.push(`bytes ${value.length} `, value);
  else if (Array.isArray(value)) {
    parts.push(`list ${value.length} `);
    for (const item of value) addParts(parts, item);
  } else if (typeof value !== 'object' || value === null)
    parts.push(`${JSON.stringify(String(value))}${typeof value} `);
  else {
    const entries: unknown[] = value instanceof Map ? [...value] : Object.entries(value);
    const digests = entries.map((entry) => platform.toText(digestOf(entry), 'base64'));
    parts.push(`entries ${digests.sort(compareText).join()} `);
  }
  return parts;
}
