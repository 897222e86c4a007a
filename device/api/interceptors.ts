import { platform } from '#platform';
import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import type { Priority } from '../../shared/base/pipe.js';
import { editDistance } from '../../shared/base/spelling.js';
import type { MethodKind } from '../../shared/protocol/interface.js';
import { decodeMetadata, encodeMetadata, type Metadata } from '../../shared/protocol/metadata.js';
import { NO_BYTES } from '../../shared/protocol/tuple.js';
import { warn } from '../core/events.js';
import { type Call, invoke, isThenable } from '../core/handlers.js';
import type { CallTerms } from '../core/operations.js';
import type { Addressing } from '../core/outbox.js';

/** `event` is for `publish` and `subscribe`, `tuple` for those of `device.space`. A later release may add to the set. */
export type CallStyle = MethodKind | 'event' | 'tuple' | (string & {});

/** What an interceptor is told of a call in either direction. */
export interface CallDescription {
  readonly style: CallStyle;
  /** The scoped name of the interface that declares the method. Both are empty for an event or a tuple. */
  readonly interface: string;
  readonly method: string;
  /** The id of the device on which the interceptor runs. */
  readonly device: string;
  /** The sending device's id. */
  readonly from: string;
  /** The peer, device, group or space that is addressed. Empty for `notify`, `solres` and events. */
  readonly to: string;
  /** For `notify` and `solres`, the address of the server that sends it. Otherwise empty. */
  readonly source: string;
  /** The method's arguments, the event's attributes or the tuple's params. */
  readonly args: unknown;
  readonly metadata: Metadata;
}

export interface OutgoingCall extends CallDescription {
  /** What the handler sees as `call.id`. A call gets it when it is written, right after the `outgoing` hooks. */
  readonly id: string | undefined;
  readonly key: string | undefined;
  readonly priority: Priority;
  /** Adds or replaces an entry. Throws, and changes nothing, if that breaks a limit or the call has been written. */
  setMetadata(key: string, value: string): void;
}

export interface IncomingCall extends CallDescription, Call {}

export type CallOutcome =
  { readonly ok: true; readonly value: unknown } | { readonly ok: false; readonly error: unknown };

export interface CallObserver {
  /** Called once, when the call has ended. Nothing waits for it, and it cannot change the outcome. */
  ended?(outcome: CallOutcome): unknown;
  /** For an outgoing call with `onProgress`: hears each value just before that does. */
  progressed?(value: unknown): unknown;
}

export interface HandlerObserver extends CallObserver {
  /** Sets the context that the handler runs in, as `AsyncLocalStorage.run` does. It must call `run` before it returns. */
  around?(run: () => void): void;
}

/** Both hooks are synchronous, so they cannot change the order of calls. Throwing an `EsperantoError` refuses the call. */
export interface Interceptor {
  /** Runs just before a call is written. */
  outgoing?(call: OutgoingCall): CallObserver | void;
  /** Runs just before a handler starts. */
  incoming?(call: IncomingCall): HandlerObserver | void;
}

/** The call to intercept. */
export interface Subject {
  readonly style: CallStyle;
  readonly addressing: Omit<Addressing, 'kind'>;
  readonly args: unknown;
}

/** An outgoing call that the interceptors have let through. */
export interface Departure {
  readonly metadata: Uint8Array;
  written(id: string | undefined): void;
  /** The same listener, which tells the observers first. */
  hearing(onProgress: CallTerms['onProgress']): CallTerms['onProgress'];
  end(outcome: CallOutcome): void;
}

/** What becomes of an incoming call. Exactly one of these is called. */
export interface Endings {
  /** Returns the error that the caller gets instead, if the result cannot be sent. */
  returned(result: unknown): EsperantoError | void;
  threw(error: unknown): void;
  refused(error: EsperantoError): void;
}

/** Takes calls through a device's interceptors. A device with none has no such object, and pays nothing. */
export class Interceptors {
  readonly #device: string;
  readonly #interceptors: readonly Interceptor[];

  constructor(device: string, interceptors: readonly Interceptor[]) {
    this.#device = device;
    this.#interceptors = interceptors;
  }

