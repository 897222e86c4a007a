import { closable } from '../../../shared/base/closable.js';
import { MalformedError } from '../../../shared/base/bytes.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Delivery } from '../../../shared/protocol/intake.js';
import { decodeMetadata } from '../../../shared/protocol/metadata.js';
import { PatternIndex, TupleIndex } from '../../../shared/protocol/templates/indexes.js';
import { Candidate, type Pattern } from '../../../shared/protocol/templates/template.js';
import { EVENT_LANE, publicId } from '../../../shared/protocol/tuple.js';
import { readParams } from '../../../shared/protocol/values/params.js';
import type { Consumer } from '../../core/event-inbox.js';
import type { Starter } from '../../core/handlers.js';
import { register, type Registration } from '../../core/registration.js';
import type { DeviceParts } from '../parts.js';
import { unreadableArguments } from '../plain-handler.js';
import {
  invokeTupleHandler,
  type SearchTerms,
  type SpaceTuple,
  type TupleHandler,
  type TupleSubscription,
} from './tuple-types.js';

type Parts = Omit<DeviceParts, 'calls' | 'outbox'>;

/** A read, take or subscription that waits for tuples. */
interface Seeker {
  readonly consumes: boolean;
  give(delivery: Delivery): void;
}

/**
 * The plain tuples written to this device, its peers and its groups. They come here as calls do, in order, and are
 * matched here; their mediator keeps its copy until a `take` or a subscription consumes them.
 */
export class OwnTuples implements Consumer {
  readonly #parts: Parts;
  readonly #shelf = new TupleIndex<Delivery>();
  readonly #seekers = new PatternIndex<Seeker>();
  /** Addresses that have been read or taken from, which keeps their tuples coming for as long as the process lasts. */
  readonly #searched = new Map<string, Promise<unknown>>();
  readonly #aborts = new Set<() => void>();
  readonly #catchUps = new Set<{ readonly beganAtMs: number; isBehind: boolean }>();

  constructor(parts: Parts) {
    this.#parts = parts;
    parts.inbox.plainTuples = this;
  }

