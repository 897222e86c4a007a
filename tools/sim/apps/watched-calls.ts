import { AsyncQueue } from '../../../device/api/async-queue.js';
import { DEFAULT_TIMEOUT_MS, type WriteOptions } from '../../../device/api/call-options.js';
import type { KeyOptions } from '../../../device/api/events/event-keys.js';
import type { Answer, RollCall } from '../../../device/api/roll-call.js';
import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import type { HopTap, Tap } from '../../../shared/protocol/hop.js';
import { DeclaredException, type InterfaceDescriptor } from '../../../shared/protocol/interface.js';
import { topicsOf } from '../../../shared/protocol/topics.js';
import { publicId, type TupleFields } from '../../../shared/protocol/tuple.js';
import type { Ending } from '../check/trace.js';
import { isAnswered, type Style } from '../plan.js';
import type { AppSighting } from './translator.js';

export function endingOf(thrown: unknown): Ending {
  const message = messageOf(thrown);
  if (thrown instanceof EsperantoError) return { ok: false, code: thrown.code, mayHaveRun: thrown.mayHaveRun, message };
  return { ok: false, mayHaveRun: true, message };
}

type Options = (WriteOptions & KeyOptions) | undefined;

/** Its method's style decides which of the two it returns. */
type StubMethod = (args: unknown, options: Options) => Promise<unknown> & RollCall<unknown>;

interface Outgoing {
  readonly style: Style;
  readonly address: string;
  readonly method: string;
  readonly options: Options;
  /** Set once the call is on record. One that does not fit its interface, or that repeats a key, never is. */
  order?: number;
}

/** Reports the calls that an application makes, and how each ends. It changes none of them. */
export class WatchedCalls {
  readonly #report: (sighting: AppSighting) => void;
  #making: Outgoing | undefined;
  #made = 0;

  constructor(report: (sighting: AppSighting) => void) {
    this.#report = report;
  }

  /** The device has put a tuple in its outbox: that of the call being made, if there is one. */
  written(tuple: TupleFields): void {
    if (this.#making !== undefined && this.#making.order === undefined) this.#record(this.#making, tuple);
  }

  /** Changes the stub in place, because it also stands for its peer when it is passed as a reference. */
  watchStub(descriptor: InterfaceDescriptor, stub: unknown, address: string): void {
    if (typeof stub !== 'object' || stub === null) return;
    for (const { name: method, kind: style } of descriptor.methods.values()) {
      const original: unknown = Object.hasOwn(stub, method) ? Reflect.get(stub, method) : undefined;
      if (!isStubMethod(original)) continue;
      const watched = (args: unknown, options: Options): unknown => {
        const call = { style, address, method, options };
        if (style === 'solres') return this.#rollCall(call, () => original(args, options));
        return this.promised(call, () => original(args, options));
      };
      Reflect.set(stub, method, Object.assign(watched, original));
    }
  }

  /** The promise is a new one, so that a failure which the application ignores is still an unhandled rejection. */
  async promised<Result>(call: Outgoing, make: () => Promise<Result>): Promise<Result> {
    const answered = (): void => {
      if (call.style === 'reqres') this.#answered(call, call.address.replace(/\/.*/, ''));
    };
    try {
      const result = await this.#make(call, make);
      answered();
      this.#ended(call, { ok: true, queued: call.options?.until === 'queued' });
      return result;
    } catch (thrown) {
      if (thrown instanceof DeclaredException) {
        answered();
        this.#ended(call, { ok: true });
      } else this.#failed(call, thrown);
      throw thrown;
    }
  }

  /** Answers are read as they come, however slowly the application reads them. */
  #rollCall(call: Outgoing, make: () => RollCall<unknown>): RollCall<unknown> {
    const rollCall = this.#make(call, make);
    const source = rollCall[Symbol.asyncIterator]();
    let abandoned = false;
    const answers = new AsyncQueue<Answer<unknown>>(() => {
      abandoned = true;
      void source.return?.();
    });
    const relay = async (): Promise<void> => {
      for await (const answer of rollCall) {
        if (answer.ok || answer.error instanceof DeclaredException || hadStarted(answer.error)) {
          this.#answered(call, answer.from);
        }
        answers.push(answer);
      }
      this.#ended(call, { ok: true, waived: abandoned });
      answers.end();
    };
    relay().catch((thrown: Error) => {
      this.#failed(call, thrown);
      answers.end(thrown);
    });
    return {
      [Symbol.asyncIterator]: () => answers,
      get summary() {
        return rollCall.summary;
      },
    };
  }

