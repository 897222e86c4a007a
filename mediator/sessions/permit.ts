import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError, quote } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Subscription } from '../../shared/protocol/gen/pdu_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Needs } from '../store/journal.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'counts'>;

/**
 * What a role can be granted, and the subject that each is asked about:
 * - `call`: `module.Interface.method`
 * - `serve`, `listen`: `module.Interface`
 * - `write`: the address of a plain tuple, such as `hub@north/log` or `group:pickers`
 * - `join`: a group's name
 * - `services`: the name of a service to be a member of
 * - `spaces`: the domain of a shared space
 * - `publish`, `subscribe`, `watch`, `urgent`: nothing, so the subject is empty
 */
export type Action =
  'call' | 'serve' | 'listen' | 'write' | 'join' | 'services' | 'spaces' | 'publish' | 'subscribe' | 'watch' | 'urgent';

const LINES_PER_MINUTE = 60;

export interface Policy {
  allows(roles: readonly string[], action: Action, subject: string): boolean;
}

type Need = readonly [Action, string];

const WORDING: Record<Action, string> = {
  call: 'call',
  serve: 'serve',
  listen: 'listen to',
  write: 'write to',
  join: 'join the group',
  services: 'be a member of the service',
  spaces: 'use the shared space of',
  publish: 'publish',
  subscribe: 'subscribe',
  watch: 'watch devices',
  urgent: 'use the priority "urgent"',
};

/** What one device may do under one policy. Each method returns the denial, or nothing. */
export class Permit {
  readonly #context: Context;
  readonly #policy: Policy;
  readonly #who: Pick<Identity, 'name' | 'roles'>;
  /** Routes are shared by many tuples, so the policy is asked once for each. */
  readonly #maySend = new WeakSet<Route>();
  readonly #mayReceive = new WeakSet<Route>();
  readonly #logQuota: LogQuota;

  constructor(context: Context, policy: Policy, who: Pick<Identity, 'name' | 'roles'>) {
    this.#context = context;
    this.#policy = policy;
    this.#who = who;
    this.#logQuota = new LogQuota(context.clock);
  }

  toSend(route: Route): EsperantoError | undefined {
    return this.#remembering(this.#maySend, route, needsToSend);
  }

  /** Asked at delivery, because a device can open a lane without saying truly what it serves there. */
  toReceive(route: Route): EsperantoError | undefined {
    return this.#remembering(this.#mayReceive, route, needsToReceive);
  }

  toSubscribe({ topic, service, member }: Subscription): EsperantoError | undefined {
    if (member !== undefined) return this.to('services', nameIn(topic));
    return (service === '' ? undefined : this.to('services', service)) ?? this.#toHear(topic);
  }

  #toHear(topic: string): EsperantoError | undefined {
    if (topic.startsWith('group:')) return this.to('join', nameIn(topic));
    return topic === '' ? this.to('subscribe') : this.to('listen', topic.slice(0, topic.indexOf(' ')));
  }

  /** For what the device has not asked to do, so a no is neither counted nor logged. */
  allows(action: Action, subject: string): boolean {
    return this.#policy.allows(this.#who.roles, action, subject);
  }

  to(action: Action, subject = ''): EsperantoError | undefined {
    const { name, roles } = this.#who;
    if (this.allows(action, subject)) return undefined;
    const { counts, domain, log } = this.#context;
    counts.denied++;
    if (this.#logQuota.take()) log.warn({ device: name, roles, action, subject }, 'The policy denied a request.');
    const holding = roles.length === 0 ? 'It has no roles' : `Its roles are ${roles.join(', ')}`;
    return new EsperantoError(
      'permission_denied',
      `${name} may not ${WORDING[action]}${subject === '' ? '' : ` ${quote(subject)}`}. ${holding}; grant "${action}" in the policy of ${domain}.`,
    );
  }

  #remembering(allowed: WeakSet<Route>, route: Route, needsOf: (route: Route) => Need[]): EsperantoError | undefined {
    if (allowed.has(route)) return undefined;
    let denial: EsperantoError | undefined;
    for (const need of needsOf(route)) denial ??= this.to(...need);
    if (denial === undefined) allowed.add(route);
    return denial;
  }
}

/** A reply needs nothing: its caller accepts it only from the device that was called. */
function needsToSend(route: Route): Need[] {
  if (!route.isOrdered && !route.isEvent) return [];
  const needs = [needToAddress(route)];
  if (route.priority === 'urgent') needs.push(['urgent', '']);
  if (route.service !== '') needs.push(['services', route.service]);
  return needs;
}

function needToAddress(route: Route): Need {
  if (route.to.startsWith('space:')) return ['spaces', nameIn(route.to)];
  if (route.to === '') return route.interface === '' ? ['publish', ''] : ['serve', route.interface];
  return route.method === '' ? ['write', route.to] : ['call', `${route.interface}.${route.method}`];
}

function needsToReceive(route: Route): Need[] {
  if (!route.isEvent) return route.isOrdered && route.method !== '' ? [['serve', route.interface]] : [];
  if (route.to !== '') return [['join', nameIn(route.to)]];
  return [route.interface === '' ? ['subscribe', ''] : ['listen', route.interface]];
}

function nameIn(address: string): string {
  return address.slice(address.indexOf(':') + 1);
}

/** Whoever keeps asking for what they may not have must not fill the log. */
export class LogQuota {
  readonly #clock: Clock;
  #sinceMs = -Infinity;
  #lines = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether another line may be written. */
  take(): boolean {
    const nowMs = this.#clock.now();
    if (nowMs - this.#sinceMs > 60_000) [this.#sinceMs, this.#lines] = [nowMs, 0];
    return ++this.#lines <= LINES_PER_MINUTE;
  }
}
