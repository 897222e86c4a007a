import { MultiMap } from '../../shared/base/collections.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import { Kind, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import type { InterfaceDescriptor, Method } from '../../shared/protocol/interface.js';
import { NO_BYTES, publicId, Tuple } from '../../shared/protocol/tuple.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { rememberAddress } from '../../shared/protocol/values/wire.js';
import type { Context } from '../core/context.js';
import { KeptCalls, type Start } from '../core/kept-calls.js';
import {
  asCallError,
  type CallTerms,
  errorOf,
  type Operation,
  type Operations,
  Request,
  type Settlers,
  unreadable,
  Write,
  type WriteTerms,
} from '../core/operations.js';
import type { Outgoing } from '../core/outbox-queue.js';
import type { Addressing } from '../core/outbox.js';
import { naming, RollingOut, type Rollout } from '../core/rollout.js';
import {
  type CallOptions,
  checkFleetOptions,
  checkRetain,
  checkCallOptions,
  checkStubOptions,
  checkWriteOptions,
  type StubOptions,
  WRITE_OPTIONS,
  type WriteOptions,
} from './call-options.js';
import type { FleetOptions } from './fleet.js';
import type { CallStyle, Departure, Interceptors, Subject } from './interceptors.js';
import { type RollCall, startRollCall } from './roll-call.js';

interface Watcher {
  onProgress?(value: unknown): unknown;
}

const UNHEARD: Settlers<unknown> = { resolve: () => {}, reject: () => {} };
const NO_DEFAULTS = { forRequests: undefined, forWrites: undefined };
const bytesOf = ({ bytes }: Tuple): Uint8Array => bytes;

/** The application's calls and writes as promises: each starts an operation, unless its key names one already. */
export class Calls {
  readonly kept: KeptCalls;
  readonly #operations: Operations;
  readonly #interceptors: Interceptors | undefined;
  /** By key: everyone who waits for such a call may hear of its progress. */
  readonly #watchers = new MultiMap<string, Watcher>();

  constructor(operations: Operations, interceptors: Interceptors | undefined) {
    this.#interceptors = interceptors;
    this.#operations = operations;
    this.kept = new KeptCalls(operations.context);
    operations.lost = (id, error) => this.kept.lost(id, error);
  }

  /** Goes on with the tuples of an earlier process. */
  resume(tuples: readonly Outgoing[]): void {
    const host = this.#operations;
    const live = tuples.filter(({ isEvicted, withdrawal }) => !isEvicted && withdrawal === Withdrawal.UNSPECIFIED);
    const unclaimed = new Map(
      live.filter(({ route }) => route.isOrdered || route.kind === Kind.EVENT).map((tuple) => [publicId(tuple), tuple]),
    );
    const terms = { timeoutMs: undefined, signal: undefined };
    this.kept.restore(({ id, until, rollout }) => {
      const sent = rollout && this.kept.broadcasts.get(id);
      const tuple = unclaimed.get(id) ?? (sent && host.outbox.recollect(sent));
      unclaimed.delete(id);
      // A newer value ends the wait for it, as it would have in the process that wrote it.
      if (tuple?.hasLeft === true && tuple.route.slot !== '') host.outbox.slots.written(tuple);
      if (tuple !== undefined && rollout !== undefined)
        return (settlers) =>
          new RollingOut(host, tuple, this.#forKey(tuple.key, terms), withoutReply(settlers), rollout);
      if (tuple?.route.kind === Kind.REQUEST)
        return (settlers) => new Request(host, tuple, this.#forKey(tuple.key, terms), bytesOf, settlers);
      const stage = until === 'queued' || until === 'consumed' ? until : 'stored';
      return tuple && ((settlers) => new Write(host, tuple, { ...terms, until: stage }, withoutReply(settlers)));
    });
    // Nobody waits for these any more, but the device still reports one that expires.
    for (const tuple of unclaimed.values()) {
      if (tuple.route.kind !== Kind.REQUEST) new Write(host, tuple, { ...terms, until: 'queued' }, UNHEARD);
    }
    host.outbox.slots.restore(tuples);
  }

  /** `prepare` checks the arguments and options. What it throws rejects the promise. */
  request(
    addressing: Addressing,
    args: unknown,
    read: (reply: Tuple) => unknown,
    prepare: () => [Uint8Array, CallTerms],
  ): Promise<unknown> {
    return promised((caller) => {
      const [body, terms] = prepare();
      const interceptors = this.#interceptors;
      const to = terms.onProgress === undefined ? addressing : { ...addressing, watched: true };
      if (interceptors === undefined) return void this.#request(to, body, terms, read, caller);
      this.#intercept(
        interceptors,
        { style: 'reqres', addressing, args },
        terms,
        caller,
        (passed, settlers, departure) =>
          this.#request(to, body, { ...passed, onProgress: departure.hearing(passed.onProgress) }, read, settlers),
      );
    });
  }

  /** `prepare` gives the arguments last, for the interceptors. */
  write(style: CallStyle, prepare: () => [Addressing, Uint8Array, WriteTerms, unknown]): Promise<void>;
  write(style: CallStyle, prepare: () => [Addressing, Uint8Array, WriteTerms, unknown]): Promise<unknown> {
    return promised<unknown>((caller) => {
      const [addressing, body, terms, args] = prepare();
      const interceptors = this.#interceptors;
      if (interceptors === undefined) return void this.#write(addressing, body, terms, caller);
      this.#intercept<WriteTerms, unknown>(
        interceptors,
        { style, addressing, args },
        terms,
        caller,
        (passed, settlers) => this.#write(addressing, body, passed, settlers),
      );
    });
  }

