import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { OutgoingRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { encodeTuple, NO_BYTES, publicId, Tuple } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Outgoing } from './outbox-queue.js';
import type { Sent } from './state-file.js';

/** The notifications and group calls that have keys, by id. The outbox lets go of them once they are stored. */
export class Broadcasts {
  readonly #context: Context;
  readonly #sent = new Map<string, Sent>();
  #bytes = 0;

  constructor(context: Context) {
    const { state } = (this.#context = context);
    if (state === undefined) return;
    for (const { value } of state.load('broadcasts')) {
      const { tuple, expiresAt } = fromBinary(OutgoingRecordSchema, value);
      this.#set(new Tuple(tuple), state.journal.time.fromStoreTime(expiresAt));
    }
  }

  get(id: string): Sent | undefined {
    return this.#sent.get(id);
  }

  add(written: Outgoing): void {
    const { limits, state } = this.#context;
    const { route, body, expiresAtMs } = written;
    if (!route.isEvent || route.method === '') return;
    // A withdrawal needs the arguments only to pass filters, so they are what gives way.
    const kept = this.#bytes + body.length > limits.keptBytes ? NO_BYTES : body;
    const tuple = new Tuple(encodeTuple({ ...written, body: kept, metadata: NO_BYTES })).detach();
    this.#set(tuple, expiresAtMs);
    state?.journal.record('broadcasts', publicId(tuple), () => {
      const record = { tuple: tuple.bytes, expiresAt: state.journal.time.toStoreTime(expiresAtMs) };
      return toBinary(OutgoingRecordSchema, create(OutgoingRecordSchema, record));
    });
  }

  delete(id: string): void {
    this.#bytes -= this.#sent.get(id)?.tuple.bodyLength ?? 0;
    if (this.#sent.delete(id)) this.#context.state?.journal.record('broadcasts', id, () => undefined);
  }

  #set(tuple: Tuple, expiresAtMs: number): void {
    this.#sent.set(publicId(tuple), { tuple, expiresAtMs });
    this.#bytes += tuple.bodyLength;
  }
}
