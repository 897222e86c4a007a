import { platform } from '#platform';
import { create } from '@bufbuild/protobuf';
import { EsperantoError, quote } from '../../shared/base/errors.js';
import { DEFAULT_LEASE_MS } from '../../shared/base/limits.js';
import { type Keys, type Subscription, SubscriptionSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { lastingId, namedId } from '../../shared/protocol/topics.js';
import { degreeIn } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Consumer } from './event-inbox.js';
import type { TakeBack } from './handlers.js';
import type { Inbox } from './inbox.js';
import type { Operations } from './operations.js';
import type { Registrations, Served } from './registrations.js';

/** What all of a registration's subscriptions have in common. */
export interface SubscriptionTerms {
  readonly filter?: string;
  readonly threshold?: number;
  readonly keys?: Keys | undefined;
  /** With a name, the subscription to each topic outlives the process by `leaseMs`. */
  readonly name?: string | undefined;
  readonly leaseMs?: number;
  /** Makes its lane, or else each of its subscriptions, a member of a service. */
  readonly membership?: Membership | undefined;
}

export interface Membership {
  readonly service: string;
  readonly concurrency: number;
  readonly maxAttempts: number;
  readonly attendance?: Attendance | undefined;
}

/** Tells, whenever it may have changed, whether handlers that run in another process can be reached. */
export type Attendance = (tell: (isPresent: boolean) => void) => void;

/** The option under which the agent keeps a member in its service only while its program is up. */
export const ATTENDANCE = Symbol('attendance');

/** Given with a value that has a retain key. False if the subscription has had it already, or a newer one. */
export type IsNews = () => boolean;

export interface Wanted extends SubscriptionTerms {
  readonly lane?: string;
  /** What is served on the lane. */
  readonly served?: Served;
  /** What the program wants the topics for. With a state file, it finds them again by this after a restart. */
  readonly role?: string;
  readonly topics: readonly string[];
  /** `stop` is that of a `Starter`. */
  readonly consumer: {
    take(delivery: Delivery, degree: number, isNews?: IsNews): void;
    stop?(takeBack: TakeBack): void;
  };
}

/** A topic cannot stand in an id as it is: mediators take only short ids without spaces. */
function digestOf(topic: string): string {
  return platform.toText(platform.crypto.sha256([topic]), 'base64url', 0, 16);
}

interface RegistrationParts {
  readonly context: Context;
  readonly inbox: Inbox;
  readonly registrations: Registrations;
  readonly operations: Pick<Operations, 'checkOpen'>;
}

/** One for each subscription that the program gave no name. The same program gets the same ids in every process. */
function freeLastingId(inbox: Inbox, { role, filter, threshold }: Wanted, topic: string): string {
  const stem = lastingId(digestOf(JSON.stringify([role, topic, filter, threshold])));
  let twins = 0;
  while (inbox.events.has(`${stem}.${twins}`)) twins++;
  return `${stem}.${twins}`;
}

/** A lane whose tuples are delivered, and topics whose events are, until it is closed. */
export class Registration {
  readonly #inbox: Inbox;
  readonly #registrations: Registrations;
  readonly #wanted: Wanted;
  #memberships: readonly Subscription[];
  #subscriptions: readonly Subscription[];
  #closing: Promise<void> | undefined;