  /** This and the next return the operation of a call that has no key. */
  #request(
    addressing: Addressing,
    body: Uint8Array,
    terms: CallTerms,
    read: (reply: Tuple) => unknown,
    caller: Settlers<unknown>,
  ): Operation | undefined {
    const { key } = terms;
    if (key === undefined) return this.#operations.request(addressing, body, terms, read, caller);
    const reply = new Promise<Uint8Array>((resolve, reject) => {
      this.#operations.checkOpen();
      this.kept.call(addressing, { ...terms, key, body }, { resolve, reject }, (settlers) =>
        this.#operations.request(addressing, body, this.#forKey(key, terms), bytesOf, settlers),
      );
    });
    if (terms.onProgress !== undefined) this.#watchers.add(key, terms);
    return void reply
      .finally(() => this.#watchers.delete(key, terms))
      .then((bytes) => read(new Tuple(bytes)))
      .then(
        (result) => caller.resolve(result),
        (error: unknown) => caller.reject(error),
      );
  }

  #forKey<Terms>(key: string, terms: Terms): Terms & Pick<CallTerms, 'onProgress'> {
    const onProgress = (value: unknown): unknown =>
      Promise.all([...this.#watchers.get(key)].map(async (watcher) => await watcher.onProgress?.(value)));
    return { ...terms, onProgress };
  }

  #write(
    addressing: Addressing,
    body: Uint8Array,
    terms: WriteTerms,
    caller: Settlers<unknown>,
  ): Operation | undefined {
    const operations = this.#operations;
    const { key } = terms;
    const isRollout = terms.until === 'consumed' && addressing.kind === Kind.EVENT && addressing.method !== undefined;
    const rollOut = (given: WriteTerms, settlers: Settlers<void>): RollingOut =>
      new RollingOut(operations, operations.postForAnswers(addressing, body, given), given, settlers);
    if (key === undefined) {
      if (!isRollout) return operations.write(addressing, body, terms, caller);
      const operation: RollingOut = rollOut(
        terms,
        naming(caller, () => operation.record),
      );
      return operation;
    }
    operations.checkOpen();
    const start: Start = (settlers) =>
      isRollout
        ? rollOut(this.#forKey(key, outlastsWait ? { ...terms, timeoutMs: undefined } : terms), withoutReply(settlers))
        : operations.write(addressing, body, terms, withoutReply(settlers));
    // A retained call goes on after its timeout, and so does the counting of its answers.
    const outlastsWait = isRollout && Boolean(terms.event?.retain);
    if (outlastsWait) this.kept.call(addressing, { ...terms, key, body, timeoutMs: undefined }, UNHEARD, start);
    this.following(key, terms, caller, (waiter) => this.kept.call(addressing, { ...terms, key, body }, waiter, start));
    return undefined;
  }

  /** Has `caller` wait for the write with this key, by `attach`. If that is a roll-out, it hears of the devices. */
  following(
    key: string,
    watcher: Pick<WriteTerms, 'onProgress'>,
    caller: Settlers<Rollout | undefined>,
    attach: (waiter: Settlers<unknown>) => void,
  ): void {
    const named = naming(caller, () => this.kept.recordOf(key)?.rollout);
    const leave = (): Settlers<unknown> => {
      this.#watchers.delete(key, watcher);
      return named;
    };
    if (watcher.onProgress !== undefined) this.#watchers.add(key, watcher);
    try {
      attach({ resolve: () => leave().resolve(undefined), reject: (error) => leave().reject(error) });
    } catch (error) {
      leave();
      throw error;
    }
    const operation = this.#operations.find(this.kept.idOf(key) ?? '');
    if (operation instanceof RollingOut) operation.report();
  }

  #intercept<Terms extends CallTerms | WriteTerms, Result>(
    interceptors: Interceptors,
    subject: Subject,
    terms: Terms,
    caller: Settlers<Result>,
    start: (terms: Terms, settlers: Settlers<Result>, departure: Departure) => Operation | undefined,
  ): void {
    interceptors.outgoing(subject, terms, this.kept.idOf(terms.key), (departure) => {
      const settlers: Settlers<Result> = {
        resolve(value) {
          departure.end({ ok: true, value });
          caller.resolve(value);
        },
        reject(error) {
          departure.end({ ok: false, error });
          caller.reject(error);
        },
      };
      const operation = start({ ...terms, metadata: departure.metadata }, settlers, departure);
      departure.written(operation === undefined ? this.kept.idOf(terms.key) : publicId(operation.tuple));
    });
  }
}

