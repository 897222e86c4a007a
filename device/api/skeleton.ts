import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import type { InterfaceDescriptor, Method } from '../../shared/protocol/interface.js';
import { NO_BYTES } from '../../shared/protocol/tuple.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import type { Consumer } from '../core/event-inbox.js';
import { type Call, invoke, type Job, type RunningCall, type Starter, type TakeBack } from '../core/handlers.js';
import type { IsNews } from '../core/registration.js';
import type { DeviceParts } from './parts.js';
import { unreadableArguments } from './plain-handler.js';

type Parts = Pick<DeviceParts, 'context' | 'inbox' | 'outbox' | 'interceptors'>;

interface Implementation {
  readonly method: Method;
  readonly handle: (args: unknown, call: Call) => unknown;
}

/** Turns the tuples of one role of an interface into calls of its handlers, and what those return into replies. */
export class Skeleton implements Consumer {
  readonly #parts: Parts;
  readonly #interfaceName: string;
  /** Its own name, and those under which its inherited methods travel. */
  readonly #names: ReadonlySet<string>;
  readonly #implementations = new Map<string, Implementation>();
  readonly #runner: Starter;

  /** Throws unless `handlers` has a function for each method that `includes` picks. */
  constructor(
    parts: Parts,
    descriptor: InterfaceDescriptor,
    includes: (method: Method) => boolean,
    handlers: unknown,
    runner: Starter,
  ) {
    this.#parts = parts;
    this.#interfaceName = descriptor.name;
    const methods = [...descriptor.methods.values()];
    this.#names = new Set([descriptor.name, ...methods.map((method) => method.interfaceName)]);
    this.#runner = runner;
    if (typeof handlers !== 'object' || handlers === null) {
      throw invalid(
        `The handlers for ${descriptor.name} are ${quote(handlers)}. Give an object with a function for each method.`,
      );
    }
    for (const method of methods.filter(includes)) {
      const handler: unknown = Reflect.get(handlers, method.name);
      if (typeof handler !== 'function' || handler === Reflect.get(Object.prototype, method.name)) {
        throw invalid(`There is no handler for ${descriptor.name}.${method.name}. Add a function of that name.`);
      }
      this.#implementations.set(method.name, {
        method,
        handle: (args, call): unknown => handler.call(handlers, args, call),
      });
    }
  }

  take(delivery: Delivery, degree = 1, isNews?: IsNews): void {
    const { inbox } = this.#parts;
    const { route } = delivery.tuple;
    // A group may have members that serve other interfaces.
    if (route.isEvent && !this.#names.has(route.interface)) inbox.passOver(delivery);
    else if (isNews === undefined) this.#runner.push(delivery, this.#run, degree);
    else {
      const job: Job = (_, call) => {
        if (isNews()) return this.#run(delivery, call);
        return void (wantsReply(delivery) && inbox.reply(delivery, NO_BYTES));
      };
      this.#runner.push(delivery, job, degree);
    }
  }

  stop(takeBack: TakeBack): void {
    this.#runner.stop(takeBack);
  }

  readonly #run: Job = (delivery, call) => {
    const { route, body } = delivery.tuple;
    const implementation = this.#implementations.get(route.method);
    // The policy judged the call by this name, so no other in the family may stand in for it.
    if (implementation?.method.interfaceName !== route.interface) {
      const message = `${route.isEvent ? this.#parts.context.id : route.to} implements ${this.#interfaceName}, without ${route.interface}.${route.method}. Check the address, or upgrade that device.`;
      return void this.#turnAway(delivery, call, new EsperantoError('unimplemented', message));
    }
    const { method, handle } = implementation;
    call.isOneWay = method.kind === 'oneway' || method.kind === 'notify';
    let args: unknown;
    try {
      args = method.readArguments(body);
    } catch (error) {
      return void this.#turnAway(delivery, call, unreadableArguments(error));
    }
    const handler = (): unknown => handle(args, call);
    const returned = (result: unknown): EsperantoError | undefined => this.#returned(delivery, call, method, result);
    const threw = (thrown: unknown): void => this.#threw(delivery, call, method, thrown);
    const { interceptors } = this.#parts;
    if (interceptors === undefined) return invoke(handler, returned, threw);
    const mayHaveRun = call.redelivered || delivery.note.subscriptions.length > 1;
    const refused = (error: EsperantoError): void => {
      // Anything else that an interceptor throws is its own bug, whose stack can show only here.
      if (wantsReply(delivery) && !(error.cause instanceof EsperantoError)) this.#report(delivery, call, error.cause);
      this.#turnAway(delivery, call, error);
    };
    const subject = { style: method.kind, addressing: route, args };
    return interceptors.incoming(subject, call, mayHaveRun, handler, { returned, threw, refused });
  };

  /** Returns the error that was sent instead, if the result could not be. */
  #returned(delivery: Delivery, call: RunningCall, method: Method, result: unknown): EsperantoError | undefined {
    const { inbox, outbox } = this.#parts;
    if (!wantsReply(delivery) || call.retryAfterMs !== undefined) return undefined;
    try {
      const body = encodeBody((writer) => method.writeResult(writer, result));
      outbox.checkSize(body);
      return void inbox.reply(delivery, body);
    } catch (error) {
      return this.#couldNotAnswer(delivery, call, error);
    }
  }

  #threw(delivery: Delivery, call: RunningCall, method: Method, thrown: unknown): void {
    const { inbox, outbox } = this.#parts;
    if (call.retryAfterMs !== undefined) return this.#report(delivery, call, thrown);
    try {
      let exception: string | undefined;
      const body = encodeBody((writer) => wantsReply(delivery) && (exception = method.writeException(writer, thrown)));
      if (exception === undefined) {
        // The caller gets no stack, so this is the only place where one can show.
        this.#report(delivery, call, thrown);
        return inbox.threw(delivery, thrown);
      }
      outbox.checkSize(body);
      // A caller with an older interface, which lacks the exception, gets the code and message.
      inbox.reply(delivery, body, { code: 'unknown', message: messageOf(thrown), exception, mayHaveRun: true });
    } catch (error) {
      this.#couldNotAnswer(delivery, call, error);
    }
  }

  /** A result that does not fit is the handler's mistake, not the caller's. Its message may quote the result. */
  #couldNotAnswer(delivery: Delivery, call: Call, error: unknown): EsperantoError {
    const { context, inbox } = this.#parts;
    const isTooLarge = error instanceof EsperantoError && error.code === 'resource_exhausted';
    const fault = new EsperantoError(isTooLarge ? error.code : 'internal', messageOf(error), { mayHaveRun: true });
    if (context.isInRealm && !isTooLarge) this.#report(delivery, call, error);
    const message = isTooLarge ? fault.message : inbox.disclose(delivery.tuple, fault);
    inbox.reply(delivery, NO_BYTES, { code: fault.code, message, exception: '', mayHaveRun: true });
    return fault;
  }

  #turnAway(delivery: Delivery, call: Call, error: EsperantoError): void {
    if (!wantsReply(delivery)) this.#report(delivery, call, error);
    this.#parts.inbox.turnAway(delivery, error, call);
  }

  #report({ tuple }: Delivery, { id, from }: Call, error: unknown): void {
    this.#parts.context.emit('handlerError', { id, from, method: tuple.route.method, error });
  }
}

function wantsReply({ tuple: { route } }: Delivery): boolean {
  return route.kind === Kind.REQUEST || route.kind === Kind.SOLICIT;
}