  constructor(parts: RegistrationParts, wanted: Wanted) {
    const { context, inbox, registrations } = parts;
    const { lane, role, topics, name, filter, threshold, keys, membership } = wanted;
    // A member's groups are still its own.
    const service = lane === undefined ? membership?.service : undefined;
    const isLasting = name === undefined && role !== undefined && context.state !== undefined;
    const leaseMs = isLasting ? DEFAULT_LEASE_MS : wanted.leaseMs;
    const stateFile = role === undefined || topics.length === 0 ? undefined : context.state?.nameFor(context.process);
    const idOf = (topic: string, index: number): string => {
      if (name === undefined) return isLasting ? freeLastingId(inbox, wanted, topic) : registrations.newId();
      // The first topic goes by the bare name, so that its backlog survives a version that adds or drops others.
      return namedId(index === 0 ? name : `${name}/${digestOf(topic)}`);
    };
    this.#inbox = inbox;
    this.#registrations = registrations;
    this.#wanted = wanted;
    this.#subscriptions = topics.map((topic, index) =>
      create(SubscriptionSchema, {
        id: idOf(topic, index),
        topic,
        filter,
        threshold,
        keys,
        leaseMs,
        service,
        stateFile,
      }),
    );
    this.#memberships = this.#newMemberships();
    if (this.#subscriptions.some(({ id }) => inbox.events.has(id))) {
      throw new EsperantoError(
        'already_exists',
        `The subscription ${quote(name)} is open already. Close it first, or choose another name.`,
      );
    }
  }

  /** Resolves once it is in force. */
  async start(): Promise<this> {
    const { lane, served } = this.#wanted;
    // The mediator is told first, so that a handler for the backlog which closes this finds something to undo.
    const registered = this.#registrations.add({
      lane,
      served,
      subscriptions: [...this.#subscriptions, ...this.#memberships],
    });
    this.#attach();
    try {
      await registered;
    } catch (error) {
      await this.close();
      throw error;
    }
    this.#wanted.membership?.attendance?.((isPresent) => this.#attend(isPresent));
    return this;
  }

  /** The mediator swaps the filter in one step, so no event falls between the two or matches both. */
  async replace(filter: string): Promise<void> {
    if (this.#closing !== undefined)
      throw new EsperantoError('failed_precondition', 'The subscription is closed. Subscribe again.');
    const before = this.#subscriptions;
    const wanted = (this.#subscriptions = before.map((subscription) => ({ ...subscription, filter })));
    try {
      await this.#registrations.add({ subscriptions: wanted });
    } catch (error) {
      // The mediator has kept the old filter, and the next greeting must not bring the refused one.
      if (this.#subscriptions === wanted && this.#closing === undefined)
        await this.#registrations.add({ subscriptions: (this.#subscriptions = before) });
      throw error;
    }
  }

  /** Ends it, except that a named subscription stays and collects its events. */
  close(): Promise<void> {
    if (this.#closing !== undefined) return this.#closing;
    const { events } = this.#inbox;
    const ids = this.#subscriptions.map(({ id }) => id);
    const [detach, unsubscribe] = this.#wanted.name === undefined ? [[], ids] : [ids, []];
    for (const id of detach) events.detach(id);
    for (const id of unsubscribe) events.delete(id);
    const left = this.#leaveService();
    this.#wanted.consumer.stop?.((delivery) => {
      if (delivery.tuple.route.isEvent && delivery.assigned === undefined) events.takeBack(ids[0] ?? '', delivery);
      else this.#inbox.dispatch(delivery);
    });
    return (this.#closing = this.#registrations.remove({
      lane: this.#wanted.lane,
      served: this.#wanted.served,
      unsubscribe: [...left, ...unsubscribe],
      detach,
    }));
  }

  async unsubscribe(): Promise<void> {
    const closed = this.close();
    if (this.#wanted.name === undefined) return closed;
    // The name may have been taken up again since this was closed.
    const unsubscribe = this.#subscriptions.map(({ id }) => id).filter((id) => !this.#inbox.events.has(id));
    for (const id of unsubscribe) this.#inbox.events.delete(id);
    await Promise.all([closed, unsubscribe.length > 0 && this.#registrations.remove({ unsubscribe })]);
  }

  #newMemberships(): Subscription[] {
    const { lane, membership } = this.#wanted;
    if (membership === undefined) return [];
    const { service, concurrency, maxAttempts } = membership;
    const members = lane === undefined ? this.#subscriptions.map(({ id }) => ({ subscription: id })) : [{ peer: lane }];
    return members.map((member) =>
      create(SubscriptionSchema, {
        id: this.#registrations.newId(),
        topic: `service:${service}`,
        member: { ...member, concurrency, maxAttempts },
      }),
    );
  }

  /** Its own address, groups and subscriptions stay as they are. */
  #attend(isPresent: boolean): void {
    if (this.#closing !== undefined || isPresent === this.#memberships.length > 0) return;
    if (isPresent) this.#memberships = this.#newMemberships();
    const told = isPresent
      ? this.#registrations.add({ subscriptions: this.#memberships })
      : this.#registrations.remove({ unsubscribe: this.#leaveService() });
    this.#joinService();
    // Nobody waits for this. A device that is offline says how things stand in its next greeting.
    told.catch(() => {});
  }

  #joinService(): Consumer {
    const ids = this.#subscriptions.map(({ id }) => id);
    const consumer: Consumer = {
      take: (event) => {
        const { tuple, note } = event;
        const isNews = (): boolean =>
          this.#inbox.events.retained.isNews(ids.find((id) => note.subscriptions.includes(id)) ?? ids[0] ?? '', tuple);
        this.#wanted.consumer.take(event, degreeIn(note, ids), tuple.event.retain === '' ? undefined : isNews);
      },
    };
    for (const { id } of this.#memberships) this.#inbox.assignments.join(id, consumer);
    return consumer;
  }

  /** Returns the ids of the memberships that have ended. */
  #leaveService(): string[] {
    const left = this.#memberships.map(({ id }) => id);
    this.#memberships = [];
    for (const id of left) this.#inbox.assignments.leave(id);
    return left;
  }

  #attach(): void {
    const ids = this.#subscriptions.map(({ id }) => id);
    const consumer = this.#joinService();
    const backlog: Delivery[] = [];
    // Each id has a backlog of its own. Stamps follow cause and effect, so they merge these in the order of sending.
    if (ids.length > 1) for (const id of ids) this.#inbox.events.attach(id, { take: (event) => backlog.push(event) });
    for (const id of ids) this.#inbox.events.attach(id, consumer);
    for (const event of backlog.sort((a, b) => a.tuple.stamp - b.tuple.stamp)) consumer.take(event);
  }
}

/** Resolves once it is in force. */
export async function register(parts: RegistrationParts, wanted: Wanted): Promise<Registration> {
  parts.operations.checkOpen();
  return new Registration(parts, wanted).start();
}
