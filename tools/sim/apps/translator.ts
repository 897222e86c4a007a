import type { Priority } from '../../../shared/base/pipe.js';
import { type Filter, parseFilter } from '../../../shared/match/language/filter.js';
import { readTypedParams } from '../../../shared/protocol/values/params.js';
import type { CallId, Ending, Observation, Share, Sighting } from '../check/trace.js';
import { type Flow, isServiceName, type Plan, type Style } from '../plan.js';

/**
 * What is seen of a user's application, whose calls no plan foretells. `order` counts the calls of the device, `id` is
 * the `call.id` that handlers see, and a role is a served peer or a subscription.
 */
export type AppSighting =
  | {
      readonly kind: 'app role';
      readonly role: string;
      readonly topics: readonly string[];
      readonly filter: string | undefined;
      readonly threshold?: number | undefined;
      readonly share?: Share | undefined;
    }
  | {
      readonly kind: 'app called';
      readonly order: number;
      /** Missing if the device refused the call. */
      readonly id: string | undefined;
      readonly style: Style;
      readonly address: string;
      readonly method: string;
      readonly leaseMs: number;
      readonly timeoutMs: number;
      readonly payloadBytes: number;
      readonly priority: Priority;
      readonly replace: string | undefined;
      readonly hasAffinity: boolean;
      /** For what reaches its receivers through their subscriptions. */
      readonly event: { readonly topics: readonly string[]; readonly body: Uint8Array } | undefined;
    }
  | {
      readonly kind: 'app started' | 'app finished';
      readonly id: string;
      readonly from: string;
      readonly role: string;
      readonly share: Share | undefined;
      readonly late: boolean;
      readonly redelivered: boolean;
    }
  | { readonly kind: 'app threw'; readonly id: string; readonly from: string; readonly message: string }
  | { readonly kind: 'app answered'; readonly order: number; readonly from: string }
  | { readonly kind: 'app ended'; readonly order: number; readonly ending: Ending }
  | { readonly kind: 'app log'; readonly text: string };

/** Anything that a device reports. */
export type DeviceObservation = { readonly atMs: number; readonly device: string } & (Sighting | AppSighting);
type Of<Kind extends DeviceObservation['kind']> = DeviceObservation & { readonly kind: Kind };

export type LogListener = (line: { readonly atMs: number; readonly device: string; readonly text: string }) => void;

interface Subscriber {
  readonly device: string;
  readonly role: string;
  readonly topics: readonly string[];
  readonly filter: Filter | undefined;
  readonly share: Share | undefined;
}

/** Sorts the calls of applications into flows as they are made, so that they are judged and drawn like a workload's. */
export class AppTranslator {
  readonly #observe: (observation: Observation) => void;
  readonly #log: LogListener;
  readonly #plannedFlows: number;
  readonly #flows = new Map<string, { readonly flow: number; count: number }>();
  readonly #byId = new Map<string, CallId & { readonly order: number }>();
  /** By sender and order, until they end. */
  readonly #open = new Map<string, CallId>();
  /** The flows that are addressed to a service. */
  readonly #forServices = new Set<number>();
  readonly #subscribers = new Map<string, Subscriber>();
  readonly #byTopic = new Map<string, Set<Subscriber>>();
  /** By sender. In a live run, news of a handler may come before that of its call. */
  readonly #early = new Map<string, Of<'app started' | 'app finished' | 'app threw'>[]>();

  constructor(plan: Plan, observe: (observation: Observation) => void, log: LogListener) {
    this.#plannedFlows = plan.flows.length;
    this.#observe = observe;
    this.#log = log;
  }

  translate(seen: DeviceObservation): void {
    const { atMs, device } = seen;
    switch (seen.kind) {
      case 'app log':
        return this.#log(seen);
      case 'app role':
        return this.#subscribe(seen);
      case 'app called':
        this.#called(seen);
        return this.#release(device);
      case 'app started':
      case 'app threw':
      case 'app finished': {
        const early = this.#early.get(seen.from) ?? [];
        this.#early.set(seen.from, early);
        early.push(seen);
        return this.#release(seen.from);
      }
      case 'app answered': {
        const call = this.#open.get(`${device} ${seen.order}`);
        // A service answers a roll call in the name of one of its dispatchers.
        const from = isServiceName(seen.from) ? seen.from.replace(/@.*/, '') : seen.from;
        return call && this.#observe({ atMs, device, kind: 'answered', ...call, from, answer: 0 });
      }
      case 'app ended': {
        const call = this.#open.get(`${device} ${seen.order}`);
        this.#open.delete(`${device} ${seen.order}`);
        return call && this.#observe({ atMs, device, kind: 'ended', ...call, ending: seen.ending });
      }
      default:
        return this.#observe(seen);
    }
  }

