import { EsperantoError, quote } from '../../platform/errors.js';
import { checkName, parseAddress } from '../../tuple/address.js';
import type { InterfaceDescriptor } from '../../tuple/interface.js';
import { ANY_SERVER, listenerTopic } from '../../tuple/topics.js';
import type { DeliveryLayer } from '../delivery/delivery-layer.js';
import { checkConcurrency, checkOptionNames, invalid } from '../option-checks.js';
import { Skeleton } from './skeleton.js';
import { checkDescriptor, createClientStub, createServerStub, isClientsCall } from './stub.js';

export interface ServeOptions {
  /** Groups whose one-way calls the peer also gets, such as `pickers` for `group:pickers`. */
  groups?: readonly string[];
  /** How many handlers may run side by side. 256. */
  concurrency?: number;
}

export interface Server<StubS> {
  /** Such as `hub@north/dispatch`. */
  readonly address: string;
  /** The `notify` and `solres` methods, which reach whoever listens. */
  readonly clients: StubS;
  /** Handlers that are running finish. Calls that have not started wait until the peer is served again. */
  close(): Promise<void>;
}

export interface ListenOptions {
  /** How many handlers may run side by side. 256. */
  concurrency?: number;
}

export interface Listener {
  close(): Promise<void>;
}

export async function serve<SkelS, StubS>(
  layer: DeliveryLayer,
  descriptor: InterfaceDescriptor<unknown, SkelS, StubS>,
  name: string,
  handlers: SkelS,
  options: ServeOptions,
): Promise<Server<StubS>> {
  const { context, inbox } = layer;
  checkDescriptor(descriptor, 'serve');
  checkOptionNames(options, ['groups', 'concurrency'], 'serve');
  const lane = checkName(name, "The peer's name");
  const address = `${context.id}/${lane}`;
  const { groups = [] } = options;
  if (!Array.isArray(groups)) throw invalid(`groups is ${quote(groups)}. Give an array of names, like ['pickers'].`);
  const topics = [...new Set(groups.map(groupAddress))];
  const skeleton = new Skeleton(layer, descriptor, isClientsCall, handlers, checkConcurrency(options.concurrency));
  layer.operations.checkOpen();
  if (inbox.isServed(lane)) {
    throw new EsperantoError(
      'already_exists',
      `${address} is already served. Close that server first, or choose another name.`,
    );
  }

  const stop = (): void => {
    inbox.setPeer(lane, undefined);
    skeleton.stop();
  };
  inbox.setPeer(lane, skeleton);
  try {
    const leave = await layer.enrol({ lane, serve: descriptor.name, topics, consumer: skeleton });
    return { address, clients: createServerStub(layer, descriptor, lane), close: once(stop, leave) };
  } catch (error) {
    stop();
    throw error;
  }
}

export function stub<StubC>(layer: DeliveryLayer, descriptor: InterfaceDescriptor<StubC>, to: string): StubC {
  checkDescriptor(descriptor, 'stub');
  if (!isPeer(to) && !to.startsWith('group:')) {
    throw invalid(
      `A stub calls a peer or a group, and ${quote(to)} is neither. Write it like hub@north/dispatch or group:pickers.`,
    );
  }
  return createClientStub(layer, descriptor, to);
}

export async function listen<SkelC>(
  layer: DeliveryLayer,
  descriptor: InterfaceDescriptor<unknown, unknown, unknown, SkelC>,
  server: string,
  handlers: SkelC,
  options: ListenOptions,
): Promise<Listener> {
  checkDescriptor(descriptor, 'listen');
  checkOptionNames(options, ['concurrency'], 'listen');
  if (server !== ANY_SERVER && !isPeer(server)) {
    throw invalid(
      `listen hears a peer, and ${quote(server)} is none. Write it like hub@north/dispatch, or "*" for every server.`,
    );
  }
  const concurrency = checkConcurrency(options.concurrency);
  const skeleton = new Skeleton(layer, descriptor, (method) => !isClientsCall(method), handlers, concurrency);
  const leave = await layer.enrol({ topics: [listenerTopic(descriptor.name, server)], consumer: skeleton });
  return { close: once(() => skeleton.stop(), leave) };
}

function isPeer(text: string): boolean {
  const address = parseAddress(text);
  return address.kind === 'device' && address.peer !== '';
}

function groupAddress(group: unknown): string {
  return `group:${checkName(typeof group === 'string' ? group.replace(/^group:/, '') : group, "A group's name")}`;
}

function once(stop: () => void, leave: () => Promise<void>): () => Promise<void> {
  let closing: Promise<void> | undefined;
  return () => {
    if (closing === undefined) stop();
    return (closing ??= leave());
  };
}
