import { platform } from '#platform';
import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { closable } from '../../../shared/base/closable.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { Kind, type SpaceAnswer, SpaceAnswerSchema, SpaceRequestSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { decodeMetadata } from '../../../shared/protocol/metadata.js';
import { encodePattern, type Pattern, type SpaceOperation } from '../../../shared/protocol/templates/template.js';
import { type Failure, publicId, type Tuple, rolesOf } from '../../../shared/protocol/tuple.js';
import { cannotRetry, DEFAULT_CONCURRENCY, DIED, UNFINISHED } from '../../core/handlers.js';
import type { Company, Suspect } from '../../core/isolation.js';
import { asCallError, cancelled, errorOf, type Request } from '../../core/operations.js';
import { checkTime, DEFAULT_TIMEOUT_MS } from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import {
  type Claim,
  invokeTupleHandler,
  type SearchTerms,
  type SpaceTuple,
  type TupleHandler,
  type TupleSubscription,
} from './tuple-types.js';

type Parts = Omit<DeviceParts, 'calls' | 'registrations'>;

/** How long each of a subscription's claims waits for a match before it asks again. */
const STANDING_WAIT_MS = 600_000;
const LEAST_PATIENCE_MS = 2_000;
const RETRY_MS = 1_000;
/** A claim with this hold lasts as long as the process. */
const FOR_THE_PROCESS = 0;
/** How long a space keeps a tuple for a taker that may have gone meanwhile. */
const RESERVATION_MS = 10_000;

const IGNORE = (): void => {};

type RequestFields = Exclude<MessageInitShape<typeof SpaceRequestSchema>, { $typeName: string }>;

export interface ScannedTuple extends SpaceTuple {
  /** What is left of its lease. */
  readonly leaseMs: number;
}

interface Asked {
  readonly answer: SpaceAnswer;
  /** Names the claim, if the request made one. */
  readonly ticket: string;
  readonly answeredAtMs: number;
}

interface AskOptions {
  readonly signal?: AbortSignal | undefined;
  /** 30 s longer than the request waits for a match, unless given. 'default lease' is for as long as any write. */
  readonly timeoutMs?: number | 'default lease';
  written?(request: Request<Asked>): void;
}

/** Operations on domains' shared spaces. Each is a call to the space, and so runs once and in order like any other. */
export class SharedTuples {
  readonly #parts: Parts;
  readonly #closing = new AbortController();
  /** For each take that has not ended, what puts back the tuple that it may have got. */
  readonly #takes = new Set<() => void>();