  /** Calls `write` at once, or throws the refusal. `keptId` is that of an earlier call with the same key. */
  outgoing<Result>(
    subject: Subject,
    { key, priority = 'normal', metadata = NO_BYTES }: Pick<CallTerms, 'key' | 'priority' | 'metadata'>,
    keptId: string | undefined,
    write: (departure: Departure) => Result,
  ): Result {
    const observers = new Observers();
    let [encoded, id, isOpen] = [metadata, keptId, true];
    const call: OutgoingCall = {
      ...this.#describe(subject, this.#device),
      key,
      priority,
      get id() {
        return id;
      },
      get metadata() {
        return decodeMetadata(encoded);
      },
      setMetadata(name, value) {
        if (!isOpen) {
          const message = `It is too late to set the metadata ${quote(name)}. Do it before the "outgoing" hook returns.`;
          throw new EsperantoError('failed_precondition', message);
        }
        encoded = encodeMetadata({ ...decodeMetadata(encoded), [name]: value });
      },
    };
    try {
      for (const interceptor of this.#interceptors) observers.add(interceptor.outgoing?.(call));
    } catch (thrown) {
      throw observers.refuse(thrown, keptId !== undefined);
    } finally {
      isOpen = false;
    }
    try {
      return write({
        metadata: encoded,
        written: (given) => (id = given),
        hearing: (onProgress) => onProgress && ((value) => observers.progressed(value, onProgress)),
        end: (outcome) => observers.end(outcome),
      });
    } catch (error) {
      observers.end({ ok: false, error });
      throw error;
    }
  }

  /** Starts the handler at once or never. `mayHaveRun` is what a refusal has to say. */
  incoming(
    subject: Subject,
    call: Call,
    mayHaveRun: boolean,
    handler: () => unknown,
    endings: Endings,
  ): Promise<void> | undefined {
    const observers = new Observers();
    const { id, from, roles, key, retryOf, priority, age, late, redelivered, degree, metadata } = call;
    const incoming: IncomingCall = {
      ...this.#describe(subject, from),
      id,
      roles,
      key,
      retryOf,
      priority,
      age,
      late,
      retained: call.retained,
      redelivered,
      degree,
      metadata,
      progress: (value) => call.progress(value),
      retryAfter: call.retryAfter,
      get signal() {
        return call.signal;
      },
    };
    let ending: () => unknown;
    try {
      for (const interceptor of this.#interceptors) observers.add(interceptor.incoming?.(incoming));
      ending = observers.surround(handler);
    } catch (thrown) {
      return void endings.refused(observers.refuse(thrown, mayHaveRun));
    }
    return invoke(
      ending,
      (value) => {
        const error = endings.returned(value);
        observers.end(error === undefined ? { ok: true, value } : { ok: false, error });
      },
      (error) => {
        endings.threw(error);
        observers.end({ ok: false, error });
      },
    );
  }

  #describe({ style, addressing, args }: Subject, from: string): Omit<CallDescription, 'metadata'> {
    const { to, interface: name = '', method = '', source } = addressing;
    return {
      style,
      interface: name,
      method,
      device: this.#device,
      from,
      to,
      source: source ? `${from}/${source}` : '',
      args,
    };
  }
}

/** What the interceptors' hooks returned for one call. */
export class Observers {
  readonly #observers: HandlerObserver[] = [];
  #hasEnded = false;

  /** Throws for a promise: a check that has not finished must not count as passed. */
  add(observer: HandlerObserver | void): void {
    if (isThenable(observer)) {
      observer.then(undefined, () => {});
      throw new Error(`it returned a promise. ${MUST_NOT_WAIT}`);
    }
    if (typeof observer === 'object' && observer !== null) this.#observers.push(observer);
  }

