import { EsperantoError, quote } from '../../../shared/base/errors.js';
import { decodeMetadata, encodeMetadata } from '../../../shared/protocol/metadata.js';
import { NO_BYTES } from '../../../shared/protocol/tuple.js';
import type { Call } from '../../core/call.js';
import type { CallTerms } from '../../core/call-options.js';
import type { Addressing } from '../../core/flows.js';
import { invoke } from '../../core/runner.js';
import { Observers } from './observers.js';
import type { CallDescription, CallOutcome, CallStyle, IncomingCall, Interceptor, OutgoingCall } from './types.js';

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
    { key, metadata = NO_BYTES }: Pick<CallTerms, 'key' | 'metadata'>,
    keptId: string | undefined,
    write: (departure: Departure) => Result,
  ): Result {
    const observers = new Observers();
    let [encoded, id, isOpen] = [metadata, keptId, true];
    const call: OutgoingCall = {
      ...this.#describe(subject, this.#device),
      key,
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
      return write({ metadata: encoded, written: (given) => (id = given), end: (outcome) => observers.end(outcome) });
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
    const { id, from, key, age, late, redelivered, degree, metadata } = call;
    const incoming: IncomingCall = {
      ...this.#describe(subject, from),
      id,
      key,
      age,
      late,
      redelivered,
      degree,
      metadata,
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