  #make<Result>(call: Outgoing, make: () => Result): Result {
    this.#making = call;
    try {
      return make();
    } finally {
      this.#making = undefined;
    }
  }

  #record(call: Outgoing, tuple?: TupleFields): void {
    const { style, address, method, options } = call;
    const leaseMs = tuple?.leaseMs ?? DEFAULT_TIMEOUT_MS;
    // Keys narrow an audience in ways that the checker does not follow.
    const topics = tuple === undefined || options?.keys !== undefined ? [] : audienceTopicsOf(tuple);
    const isDirect = (style === 'reqres' || style === 'oneway') && !address.startsWith('group:');
    this.#report({
      kind: 'app called',
      order: (call.order = this.#made++),
      id: tuple && publicId(tuple),
      style,
      address,
      method,
      leaseMs,
      timeoutMs: options?.timeout ?? (isAnswered(style) ? DEFAULT_TIMEOUT_MS : leaseMs),
      payloadBytes: tuple?.body.length ?? 0,
      priority: tuple?.route.priority ?? options?.priority ?? 'normal',
      replace: tuple?.route.replace || undefined,
      hasAffinity: options?.affinity !== undefined,
      event: isDirect ? undefined : { topics, body: Uint8Array.from(tuple?.body ?? []) },
    });
  }

  #answered({ order }: Outgoing, from: string): void {
    if (order !== undefined) this.#report({ kind: 'app answered', order, from });
  }

  #failed(call: Outgoing, thrown: unknown): void {
    const code = thrown instanceof EsperantoError ? thrown.code : undefined;
    if (call.order === undefined && code === 'resource_exhausted') this.#record(call);
    // A write that times out is withdrawn. Other codes are an answer, a refusal or the application's own doing.
    const waived = code !== 'deadline_exceeded' || (!isAnswered(call.style) && call.options?.timeout !== undefined);
    this.#ended(call, { ...endingOf(thrown), waived });
  }

  #ended({ order }: Outgoing, ending: Ending): void {
    if (order !== undefined) this.#report({ kind: 'app ended', order, ending });
  }
}

function isStubMethod(member: unknown): member is StubMethod {
  return typeof member === 'function';
}

function hadStarted(error: Error): boolean {
  return error instanceof EsperantoError && error.mayHaveRun;
}

/** A group may have members that serve other interfaces, and a call is not meant for those. */
export function groupTopic(interfaceName: string, group: string): string {
  return `${interfaceName} ${group}`;
}

function audienceTopicsOf({ route }: TupleFields): string[] {
  return route.to === '' ? topicsOf(route) : [groupTopic(route.interface, route.to)];
}

const ignore = (): void => {};
const UNWATCHED_HOP: HopTap = { sent: ignore, arrived: ignore, receipt: ignore };

/** A tap that tells `onWritten` of each new tuple, before any other tap hears of it. */
export function tapWrites(onWritten: Tap['written'] | undefined, other?: Tap): Tap | undefined {
  if (onWritten === undefined) return other;
  return {
    hop: (peer) => other?.hop(peer) ?? UNWATCHED_HOP,
    outbox: (size) => other?.outbox(size),
    written(tuple) {
      onWritten(tuple);
      other?.written(tuple);
    },
  };
}
