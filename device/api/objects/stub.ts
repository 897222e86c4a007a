import { invalid, quote } from '../../../shared/base/errors.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import type { InterfaceDescriptor, Method } from '../../../shared/protocol/interface.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import { rememberAddress } from '../../../shared/protocol/values/wire.js';
import {
  type CallOptions,
  type CallTerms,
  checkCallOptions,
  checkWriteOptions,
  WRITE_OPTIONS,
  type WriteOptions,
} from '../../core/call-options.js';
import { type DeliveryLayer, encodeBody } from '../../core/delivery-layer.js';
import type { Addressing } from '../../core/flows.js';
import { errorOf, unreadable } from '../../core/request.js';
import type { Departure } from '../interceptors/interceptors.js';
import { type RollCall, startRollCall } from './roll-call.js';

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

/** The `reqres` and `oneway` methods of a peer or a group. */
export function createClientStub<Stub>(layer: DeliveryLayer, descriptor: InterfaceDescriptor<Stub>, to: string): Stub {
  const isGroup = to.startsWith('group:');
  const stub = assemble<Stub>(descriptor, isClientsCall, (method) => {
    const target = { to, interface: method.interfaceName, method: method.name };
    if (method.kind === 'oneway') return oneWay(layer, method, { ...target, kind: isGroup ? Kind.EVENT : Kind.ONEWAY });
    if (!isGroup) return requestResponse(layer, method, { ...target, kind: Kind.REQUEST });
    const remedy = 'Call one peer, or make the method oneway or solres.';
    return () =>
      Promise.reject(
        invalid(`${descriptor.name}.${method.name} is reqres, which has one reply, but ${to} is a group. ${remedy}`),
      );
  });
  rememberAddress(stub, to);
  return stub;
}

/** The `notify` and `solres` methods, which reach whoever listens to the peer `source` of this device. */
export function createServerStub<Stub>(
  layer: DeliveryLayer,
  descriptor: InterfaceDescriptor<unknown, unknown, Stub>,
  source: string,
): Stub {
  return assemble<Stub>(
    descriptor,
    (method) => !isClientsCall(method),
    (method) => {
      const target = { to: '', interface: method.interfaceName, method: method.name, source };
      if (method.kind === 'notify') return oneWay(layer, method, { ...target, kind: Kind.EVENT });
      return solicitResponse(layer, method, { ...target, kind: Kind.SOLICIT });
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

function requestResponse({ context, calls }: DeliveryLayer, method: Method, addressing: Addressing): StubMethod {
  const read = replyReader(method, addressing);
  const termsOf = (options?: CallOptions): CallTerms => checkCallOptions(options, method, context.limits.leaseMs);
  let defaults: CallTerms | undefined;
  return (args, options) =>
    calls.request(addressing, args, read, () => [
      encodeArguments(method, args),
      options === undefined ? (defaults ??= termsOf()) : termsOf(options),
    ]);
}

function oneWay({ context, calls }: DeliveryLayer, method: Method, addressing: Addressing): StubMethod {
  return (args, options) =>
    calls.write(method.kind, () => [
      addressing,
      encodeArguments(method, args),
      checkWriteOptions(options, method, context.limits.leaseMs),
      args,
    ]);
}

function solicitResponse({ context, operations }: DeliveryLayer, method: Method, addressing: Addressing): StubMethod {
  const read = replyReader(method, addressing);
  return (args, options) => {
    const body = encodeArguments(method, args);
    const terms = checkCallOptions(options, method, context.limits.leaseMs);
    if (terms.key !== undefined)
      throw invalid(`${method.name} is solres, whose answers are not kept. Leave out the key.`);
    const start = (departure?: Departure): RollCall<unknown> => {
      const passed = departure === undefined ? terms : { ...terms, metadata: departure.metadata };
      return startRollCall(read, (listener) => operations.solicit(addressing, body, passed, listener), departure);
    };
    return context.interceptors?.outgoing({ style: 'solres', addressing, args }, terms, undefined, start) ?? start();
  };
}

function encodeArguments(method: Method, args: unknown): Uint8Array {
  const option = method.parameters.size === 0 ? WRITE_OPTIONS.find((name) => name in Object(args)) : undefined;
  if (option !== undefined) {
    throw invalid(
      `${method.name} has no parameters, and "${option}" is an option. Options come second: ${method.name}({}, { ${option} }).`,
    );
  }
  return encodeBody((writer) => method.writeArguments(writer, args));
}

function replyReader(method: Method, addressing: Addressing): (reply: Tuple) => unknown {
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