  constructor(parts: Parts) {
    this.#parts = parts;
    platform.allowManyListeners(this.#closing.signal);
  }

  async search(pattern: Pattern, terms: SearchTerms, consumes: boolean): Promise<SpaceTuple | undefined> {
    if (consumes) return this.#take(pattern, terms);
    const { answer } = await this.#seek('$read', pattern, terms, {});
    return tupleOf(answer, pattern.to, this.#parts);
  }

  async claim(pattern: Pattern, terms: SearchTerms, holdMs: number, maxAttempts: number): Promise<Claim | undefined> {
    const [{ context, handlers }, { to }] = [this.#parts, pattern];
    const fields = { holdMs: Math.max(1, holdMs), maxAttempts };
    const asked = await this.#seek('$claim', pattern, terms, fields);
    const { answer, ticket } = asked;
    const tuple = tupleOf(answer, to, this.#parts);
    if (tuple === undefined) return undefined;
    const suspect = this.#suspectOf(asked, to, maxAttempts, fields.holdMs);
    await this.#inTurn(suspect, () => handlers.isolation.hold(ticket, holdMs));
    const settle = async (operation: SpaceOperation, forMs = 0): Promise<void> => {
      const settled = this.#ask(to, operation, { ticket, holdMs: forMs, alone: suspect?.company === 'alone' });
      handlers.isolation.hold(ticket, forMs);
      await settled;
    };
    return {
      tuple,
      attempt: answer.attempt,
      done: () => settle('$done'),
      release: () => settle('$release'),
      extend: async (hold = holdMs) => settle('$extend', Math.max(1, checkTime(hold, 'hold', context.limits.leaseMs))),
    };
  }

  /** Pages of the matches that are in the space from the scan's start until their turn, claimed or not. Consumes none. */
  async *scan(pattern: Pattern, signal: AbortSignal): AsyncGenerator<ScannedTuple[]> {
    let cursor = '';
    do {
      const { answer } = await this.#seek('$scan', pattern, { waitMs: 0, signal }, { cursor });
      yield answer.page.flatMap((found) => {
        const tuple = tupleOf(found, pattern.to, this.#parts);
        return tuple === undefined ? [] : [{ ...tuple, leaseMs: found.leaseMs }];
      });
      cursor = answer.cursor;
    } while (cursor !== '');
  }

  /** Claims and finishes one tuple after another, so a tuple is offered again if the process dies in its handler. */
  async subscribe(
    pattern: Pattern,
    handler: TupleHandler,
    maxAttempts: number,
    concurrency = DEFAULT_CONCURRENCY,
  ): Promise<TupleSubscription> {
    const { context, operations, handlers } = this.#parts;
    // The loop below has nobody to tell that it may not use the space, so a connected device finds out first.
    if (operations.offlineReason() === undefined) await this.#checkAccess(pattern.to);
    operations.checkOpen();
    const stopping = new AbortController();
    const running = new Set<Promise<void>>();
    const isStopped = (): boolean => stopping.signal.aborted || handlers.isStopped;
    const work = async (): Promise<void> => {
      while (!isStopped()) {
        try {
          const terms = { waitMs: STANDING_WAIT_MS, signal: stopping.signal };
          const fields = { holdMs: FOR_THE_PROCESS, maxAttempts };
          const asked = await this.#seek('$claim', pattern, terms, fields);
          await this.#inTurn(this.#suspectOf(asked, pattern.to, maxAttempts, FOR_THE_PROCESS), () => {
            const job = handlers
              .track((signal) => this.#handle(asked, pattern.to, isStopped() ? undefined : handler, signal))
              .then(() => void running.delete(job));
            running.add(job);
          });
          if (running.size >= concurrency) await Promise.race(running);
        } catch (error) {
          if (isStopped()) return;
          if (error instanceof EsperantoError && error.code === 'deadline_exceeded') continue;
          context.emit('handlerError', { id: '', from: pattern.to, method: '', error });
          await this.#pause(stopping.signal);
        }
      }
    };
    void work();
    return closable(async () => stopping.abort());
  }

  /** Ends every search that is waiting. */
  close(): void {
    this.#closing.abort();
  }

  /** The device is about to lose its connection for good, so no take that is under way may hand a tuple over. */
  abandonTakes(): void {
    for (const putBack of this.#takes) putBack();
  }

  /**
   * The space hides the tuple, and hears afterwards whether it was handed over. For a take that has had to wait, it
   * first only reserves it: this device may have lost the network long before, and could then not put it back.
   */
  async #take(pattern: Pattern, { waitMs, signal }: SearchTerms): Promise<SpaceTuple | undefined> {
    const [{ context }, { to }] = [this.#parts, pattern];
    const untilMs = context.clock.now() + waitMs;
    let search: Request<Asked> | undefined;
    const written = (request: Request<Asked>): void => void (search = request);
    const putBack = (): void => {
      if (search?.mayHaveRun === true) this.#tell(to, '$release', publicId(search.tuple));
      search = undefined;
    };
    this.#takes.add(putBack);
    try {
      for (let leftMs = waitMs; ; leftMs = Math.ceil(untilMs - context.clock.now())) {
        if (leftMs < 0) return undefined;
        const terms = { waitMs: leftMs, signal };
        const { answer, ticket } = await this.#seek('$take', pattern, terms, { holdMs: RESERVATION_MS }, written);
        const tuple = tupleOf(answer, to, this.#parts);
        if (tuple === undefined) return undefined;
        const isOurs = !answer.reserved || (await this.#takeReserved(to, ticket, untilMs, signal));
        if (search === undefined) throw cancelled({ kind: Kind.REQUEST, to, method: '$take' }, true, undefined);
        if (!isOurs) continue;
        this.#tell(to, '$done', ticket);
        return tuple;
      }
    } catch (error) {
      putBack();
      throw asCallError(error);
    } finally {
      this.#takes.delete(putBack);
    }
  }

  /** Resolves to false if the reservation has lapsed, and the tuple has gone to another. */
  async #takeReserved(to: string, ticket: string, untilMs: number, signal: AbortSignal | undefined): Promise<boolean> {
    const timeoutMs = Math.max(0, Math.floor(untilMs + DEFAULT_TIMEOUT_MS - this.#parts.context.clock.now()));
    const { answer } = await this.#ask(to, '$take', { ticket }, { signal, timeoutMs });
    return answer.id !== '';
  }

  async #handle(
    { answer, ticket, answeredAtMs }: Asked,
    to: string,
    handler: TupleHandler | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const { context } = this.#parts;
    const tuple = tupleOf(answer, to, this.#parts);
    if (tuple === undefined) return;
    if (handler === undefined || context.clock.now() >= answeredAtMs + answer.leaseMs)
      return this.#tell(to, '$release', ticket);
    const { id, from, metadata } = tuple;
    const [key, age] = [answer.key || undefined, answer.ageMs + context.clock.now() - answeredAtMs];
    const priority = PRIORITIES[answer.level] ?? 'normal';
    const call = {
      id,
      from,
      key,
      roles: rolesOf(answer),
      retryOf: answer.retryOf || undefined,
      priority,
      age,
      metadata,
      signal,
      redelivered: answer.attempt > 1,
      late: false,
      retained: false,
      degree: 1,
      progress: () => {},
      retryAfter() {
        throw cannotRetry('is not for a shared space. Use claim, and release the tuple.');
      },
    };
    let result: unknown;
    let failure: Failure | undefined;
    await invokeTupleHandler(this.#parts, async (...given) => (result = await handler(...given)), tuple, call, {
      failed: (error) => void (failure = this.#parts.inbox.failureOf(id, error)),
    });
    const isOpen = result === UNFINISHED || result === DIED;
    this.#tell(to, isOpen ? '$release' : '$done', ticket, { failure, died: result === DIED });
  }

  /** Resolves once the work has started, which it does not beside a suspect that runs alone. */
  #inTurn(suspect: Suspect | undefined, start: () => void): Promise<void> {
    return new Promise((resolve) => this.#parts.handlers.isolation.enter(suspect, () => resolve(start())));
  }

  /** The space counts the deaths of a tuple's holders, and need only be told whether this one runs anything else. */
  #suspectOf(
    { answer: { deaths }, ticket }: Asked,
    to: string,
    maxAttempts: number,
    holdMs: number,
  ): (Suspect & { company: Company }) | undefined {
    if (deaths === 0) return undefined;
    const suspect: Suspect & { company: Company } = {
      deaths,
      maxAttempts,
      company: 'together',
      record: (company) => {
        if (company === suspect.company) return undefined;
        suspect.company = company;
        // Releasing no claim does nothing, but is answered only once the end of this one has been heard.
        const fields = company === 'over' ? {} : { ticket, holdMs, alone: company === 'alone' };
        // The device's other work waits too, so a space that is out of reach is not waited for long.
        return this.#ask(to, company === 'over' ? '$release' : '$extend', fields, {
          timeoutMs: LEAST_PATIENCE_MS,
        }).then(IGNORE, IGNORE);
      },
    };
    return suspect;
  }

  /** Closing the device ends the wait, but only a search that may wait is worth withdrawing for that. */
  async #seek(
    operation: SpaceOperation,
    pattern: Pattern,
    { waitMs, signal }: SearchTerms,
    fields: RequestFields,
    written?: AskOptions['written'],
  ): Promise<Asked> {
    const either = new AbortController();
    const abort = (): void => either.abort(signal?.reason);
    const signals = [signal, waitMs > 0 ? this.#closing.signal : undefined];
    for (const source of signals) {
      if (source?.aborted === true) abort();
      source?.addEventListener('abort', abort);
    }
    try {
      return await this.#ask(
        pattern.to,
        operation,
        { pattern: encodePattern(pattern), waitMs, ...fields },
        { signal: either.signal, written },
      );
    } finally {
      for (const source of signals) source?.removeEventListener('abort', abort);
    }
  }

  #ask(to: string, method: SpaceOperation, fields: RequestFields, options: AskOptions = {}): Promise<Asked> {
    const { context, operations, outbox } = this.#parts;
    const { signal, timeoutMs: given = (fields.waitMs ?? 0) + DEFAULT_TIMEOUT_MS } = options;
    const leaseMs = given === 'default lease' ? undefined : Math.min(given, context.limits.leaseMs);
    const body = toBinary(SpaceRequestSchema, create(SpaceRequestSchema, { process: context.process, ...fields }));
    return new Promise((resolve, reject) => {
      const read = (reply: Tuple, answeredAtMs: number): Asked => {
        patience?.cancel();
        if (reply.failure !== undefined) throw errorOf(reply.failure);
        return { answer: fromBinary(SpaceAnswerSchema, reply.body), ticket, answeredAtMs };
      };
      const failed = (error: Error): void => {
        patience?.cancel();
        // The claim may have been granted with its answer still on the way.
        if (method === '$claim' && request.mayHaveRun) this.#tell(to, '$release', ticket);
        reject(asCallError(error));
      };
      const terms = { timeoutMs: leaseMs ?? outbox.defaultLeaseMs, leaseMs, signal };
      const request = operations.request<Asked>({ kind: Kind.REQUEST, to, method }, body, terms, read, {
        resolve,
        reject: failed,
      });
      const ticket = publicId(request.tuple);
      options.written?.(request);
      // A search is given longer than its timeout only because it may have taken a tuple. One that cannot have is not.
      const waitMs = Math.max(fields.waitMs ?? 0, LEAST_PATIENCE_MS);
      const giveUpIfHopeless = (): void => {
        if (request.mayHaveRun && request.tuple.whereabouts?.code !== 'not_found') return;
        request.giveUp(request.overdue('timeout', request.mayHaveRun, waitMs));
      };
      const patience = fields.pattern && !fields.cursor ? context.clock.after(waitMs, giveUpIfHopeless) : undefined;
    });
  }

  /** Releases a claim that does not exist. Any answer but a denial will do, and so will none. */
  async #checkAccess(to: string): Promise<void> {
    const probe = new AbortController();
    const timer = this.#parts.context.clock.after(LEAST_PATIENCE_MS, () => probe.abort());
    try {
      await this.#ask(to, '$release', {}, { signal: probe.signal });
    } catch (error) {
      if (error instanceof EsperantoError && error.code === 'permission_denied') throw error;
    } finally {
      timer.cancel();
    }
  }

  /** Nobody else would say it, so it is said again for as long as an outbox, a mailbox or a disk has no room. */
  #tell(to: string, operation: SpaceOperation, ticket: string, fields: RequestFields = {}): void {
    const { signal } = this.#closing;
    this.#ask(to, operation, { ...fields, ticket }, { timeoutMs: 'default lease' }).catch(async (error: unknown) => {
      const isPassing = error instanceof EsperantoError && ['resource_exhausted', 'unavailable'].includes(error.code);
      if (!isPassing || signal.aborted) return;
      await this.#pause(signal);
      this.#tell(to, operation, ticket, fields);
    });
  }

  #pause(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const signals = [signal, this.#closing.signal];
      const wake = (): void => {
        timer.cancel();
        for (const source of signals) source.removeEventListener('abort', wake);
        resolve();
      };
      const timer = this.#parts.context.clock.after(RETRY_MS, wake);
      for (const source of signals) source.addEventListener('abort', wake);
    });
  }
}

function tupleOf({ id, from, body, metadata }: SpaceAnswer, to: string, { readParams }: Parts): SpaceTuple | undefined {
  return id === '' ? undefined : { id, from, to, params: readParams(body), metadata: decodeMetadata(metadata) };
}