  /** Runs the handler inside every `around`. Returns a function that ends as it did, or throws if it did not start. */
  surround(handler: () => unknown): () => unknown {
    let ending: (() => unknown) | undefined;
    let mayStart = true;
    const start = (): void => {
      if (!mayStart) return;
      mayStart = false;
      try {
        const result = handler();
        ending = () => result;
      } catch (error) {
        ending = () => {
          throw error;
        };
      }
    };
    const enter = (index: number): void => {
      const observer = this.#observers[index];
      if (observer === undefined) start();
      else if (observer.around === undefined) enter(index + 1);
      else {
        const result: unknown = observer.around(() => enter(index + 1));
        if (isThenable(result)) result.then(undefined, warnOf('around'));
      }
    };
    try {
      enter(0);
    } catch (error) {
      if (ending === undefined) throw error;
      warnOf('around')(error);
    } finally {
      mayStart = false;
    }
    if (ending === undefined) throw new Error(`its "around" returned without calling run. ${MUST_NOT_WAIT}`);
    return ending;
  }

  progressed(value: unknown, onProgress: (value: unknown) => unknown): unknown {
    for (const observer of this.#observers)
      void invoke(
        () => observer.progressed?.(value),
        () => {},
        warnOf('progressed'),
      );
    return onProgress(value);
  }

  /** Tells each observer once, the innermost first, and never from inside the protocol's own work. */
  end(outcome: CallOutcome): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    for (const observer of this.#observers.toReversed()) {
      Promise.resolve()
        .then(() => observer.ended?.(outcome))
        .catch(warnOf('ended'));
    }
  }

  /** Ends the call for what a hook threw. The hook chooses the code and message, but not `mayHaveRun`. */
  refuse(thrown: unknown, mayHaveRun: boolean): EsperantoError {
    const code = thrown instanceof EsperantoError ? thrown.code : 'internal';
    const message = thrown instanceof EsperantoError ? thrown.message : `An interceptor failed: ${messageOf(thrown)}`;
    const error = new EsperantoError(String(code), message, { mayHaveRun, cause: thrown });
    this.end({ ok: false, error });
    return error;
  }
}

function warnOf(hook: string): (error: unknown) => void {
  return (error) => warn(`An interceptor's "${hook}" failed`, error);
}

const MOST_INTERCEPTORS = 64;
const MOST_TYPING_SLIPS = 2;

export const MUST_NOT_WAIT =
  'A hook that waited would let later calls overtake. Do the waiting in the caller or handler.';

export function checkInterceptors(interceptors: readonly Interceptor[] = []): readonly Interceptor[] {
  const given: unknown = interceptors;
  if (!Array.isArray(given) || given.length > MOST_INTERCEPTORS) {
    throw invalid(`interceptors is ${quote(given)}. Give an array of at most ${MOST_INTERCEPTORS}.`);
  }
  return Array.from(interceptors, (interceptor, index) => {
    checkHooks(interceptor, `interceptors[${index}]`);
    return interceptor;
  });
}

function checkHooks(interceptor: unknown, what: string): void {
  const names = ['outgoing', 'incoming'];
  const hookOf = (name: string): unknown =>
    typeof interceptor === 'object' && interceptor !== null ? Reflect.get(interceptor, name) : undefined;
  if (names.every((name) => hookOf(name) === undefined)) {
    throw invalid(`${what} is ${quote(interceptor)} with no hook. Give an object with "outgoing", "incoming" or both.`);
  }
  for (const name of names) {
    const hook = hookOf(name);
    if (hook === undefined) refuseMisspelling(interceptor, name, what);
    if (platform.types.isAsyncFunction(hook)) throw invalid(`${what}.${name} is async. ${MUST_NOT_WAIT}`);
    if (hook !== undefined && typeof hook !== 'function')
      throw invalid(`${what}.${name} is ${quote(hook)}. Give a function.`);
  }
}

/** An interceptor may have members of its own, but a guard under a misspelt name would silently let everything in. */
function refuseMisspelling(interceptor: unknown, hook: string, what: string): void {
  for (let at = interceptor; typeof at === 'object' && at !== null; at = Reflect.getPrototypeOf(at)) {
    const slip = Object.getOwnPropertyNames(at).find((name) => editDistance(name, hook) <= MOST_TYPING_SLIPS);
    if (slip !== undefined && slip !== hook)
      throw invalid(`${what} has no hook ${quote(slip)}. Did you mean "${hook}"?`);
  }
}
