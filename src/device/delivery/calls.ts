import { Kind, Withdrawal } from '../../tuple/gen/pdu_pb.js';
import { NO_BYTES, publicId, Tuple } from '../../tuple/tuple.js';
import type { CallTerms, WriteTerms } from './call-options.js';
import type { Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import { KeptCalls } from './kept-calls.js';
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
    read: (reply: Tuple) => unknown,
    prepare: () => [Uint8Array, CallTerms],
  ): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const [body, terms] = prepare();
      const { key } = terms;
      if (key === undefined) return void this.#operations.request(addressing, body, terms, read, { resolve, reject });
      const reply = new Promise<Uint8Array>((resolveReply, rejectReply) => {
        this.#operations.checkOpen();
        this.kept.call(addressing, { ...terms, key }, { resolve: resolveReply, reject: rejectReply }, (settlers) =>
          this.#operations.request(addressing, body, terms, bytesOf, settlers),
        );
      });
      resolve(reply.then((bytes) => read(new Tuple(bytes))));
    });
  }

  write(prepare: () => [Addressing, Uint8Array, WriteTerms]): Promise<void> {
    return new Promise((resolve, reject) => {
      const [addressing, body, terms] = prepare();
      const { key } = terms;
      if (key === undefined) return void this.#operations.write(addressing, body, terms, { resolve, reject });
      this.#operations.checkOpen();
      this.kept.call(addressing, { ...terms, key }, { resolve: () => resolve(), reject }, (settlers) =>
        this.#operations.write(addressing, body, terms, withoutReply(settlers)),
      );
    });
  }
}

function withoutReply(settlers: Settlers<Uint8Array>): Settlers<void> {
  return { resolve: () => settlers.resolve(NO_BYTES), reject: (error) => settlers.reject(error) };
}