/** A closure in its place would keep the call's arguments for as long as the call lasts. */
class Caller<Result> implements Settlers<Result> {
  readonly #reject: (error: unknown) => void;

  constructor(
    readonly resolve: (result: Result) => void,
    reject: (error: unknown) => void,
  ) {
    this.#reject = reject;
  }

  reject(error: unknown): void {
    this.#reject(asCallError(error));
  }
}

function promised<Result>(start: (caller: Settlers<Result>) => void): Promise<Result> {
  let caller: Settlers<Result> = UNHEARD;
  const promise = new Promise<Result>((resolve, reject) => (caller = new Caller(resolve, reject)));
  try {
    start(caller);
  } catch (error) {
    caller.reject(error);
  }
  return promise;
}

function withoutReply(settlers: Settlers<Uint8Array>): Settlers<void> {
  return { resolve: () => settlers.resolve(NO_BYTES), reject: (error) => settlers.reject(error) };
}

interface StubParts {
  readonly context: Context;
  readonly calls: Calls;
  readonly operations: Operations;
  readonly interceptors: Interceptors | undefined;
}

type StubMethod = (args: unknown, options?: CallOptions & WriteOptions) => unknown;

export function checkDescriptor(descriptor: InterfaceDescriptor, what: string): void {
  if (typeof descriptor !== 'object' || descriptor === null || !(descriptor.methods instanceof Map)) {
    throw invalid(
      `The first argument of ${what} is ${quote(descriptor)}. Give an interface from the code that "esperanto compile" wrote.`,
    );
  }
  if (descriptor.isLocal) {
    throw invalid(
      `${what} cannot use ${descriptor.name}: a local interface stays in one process. Remove "local" from its IDL.`,
    );
  }
}

export function isClientsCall({ kind }: Method): boolean {
  return kind === 'reqres' || kind === 'oneway';
}

/** The `reqres` and `oneway` methods of a peer, a group or a service. */
export function createClientStub<Stub>(
  parts: StubParts,
  descriptor: InterfaceDescriptor<Stub>,
  to: string,
  defaults?: StubOptions,
): Stub {
  parts.context.methods.use(descriptor);
  const isGroup = to.startsWith('group:');
  const { forRequests, forWrites } =
    defaults === undefined ? NO_DEFAULTS : checkStubOptions(defaults, parts.context.limits.leaseMs, isGroup);
  const stub = assemble<Stub>(descriptor, isClientsCall, (method) => {
    const target = { to, interface: method.interfaceName, method: method.name };
    if (method.kind === 'oneway') {
      if (isGroup) return toFleet(parts, method, { ...target, kind: Kind.EVENT }, forWrites);
      return withDefaults(oneWay(parts, method, { ...target, kind: Kind.ONEWAY }), forWrites);
    }
    if (!isGroup) return withDefaults(requestResponse(parts, method, { ...target, kind: Kind.REQUEST }), forRequests);
    const remedy = 'Call one peer, or make the method oneway or solres.';
    return () =>
      Promise.reject(
        invalid(`${descriptor.name}.${method.name} is reqres, which has one reply, but ${to} is a group. ${remedy}`),
      );
  });
  rememberAddress(stub, to);
  return stub;
}

function withDefaults(call: StubMethod, defaults: StubOptions | undefined): StubMethod {
  if (defaults === undefined) return call;
  return (args, options = {}) => {
    // What is no object is passed on, for the error that it gets.
    if (typeof options !== 'object' || options === null) return call(args, options);
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    const metadata = defaults.metadata &&
      options.metadata && { metadata: { ...defaults.metadata, ...options.metadata } };
    return call(args, { ...defaults, ...Object.fromEntries(given), ...metadata });
  };
}

/** The `notify` and `solres` methods, which reach whoever listens to the peer `source` of this device. */
export function createServerStub<Stub>(
  parts: StubParts,
  descriptor: InterfaceDescriptor<unknown, unknown, Stub>,
  source: string,
  service?: string,
): Stub {
  parts.context.methods.use(descriptor);
  return assemble<Stub>(
    descriptor,
    (method) => !isClientsCall(method),
    (method) => {
      const target = { to: '', interface: method.interfaceName, method: method.name, source, service };
      if (method.kind === 'notify') return toFleet(parts, method, { ...target, kind: Kind.EVENT });
      return solicitResponse(parts, method, { ...target, kind: Kind.SOLICIT });
    },
  );
}

