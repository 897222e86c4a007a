import { Kind, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { NO_BYTES, publicId, Tuple } from '../../shared/protocol/tuple.js';
import type { Interceptors, Subject } from '../api/interceptors/interceptors.js';
import type { CallStyle } from '../api/interceptors/types.js';
import { asCallError } from './call-errors.js';
import type { CallTerms, WriteTerms } from './call-options.js';
import type { Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import { KeptCalls } from './kept-calls.js';
import type { Operation } from './operation.js';
import type { Operations } from './operations.js';
import { Request, type Settlers } from './request.js';
import { Write } from './write.js';

const UNHEARD: Settlers<void> = { resolve: () => {}, reject: () => {} };
const bytesOf = ({ bytes }: Tuple): Uint8Array => bytes;

/** The application's calls and writes as promises: each starts an operation, unless its key names one already. */
export class Calls {
  readonly kept: KeptCalls;
  readonly #operations: Operations;

  constructor(operations: Operations) {
    this.#operations = operations;
    this.kept = new KeptCalls(operations.context);
    operations.lost = (id, error) => this.kept.lost(id, error);
  }

  /** Goes on with the tuples of an earlier process. */
  resume(tuples: readonly Outgoing[]): void {
    const host = this.#operations;
    const live = tuples.filter(({ isEvicted, withdrawal }) => !isEvicted && withdrawal === Withdrawal.UNSPECIFIED);
    const unclaimed = new Map(
      live.filter(({ route }) => route.isOrdered || route.kind === Kind.EVENT).map((tuple) => [publicId(tuple), tuple]),
    );
    const terms = { timeoutMs: undefined, signal: undefined };
    this.kept.restore(({ id, until }) => {
      const tuple = unclaimed.get(id);
      unclaimed.delete(id);
      if (tuple?.route.kind === Kind.REQUEST)
        return (settlers) => new Request(host, tuple, undefined, bytesOf, settlers);
      const stage = until === 'queued' || until === 'consumed' ? until : 'stored';
      return tuple && ((settlers) => new Write(host, tuple, { ...terms, until: stage }, withoutReply(settlers)));
    });
    // Nobody waits for these any more, but the device still reports one that expires.
    for (const tuple of unclaimed.values()) {
      if (tuple.route.kind !== Kind.REQUEST) new Write(host, tuple, { ...terms, until: 'queued' }, UNHEARD);
    }
  }

  /** `prepare` checks the arguments and options. What it throws rejects the promise. */
  request(
    addressing: Addressing,
    args: unknown,
    read: (reply: Tuple) => unknown,
    prepare: () => [Uint8Array, CallTerms],
  ): Promise<unknown> {
    return promised((caller) => {
      const [body, terms] = prepare();
      const { interceptors } = this.#operations.context;
      if (interceptors === undefined) return void this.#request(addressing, body, terms, read, caller);
      this.#intercept(interceptors, { style: 'reqres', addressing, args }, terms, caller, (passed, settlers) =>
        this.#request(addressing, body, passed, read, settlers),
      );
    });
  }

  /** `prepare` gives the arguments last, for the interceptors. */
  write(style: CallStyle, prepare: () => [Addressing, Uint8Array, WriteTerms, unknown]): Promise<void> {
    return promised((caller) => {
      const [addressing, body, terms, args] = prepare();
      const { interceptors } = this.#operations.context;
      if (interceptors === undefined) return void this.#write(addressing, body, terms, caller);
      this.#intercept<WriteTerms, void>(interceptors, { style, addressing, args }, terms, caller, (passed, settlers) =>
        this.#write(addressing, body, passed, settlers),
      );
    });
  }

  /** This and the next return the operation of a call that has no key. */
  #request(
    addressing: Addressing,
    body: Uint8Array,
    terms: CallTerms,
    read: (reply: Tuple) => unknown,
    caller: Settlers<unknown>,
  ): Operation | undefined {
    const { key } = terms;
    if (key === undefined) return this.#operations.request(addressing, body, terms, read, caller);
    const reply = new Promise<Uint8Array>((resolve, reject) => {
      this.#operations.checkOpen();
      this.kept.call(addressing, { ...terms, key, body }, { resolve, reject }, (settlers) =>
        this.#operations.request(addressing, body, terms, bytesOf, settlers),
      );
    });
    return void reply
      .then((bytes) => read(new Tuple(bytes)))
      .then(
        (result) => caller.resolve(result),
        (error: unknown) => caller.reject(error),
      );
  }

  #write(addressing: Addressing, body: Uint8Array, terms: WriteTerms, caller: Settlers<void>): Operation | undefined {
    const { key } = terms;
    if (key === undefined) return this.#operations.write(addressing, body, terms, caller);
    this.#operations.checkOpen();
    return void this.kept.call(
      addressing,
      { ...terms, key, body },
      { ...caller, resolve: () => caller.resolve() },
      (settlers) => this.#operations.write(addressing, body, terms, withoutReply(settlers)),
    );
  }

  #intercept<Terms extends CallTerms | WriteTerms, Result>(
    interceptors: Interceptors,
    subject: Subject,
    terms: Terms,
    caller: Settlers<Result>,
    start: (terms: Terms, settlers: Settlers<Result>) => Operation | undefined,
  ): void {
    interceptors.outgoing(subject, terms, this.kept.idOf(terms.key), (departure) => {
      const settlers: Settlers<Result> = {
        resolve(value) {
          departure.end({ ok: true, value });
          caller.resolve(value);
        },
        reject(error) {
          departure.end({ ok: false, error });
          caller.reject(error);
        },
      };
      const operation = start({ ...terms, metadata: departure.metadata }, settlers);
      departure.written(operation === undefined ? this.kept.idOf(terms.key) : publicId(operation.tuple));
    });
  }
}

function promised<Result>(start: (caller: Settlers<Result>) => void): Promise<Result> {
  return new Promise((resolve, reject) => {
    const caller = { resolve, reject: (error: unknown) => reject(asCallError(error)) };
    try {
      start(caller);
    } catch (error) {
      caller.reject(error);
    }
  });
}

function withoutReply(settlers: Settlers<Uint8Array>): Settlers<void> {
  return { resolve: () => settlers.resolve(NO_BYTES), reject: (error) => settlers.reject(error) };
}
