import { MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { checkThreshold, type Filter, footprintOf, parseFilter } from '../../shared/match/language/filter.js';
import { isName, isService } from '../../shared/protocol/address.js';
import { hashSecrets, MOST_KEYS } from '../../shared/protocol/event-header.js';
import type { ServedPeer, Subscription } from '../../shared/protocol/gen/pdu_pb.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { isNamed } from '../../shared/protocol/topics.js';
import { EVENT_LANE } from '../../shared/protocol/tuple.js';
import type { Needs } from '../store/journal.js';
import type { SubscriptionChange } from '../routing/directory.js';
import { filterOf } from '../services/events/subscribers.js';
import type { Permit } from './permit.js';

type Context = Needs<'domain' | 'limits'>;

const SUBSCRIPTION_ID = /^[^\s]{1,300}$/;
const LONGEST_TOPIC = 2048;
/** These keep a page of `findPeers` within one message, and what a device's peers take here within bounds. */
const INTERFACE_CHARACTERS = { own: 512, withAncestors: 16_384 } as const;
const BARE_SUBSCRIPTION_BYTES = 512;

/** Saves parsing a filter again. */
const sizes = new WeakMap<Subscription, number>();

function sizeOf(subscription: Subscription, parsed?: Filter): number {
  const known = sizes.get(subscription);
  if (known !== undefined) return known;
  const { id, topic, keys } = subscription;
  const filter = parsed ?? filterOf(subscription);
  const keyBytes = (keys?.keys ?? []).reduce((sum, key) => sum + key.producer.length + key.consumer.length, 0);
  const size = BARE_SUBSCRIPTION_BYTES + 2 * (id.length + topic.length) + keyBytes + (filter ? footprintOf(filter) : 0);
  sizes.set(subscription, size);
  return size;
}

function isSoundMember({ id, topic, service, member }: Subscription): boolean {
  if (member === undefined) return service === '' || isName(service);
  const { peer, subscription, concurrency, maxAttempts } = member;
  const isKnownAs = subscription === '' ? isName(peer) : peer === '' && SUBSCRIPTION_ID.test(subscription);
  return (
    isService(topic) &&
    !isNamed(id) &&
    isKnownAs &&
    concurrency >= 1 &&
    concurrency <= WINDOW_TUPLES &&
    maxAttempts >= 1
  );
}

/** What one connection has asked to have delivered, and how much of that it is granted. */
export class SessionRegistrations {
  readonly lanes = new Set<string>();
  /** Those of the lanes that serve an interface. */
  readonly served = new Map<string, ServedPeer>();
  readonly granted = new Map<string, Subscription>();
  /** Denied after the device was told that they are in force. They come back if the policy changes again. */
  readonly #suspended = new Map<string, Subscription>();
  readonly #context: Context;
  readonly #registered: () => readonly Subscription[];
  /** Of the granted and the suspended. */
  #bytes = 0;

  /** `registered` gives all the subscriptions that the directory has for the device. */
  constructor(context: Context, registered: () => readonly Subscription[]) {
    this.#context = context;
    this.#registered = registered;
  }

  /**
   * Takes over the lanes and subscriptions, or says which limit they would exceed. A filter with a mistake fails them
   * all, unless `leftOut` is there to hear of it.
   */
  add(
    lanes: readonly string[],
    subscriptions: readonly Subscription[],
    leftOut?: (mistake: EsperantoError) => void,
  ): EsperantoError | undefined {
    if (!lanes.every((lane) => lane === '' || lane === EVENT_LANE || isName(lane)))
      throw new MalformedError('a peer has no valid name');
    if (
      !subscriptions.every(
        ({ id, topic, keys, stateFile }) =>
          SUBSCRIPTION_ID.test(id) &&
          (stateFile === '' || SUBSCRIPTION_ID.test(stateFile)) &&
          topic.length <= LONGEST_TOPIC &&
          (keys?.keys.length ?? 0) <= MOST_KEYS,
      )
    ) {
      throw new MalformedError('a subscription has no valid id or topic');
    }
    if (!subscriptions.every(isSoundMember)) throw new MalformedError('a member of a service is not well formed');
    const peers = this.lanes.size + lanes.filter((lane) => !this.lanes.has(lane)).length;
    if (peers > this.#context.limits.peers) return this.#tooMany('peers', 'peers', 'Close some');
    const admitted = this.#admit(subscriptions, leftOut);
    if (admitted instanceof EsperantoError) return admitted;
    for (const lane of lanes) this.lanes.add(lane);
    this.remove([], [...admitted.keys()]);
    for (const [id, subscription] of admitted) {
      this.granted.set(id, subscription);
      this.#bytes += sizeOf(subscription);
    }
    return undefined;
  }

  /** For lanes that have been added. */
  serve(peers: readonly ServedPeer[]): EsperantoError | undefined {
    const { own, withAncestors } = INTERFACE_CHARACTERS;
    for (const peer of peers) {
      const { name, service, interfaces } = peer;
      const [first = ''] = interfaces;
      if (!this.lanes.has(name) || !isName(name) || first === '' || (service !== '' && !isName(service)))
        throw new MalformedError('a served peer has no valid name, interface or service');
      if (first.length > own || interfaces.join().length > withAncestors) {
        const message = `The name of a served interface may have ${own} characters, and ${withAncestors} with all that it inherits. Shorten those of ${name}.`;
        return new EsperantoError('resource_exhausted', message);
      }
      this.served.set(name, peer);
    }
    return undefined;
  }

  remove(lanes: readonly string[], subscriptionIds: readonly string[]): void {
    for (const lane of lanes) {
      this.lanes.delete(lane);
      this.served.delete(lane);
    }
    for (const id of subscriptionIds) {
      const held = this.#held(id);
      if (held !== undefined) this.#bytes -= sizeOf(held);
      this.granted.delete(id);
      this.#suspended.delete(id);
    }
  }

  /** Suspends the subscriptions that the permit denies, telling why, and restores those that it allows. */
  review(permit: Permit | undefined, tell: (denial: EsperantoError) => void): SubscriptionChange {
    const subscribe = [...this.#suspended.values()].filter(
      (subscription) => permit?.toSubscribe(subscription) === undefined,
    );
    const unsubscribe: string[] = [];
    for (const [id, subscription] of this.granted) {
      const denial = permit?.toSubscribe(subscription);
      if (denial === undefined) continue;
      this.granted.delete(id);
      this.#suspended.set(id, subscription);
      unsubscribe.push(id);
      tell(denial);
    }
    for (const subscription of subscribe) {
      this.#suspended.delete(subscription.id);
      this.granted.set(subscription.id, subscription);
    }
    return { whole: false, subscribe, unsubscribe };
  }

  #held(id: string): Subscription | undefined {
    return this.granted.get(id) ?? this.#suspended.get(id);
  }

  /** The subscriptions as they are kept, by id. It stops at the first that does not fit, since parsing is costly too. */
  #admit(
    subscriptions: readonly Subscription[],
    leftOut: ((mistake: EsperantoError) => void) | undefined,
  ): Map<string, Subscription> | EsperantoError {
    const { limits } = this.#context;
    const unheld = this.#unheldBeside(subscriptions);
    const remedy = unheld.length === 0 ? 'Close some' : `Unsubscribe from some of the ${unheld.length} that are closed`;
    const admitted = new Map<string, Subscription>();
    let count = this.granted.size + this.#suspended.size + unheld.length;
    let bytes = unheld.reduce((sum, subscription) => sum + sizeOf(subscription), this.#bytes);
    for (const given of subscriptions) {
      const replaced = admitted.get(given.id) ?? this.#held(given.id);
      if (replaced === undefined && ++count > limits.subscriptions)
        return this.#tooMany('subscriptions', 'subscriptions', remedy);
      const subscription = { ...given, keys: hashSecrets(given.keys, 'consumer'), withheld: false };
      try {
        const filter = parseFilter(given.filter || 'true', checkThreshold(given.threshold));
        bytes += sizeOf(subscription, filter) - (replaced === undefined ? 0 : sizeOf(replaced));
      } catch (error) {
        if (!(error instanceof EsperantoError)) throw error;
        if (leftOut === undefined) return error;
        leftOut(error);
        continue;
      }
      if (bytes > limits.subscriptionBytes)
        return this.#tooMany('subscriptionBytes', 'bytes of subscriptions', `${remedy}, simplify their filters`);
      admitted.set(given.id, subscription);
    }
    return admitted;
  }

  /**
   * The named subscriptions that are closed and still collect events. They count against any that would add to them, but
   * never keep a device from taking up one that it has.
   */
  #unheldBeside(wanted: readonly Subscription[]): Subscription[] {
    const names = new Set(wanted.map(({ id }) => id).filter(isNamed));
    const registered = names.size === 0 ? [] : this.#registered().filter(({ id }) => isNamed(id));
    const others = registered.filter(({ id }) => !names.has(id));
    const isAnyNew = registered.length - others.length < names.size;
    return isAnyNew ? others.filter(({ id }) => this.#held(id) === undefined) : [];
  }

  #tooMany(limit: 'peers' | 'subscriptions' | 'subscriptionBytes', what: string, remedy: string): EsperantoError {
    const { limits, domain } = this.#context;
    const message = `The mediator of ${domain} allows a device ${limits[limit]} ${what}. ${remedy}, or raise its limits.${limit}.`;
    return new EsperantoError('resource_exhausted', message);
  }
}