/** The compiler derives a stub's type and its descriptor from one interface, and vouches that they agree. */
function assemble<Stub>(
  descriptor: InterfaceDescriptor,
  includes: (method: Method) => boolean,
  build: (method: Method) => StubMethod,
): Stub & object;
function assemble(
  descriptor: InterfaceDescriptor,
  includes: (method: Method) => boolean,
  build: (method: Method) => StubMethod,
): object {
  const methods = [...descriptor.methods.values()].filter(includes);
  return Object.fromEntries(methods.map((method) => [method.name, build(method)]));
}

function requestResponse({ context, calls }: StubParts, method: Method, addressing: Addressing): StubMethod {
  const read = replyReader(method, addressing);
  const termsOf = (options?: CallOptions): CallTerms => checkCallOptions(options, method, context.limits.leaseMs);
  let defaults: CallTerms | undefined;
  return (args, options) =>
    calls.request(addressing, args, read, () => [
      encodeArguments(method, args),
      options === undefined ? (defaults ??= termsOf()) : termsOf(options),
    ]);
}

function oneWay({ context, calls }: StubParts, method: Method, addressing: Addressing): StubMethod {
  return (args, options) =>
    calls.write(method.kind, () => [
      addressing,
      encodeArguments(method, args),
      checkWriteOptions(options, method, context.limits.leaseMs),
      args,
    ]);
}

/** A `FleetMethod`. Clearing takes the method's own route, so the policy judges it as it would the call. */
function toFleet(
  { context, calls }: StubParts,
  method: Method,
  addressing: Addressing,
  defaults?: StubOptions & FleetOptions,
): StubMethod {
  const { name, kind, priority } = method;
  const call: StubMethod = (args, options) =>
    calls.write(kind, () => [
      addressing,
      encodeArguments(method, args),
      checkFleetOptions(options, method, context.limits.leaseMs),
      args,
    ]);
  const clear = (key: unknown = defaults?.retain ?? true, options: WriteOptions = {}): Promise<void> =>
    calls.write(kind, () => {
      checkOptionNames(options, ['timeout', 'signal', 'priority'], 'clear');
      const terms = checkWriteOptions(options, { name, priority }, context.limits.leaseMs);
      const event = { ...NO_HEADER, retain: checkRetain(key === true ? name : key), clears: true };
      return [addressing, NO_BYTES, { ...terms, event }, {}];
    });
  return Object.assign(withDefaults(call, defaults), { clear });
}

/** For tools, whose stubs have no types. */
export function clearRetained(method: unknown, key: string, options: WriteOptions): unknown {
  if (typeof method === 'function' && 'clear' in method && typeof method.clear === 'function')
    return Reflect.apply(method.clear, method, [key, options]);
  throw invalid('Only a notification or a group call is retained, so there is nothing to clear.');
}

function solicitResponse(
  { context, operations, interceptors }: StubParts,
  method: Method,
  addressing: Addressing,
): StubMethod {
  const read = replyReader(method, addressing);
  return (args, options) => {
    const body = encodeArguments(method, args);
    const terms = checkCallOptions(options, method, context.limits.leaseMs);
    if (terms.key !== undefined)
      throw invalid(`${method.name} is solres, whose answers are not kept. Leave out the key.`);
    if (terms.onProgress !== undefined)
      throw invalid(`${method.name} is solres, which reports no progress. Leave out onProgress.`);
    const start = (departure?: Departure): RollCall<unknown> => {
      const passed = departure === undefined ? terms : { ...terms, metadata: departure.metadata };
      return startRollCall(read, (listener) => operations.solicit(addressing, body, passed, listener), departure);
    };
    return interceptors?.outgoing({ style: 'solres', addressing, args }, terms, undefined, start) ?? start();
  };
}

function encodeArguments(method: Method, args: unknown): Uint8Array {
  const option =
    method.parameters.size === 0
      ? [...WRITE_OPTIONS, 'onProgress', 'retain'].find((name) => name in Object(args))
      : undefined;
  if (option !== undefined) {
    throw invalid(
      `${method.name} has no parameters, and "${option}" is an option. Options come second: ${method.name}({}, { ${option} }).`,
    );
  }
  return encodeBody((writer) => method.writeArguments(writer, args));
}

export function replyReader(method: Method, addressing: Addressing): (reply: Tuple) => unknown {
  return (reply) => {
    const { failure, body } = reply;
    let exception: Error | undefined;
    try {
      if (failure === undefined) return method.readResult(body);
      if (failure.exception !== '') exception = method.readException(failure.exception, body);
    } catch (error) {
      throw unreadable(addressing, error);
    }
    throw exception ?? errorOf(failure);
  };
}