  take(delivery: Delivery): void {
    const { inbox } = this.#parts;
    for (const catchUp of this.#catchUps)
      catchUp.isBehind ||= delivery.expiresAtMs - delivery.tuple.leaseMs <= catchUp.beganAtMs;
    const candidate = delivery.isVoid ? undefined : this.#candidateOf(delivery);
    if (candidate === undefined) return inbox.finish(delivery, 'done');
    if (delivery.expiresAtMs <= this.#parts.context.clock.now()) return inbox.finish(delivery, 'expired');
    for (const seeker of this.#seekers.matching(candidate)) {
      seeker.give(delivery);
      if (seeker.consumes) return;
    }
    this.#shelf.add(candidate, delivery);
    inbox.intake.shelve(delivery, () => this.#shelf.delete(delivery));
  }

  search(pattern: Pattern, { waitMs, signal }: SearchTerms, consumes: boolean): Promise<SpaceTuple | undefined> {
    const { context, inbox } = this.#parts;
    return new Promise((resolve, reject) => {
      const cancelled = (): EsperantoError =>
        new EsperantoError('cancelled', `The search of ${pattern.to} was cancelled.`);
      if (signal?.aborted === true) throw cancelled();
      const hand = (delivery: Delivery): void => {
        const tuple = spaceTupleOf(delivery, this.#parts);
        if (consumes) inbox.finish(delivery, 'done');
        resolve(tuple);
      };
      const found = this.#first(pattern, consumes);
      if (found !== undefined) return hand(found);

      const stop = (then: () => void): void => {
        this.#seekers.delete(seeker);
        this.#aborts.delete(abort);
        signal?.removeEventListener('abort', abort);
        timer?.cancel();
        then();
      };
      const giveUp = (): void => stop(() => resolve(undefined));
      const abort = (): void => stop(() => reject(cancelled()));
      const seeker: Seeker = { consumes, give: (delivery) => stop(() => hand(delivery)) };
      const timer = waitMs > 0 ? context.clock.after(waitMs, giveUp) : undefined;
      this.#seekers.add(pattern, seeker);
      this.#aborts.add(abort);
      signal?.addEventListener('abort', abort);

      const opened = this.#searched.get(pattern.to) ?? this.#open(pattern.to);
      this.#searched.set(pattern.to, opened);
      opened
        .then(() => (waitMs > 0 ? undefined : this.#catchUp(laneOf(pattern.to), abort).then(giveUp)))
        .catch((error: EsperantoError) => {
          this.#searched.delete(pattern.to);
          stop(() => reject(error));
        });
    });
  }

  async subscribe(pattern: Pattern, handler: TupleHandler, runner: Starter): Promise<TupleSubscription> {
    const seeker: Seeker = {
      consumes: true,
      give: (delivery) =>
        runner.push(delivery, (_, call) =>
          invokeTupleHandler(this.#parts, handler, spaceTupleOf(delivery, this.#parts), call, { delivery }),
        ),
    };
    const registration = await this.#open(pattern.to);
    this.#seekers.add(pattern, seeker);
    for (let found = this.#first(pattern, true); found !== undefined; found = this.#first(pattern, true))
      seeker.give(found);
    let closing: Promise<void> | undefined;
    const close = (): Promise<void> => {
      this.#seekers.delete(seeker);
      runner.stop((delivery) => this.take(delivery));
      return registration.close();
    };
    return closable(() => (closing ??= close()));
  }

  /** Cancels every search that is waiting. */
  close(): void {
    for (const abort of [...this.#aborts]) abort();
  }

  /** A mediator answers after one window of a backlog at most, so this asks until nothing older than the search comes. */
  async #catchUp(lane: string, abort: () => void): Promise<void> {
    const catchUp = { beganAtMs: this.#parts.context.clock.now(), isBehind: true };
    this.#catchUps.add(catchUp);
    try {
      while (catchUp.isBehind && this.#aborts.has(abort)) {
        catchUp.isBehind = false;
        await this.#parts.registrations.catchUp(lane);
      }
    } finally {
      this.#catchUps.delete(catchUp);
    }
  }

  /** Turns away a tuple that cannot be read. */
  #candidateOf(delivery: Delivery): Candidate | undefined {
    const { route, body } = delivery.tuple;
    try {
      readParams(body);
      return new Candidate(route.to, route.from, body);
    } catch (error) {
      if (!(error instanceof MalformedError || error instanceof EsperantoError)) throw error;
      return void this.#parts.inbox.turnAway(delivery, unreadableArguments(error), { redelivered: false });
    }
  }

  #first(pattern: Pattern, unshelve: boolean): Delivery | undefined {
    const { context, inbox } = this.#parts;
    for (;;) {
      const delivery = this.#shelf.first(pattern);
      if (delivery === undefined) return undefined;
      if (delivery.expiresAtMs <= context.clock.now()) inbox.intake.expire(delivery);
      else {
        if (unshelve) inbox.intake.unshelve(delivery);
        return delivery;
      }
    }
  }

  /** Has the address's tuples delivered, until the registration is closed. */
  #open(to: string): Promise<Registration> {
    const lane = laneOf(to);
    // Calls to the group are not for this member, and the inbox brings its plain tuples here by itself.
    const consumer: Consumer = { take: (call) => this.#parts.inbox.passOver(call) };
    return register(
      this.#parts,
      lane === EVENT_LANE ? { role: 'space', topics: [to], consumer } : { lane, topics: [], consumer },
    );
  }
}

function laneOf(to: string): string {
  return to.startsWith('group:') ? EVENT_LANE : (to.split('/')[1] ?? '');
}

function spaceTupleOf({ tuple }: Delivery, parts: Parts): SpaceTuple {
  const { from, to } = tuple.route;
  return {
    id: publicId(tuple),
    from,
    to,
    params: parts.readParams(tuple.body),
    metadata: decodeMetadata(tuple.metadata),
  };
}