  /** Replaces what the role had subscribed to. */
  #subscribe({ device, role, topics, filter, threshold, share }: Of<'app role'>): void {
    const before = this.#subscribers.get(`${device} ${role}`);
    if (before !== undefined) for (const topic of before.topics) this.#byTopic.get(topic)?.delete(before);
    const subscriber = {
      device,
      role,
      topics,
      // A member's groups are its own.
      share: isPeers(share) ? undefined : share,
      filter: filter === undefined ? undefined : parseFilter(filter, threshold),
    };
    this.#subscribers.set(`${device} ${role}`, subscriber);
    for (const topic of topics) this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set()).add(subscriber));
  }

  #called(seen: Of<'app called'>): void {
    const { atMs, device, order, id, style, address, method, leaseMs, timeoutMs, payloadBytes, priority, replace } =
      seen;
    const audience = this.#audienceOf(seen);
    const [receivers, roles] = [audience.map(({ device }) => device), audience.map(({ role }) => role)];
    const key = [
      device,
      style,
      address,
      method,
      leaseMs,
      timeoutMs,
      priority,
      JSON.stringify(replace),
      seen.hasAffinity,
      ...receivers,
      ...roles,
    ].join(' ');
    let series = this.#flows.get(key);
    if (series === undefined) {
      series = { flow: this.#plannedFlows + this.#flows.size, count: 0 };
      this.#flows.set(key, series);
      if (isServiceName(address)) this.#forServices.add(series.flow);
      const unplanned = {
        firstAtMs: atMs,
        everyMs: 0,
        count: 0,
        workMs: 0,
        app: { method, timeoutMs, roles, hasAffinity: seen.hasAffinity },
      };
      const calls: Flow = {
        style,
        sender: device,
        address,
        receivers,
        payloadBytes,
        priority,
        replace,
        leaseMs,
        ...unplanned,
      };
      this.#observe({ atMs, device, kind: 'flow', flow: series.flow, calls });
    }
    const call = { flow: series.flow, n: series.count++ };
    this.#open.set(`${device} ${order}`, call);
    if (id !== undefined) this.#byId.set(id, { ...call, order });
    this.#observe({ atMs, device, kind: 'sent', ...call, order, checksum: 0 });
  }

  #audienceOf({ address, event }: Of<'app called'>): Pick<Subscriber, 'device' | 'role'>[] {
    if (event === undefined) return [{ device: address.replace(/\/.*/, ''), role: address }];
    const subscribers = event.topics.flatMap((topic) => [...(this.#byTopic.get(topic) ?? [])]);
    const attributes = subscribers.some(({ filter }) => filter !== undefined) ? readTypedParams(event.body) : undefined;
    const receivers = subscribers
      .filter(({ filter }) => attributes === undefined || (filter?.test(attributes) ?? true))
      .map(({ device, role, share }) => ({ device: share?.service ?? device, role: share?.role ?? role }));
    return [...new Map(receivers.map((receiver) => [`${receiver.device} ${receiver.role}`, receiver])).values()];
  }

  /** Passes on what became of a sender's calls, in the order seen, as far as those calls are known. */
  #release(from: string): void {
    const early = this.#early.get(from) ?? [];
    for (let seen = early[0]; seen !== undefined; seen = early[0]) {
      const { atMs, device, id } = seen;
      const call = this.#byId.get(id);
      if (call === undefined) return;
      early.shift();
      if (seen.kind === 'app threw') {
        this.#observe({ atMs, device, kind: 'threw', ...call, message: seen.message });
        continue;
      }
      const { role, late, redelivered } = seen;
      // A member can also be called by its own address.
      const share = isPeers(seen.share) && !this.#forServices.has(call.flow) ? undefined : seen.share;
      if (seen.kind === 'app finished') this.#observe({ atMs, device, kind: 'finished', ...call, role, share });
      else
        this.#observe({
          atMs,
          device,
          kind: 'started',
          ...call,
          from,
          role,
          share,
          late,
          redelivered,
          checksum: 0,
          answer: 0,
        });
    }
  }
}

function isPeers(share: Share | undefined): boolean {
  return share !== undefined && share.role === share.service;
}
