import { type Closable, closable } from '../../shared/base/closable.js';
import { outlineOf } from '../../shared/protocol/outline.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { checkAgainst } from '../../shared/match/language/check-names.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { checkName, isService, parseAddress } from '../../shared/protocol/address.js';
import type { InterfaceDescriptor } from '../../shared/protocol/interface.js';
import { ANY_SERVER, listenerTopic } from '../../shared/protocol/topics.js';
import { addressOf, isCallable, type Reference } from '../../shared/protocol/values/wire.js';
import type { HandlerOptions } from '../core/handlers.js';
import { register, type Wanted } from '../core/registration.js';
import { checkMembership, checkConcurrency, type StubOptions } from './call-options.js';
import { checkDescriptor, createClientStub, createServerStub, isClientsCall } from './calls.js';
import {
  checkSubscriptionTerms,
  type SubscribeOptions,
  type Subscription,
  subscriptionOf,
} from './events/subscription.js';
import type { Device } from './device.js';
import type { DeviceParts } from './parts.js';
import { Skeleton } from './skeleton.js';

export interface ServeOptions extends HandlerOptions {
  /** Groups whose one-way calls the peer also gets, such as `pickers` for `group:pickers`. */
  groups?: readonly string[];
  /** Makes the peer a member of a service, such as `dispatch` for `service:dispatch`. One member runs each call. */
  service?: string;
}

export interface Server<StubS> extends Closable {
  /** Such as `hub@north/dispatch`. */
  readonly address: string;
  /** The `notify` and `solres` methods, which reach whoever listens. */
  readonly clients: StubS;
  /** Handlers that are running finish. Calls that have not started wait until the peer is served again, or go to another member. */
  close(): Promise<void>;
}

export interface ListenOptions
  extends HandlerOptions, Pick<SubscribeOptions, 'name' | 'lease' | 'service' | 'threshold'> {
  /** A filter on the calls' parameters, such as `zone == "A"`. Other calls are not sent to this device. */
  where?: string;
}

export async function serve<SkelS, StubS>(
  parts: DeviceParts,
  descriptor: InterfaceDescriptor<unknown, SkelS, StubS>,
  name: string,
  handlers: SkelS,
  options: ServeOptions,
): Promise<Server<StubS>> {
  const { context, inbox } = parts;
  checkDescriptor(descriptor, 'serve');
  checkOptionNames(options, ['groups', 'service', 'concurrency', 'maxAttempts'], 'serve');
  const lane = checkName(name, "The peer's name");
  const address = `${context.id}/${lane}`;
  const { groups = [] } = options;
  if (!Array.isArray(groups)) throw invalid(`groups is ${quote(groups)}. Give an array of names, like ['pickers'].`);
  const membership = checkMembership(options);
  const topics = [...new Set(groups.map(groupAddress))];
  const runner = parts.handlers.starterFor(options, checkConcurrency(options.concurrency), (isBusy) =>
    parts.registrations.setBusy(lane, isBusy),
  );
  const skeleton = new Skeleton(parts, descriptor, isClientsCall, handlers, runner);
  parts.operations.checkOpen();
  if (inbox.isServed(lane)) throw alreadyServed(address);

  inbox.setPeer(lane, skeleton);
  const consumer: Wanted['consumer'] = {
    take: (event, _degree, isNews) => skeleton.take(event, 1, isNews),
    stop(takeBack) {
      inbox.setPeer(lane, undefined);
      skeleton.stop(takeBack);
    },
  };
  const registration = await register(parts, {
    lane,
    served: {
      name: lane,
      interfaces: [descriptor.name, ...descriptor.ancestors],
      outline: outlineOf(descriptor),
      service: membership?.service,
    },
    role: `serve ${lane}`,
    topics,
    membership,
    consumer,
  });
  return {
    address,
    clients: createServerStub(parts, descriptor, lane, membership?.service),
    ...closable(() => registration.close()),
  };
}

export function alreadyServed(address: string): EsperantoError {
  const message = `${address} is already served. Close that server first, or choose another name.`;
  return new EsperantoError('already_exists', message);
}

/** A group's stub has more to it than the interface's own type says. */
export function stubMaker(parts: DeviceParts): Device['stub'] {
  function make<Stub>(descriptor: InterfaceDescriptor, reference: Reference, defaults?: object): Stub;
  function make(descriptor: InterfaceDescriptor, reference: Reference, defaults?: object): unknown {
    return stub(parts, descriptor, reference, defaults);
  }
  return make;
}

function stub<StubC>(
  parts: DeviceParts,
  descriptor: InterfaceDescriptor<StubC>,
  reference: Reference,
  defaults?: StubOptions,
): StubC {
  checkDescriptor(descriptor, 'stub');
  if (reference === null)
    throw invalid(
      `The reference to a ${descriptor.name} is null (nil), so there is nobody to call. Check for null first.`,
    );
  const to = addressOf(reference);
  if (!isCallable(to)) {
    // Text that is no address at all gets the rules for writing one.
    parseAddress(to);
    throw invalid(
      `A stub calls a peer, a group or a service, and ${quote(to)} is none. Write it like hub@north/dispatch, group:pickers or service:dispatch.`,
    );
  }
  return createClientStub(parts, descriptor, to, defaults);
}

export async function listen<SkelC>(
  parts: DeviceParts,
  descriptor: InterfaceDescriptor<unknown, unknown, unknown, SkelC>,
  server: string,
  handlers: SkelC,
  options: ListenOptions,
): Promise<Subscription> {
  checkDescriptor(descriptor, 'listen');
  checkOptionNames(options, ['where', 'threshold', 'name', 'lease', 'service', 'concurrency', 'maxAttempts'], 'listen');
  if (server !== ANY_SERVER && !isService(server) && !isPeer(server)) {
    throw invalid(
      `listen hears a peer or a service, and ${quote(server)} is none. Write it like hub@north/dispatch, service:dispatch, or "*" for every server.`,
    );
  }
  const runner = parts.handlers.starterFor(options, checkConcurrency(options.concurrency));
  const skeleton = new Skeleton(parts, descriptor, (method) => !isClientsCall(method), handlers, runner);
  const heard = [...descriptor.methods.values()].filter((method) => !isClientsCall(method));
  const check = (where: string): string => {
    const filter = parseFilter(where);
    checkAgainst(
      filter,
      heard.map(({ parameters }) => parameters),
      descriptor.name,
    );
    return filter.text;
  };
  const filter = options.where === undefined ? undefined : check(options.where);
  const names = new Set([descriptor.name, ...heard.map((method) => method.interfaceName)]);
  const topics = [...names].map((name) => listenerTopic(name, server));
  return subscriptionOf(
    parts,
    await register(parts, {
      ...checkSubscriptionTerms(parts, options),
      role: `listen ${descriptor.name}`,
      topics,
      filter,
      consumer: skeleton,
    }),
    check,
  );
}

function isPeer(text: string): boolean {
  const address = parseAddress(text);
  return address.kind === 'device' && address.peer !== '';
}

function groupAddress(group: unknown): string {
  return `group:${checkName(typeof group === 'string' ? group.replace(/^group:/, '') : group, "A group's name")}`;
}
