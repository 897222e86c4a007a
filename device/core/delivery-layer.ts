import { ByteWriter } from '../../shared/base/bytes.js';
import type { Context } from './context.js';
import { Calls } from './calls.js';
import { Enrolment, type Wanted } from './enrolment.js';
import { Inbox } from './inbox.js';
import { Operations } from './operations.js';
import { Outbox } from './outbox.js';
import { Registrations } from './registrations.js';
import { Workshop } from './runner.js';

let idleWriter: ByteWriter | undefined;

/** Builds one body. Reading a user's value can run a getter that writes another, so the writer is lent out. */
export function encodeBody(write: (writer: ByteWriter) => void): Uint8Array {
  const writer = idleWriter ?? new ByteWriter();
  idleWriter = undefined;
  try {
    write(writer);
    return writer.finish();
  } finally {
    writer.discard();
    idleWriter = writer;
  }
}

/** The tuple delivery layer: what stubs, skeletons and `device.space` stand on. */
export class DeliveryLayer {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly operations: Operations;
  readonly calls: Calls;
  readonly inbox: Inbox;
  readonly workshop: Workshop;
  readonly registrations = new Registrations();
  #lastId = 0;

  constructor(context: Context, offlineReason: () => string | undefined) {
    this.context = context;
    this.outbox = new Outbox(context);
    this.operations = new Operations(context, this.outbox, offlineReason);
    this.inbox = new Inbox(context, this.operations, (lane) => this.registrations.reopen(lane));
    this.workshop = new Workshop(context, this.inbox, () => this.operations.size);
    this.calls = new Calls(this.operations);
    const { state } = context;
    if (state !== undefined) this.calls.resume(this.outbox.restore(state));
    state?.journal.keepAnchored(() => this.outbox.size > 0);
  }

  /** It names the process, so that the next one is not given what was meant for this one. */
  newId(): string {
    return `${this.context.process}.${++this.#lastId}`;
  }

  /** Resolves once it is in force. */
  async enrol(wanted: Wanted): Promise<Enrolment> {
    this.operations.checkOpen();
    return new Enrolment(this, wanted).start();
  }
}
