import { ByteWriter } from '../../platform/bytes.js';
import type { Context } from '../context.js';
import { Calls } from './calls.js';
import { type Consumer, Inbox } from './inbox.js';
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

export interface Enrolment {
  readonly lane?: string;
  /** The interface served on the lane. */
  readonly serve?: string;
  readonly topics: readonly string[];
  readonly consumer: Consumer;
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
  #lastSubscription = 0;

  constructor(context: Context, offlineReason: () => string | undefined) {
    this.context = context;
    this.outbox = new Outbox(context);
    this.operations = new Operations(context, this.outbox, offlineReason);
    this.inbox = new Inbox(context, this.operations, (lane) => this.registrations.reopen(lane));
    this.workshop = new Workshop(context, this.inbox);
    this.calls = new Calls(this.operations);
    const { state } = context;
    if (state !== undefined) this.calls.resume(this.outbox.restore(state));
    state?.journal.keepAnchored(() => this.outbox.size > 0);
  }

  /**
   * Has a lane's tuples delivered, and the events of some topics given to `consumer`, until the function that this
   * resolves to is called. It resolves once that is in force.
   */
  async enrol({ lane, serve, topics, consumer }: Enrolment): Promise<() => Promise<void>> {
    this.operations.checkOpen();
    // The ids name the process, so that the next one is not given events that were matched for this one.
    const subscriptions = topics.map((topic) => ({ id: `${this.context.process}.${++this.#lastSubscription}`, topic }));
    const subscriptionIds = subscriptions.map(({ id }) => id);
    const leave = (): Promise<void> => {
      for (const id of subscriptionIds) this.inbox.setSubscription(id, undefined);
      return this.registrations.remove({ lane, subscriptionIds });
    };
    for (const id of subscriptionIds) this.inbox.setSubscription(id, consumer);
    try {
      await this.registrations.add({ lane, serve, subscriptions });
    } catch (error) {
      await leave();
      throw error;
    }
    return leave;
  }
}
