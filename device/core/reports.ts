import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { MESSAGE_SLACK_BYTES, MIB } from '../../shared/base/limits.js';
import { firstChannelOf } from '../../shared/base/pipe.js';
import { type Attempt, type Letter, LetterSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { Sink } from '../../shared/protocol/hop.js';
import { MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { NO_BYTES, Tuple } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';

/** The letters that are on their way at once. One more may be of any size. */
const WINDOW = { letters: 256, bytes: MIB } as const;
/** The letters about its own calls that a device keeps until it is connected. */
const KEPT = { letters: 10_000, bytes: 32 * MIB } as const;

type Mediator = Pick<Sink<unknown>, 'control' | 'toPeerTime'>;
/** `expiresAt` is on this device's clock. */
export type LetterFields = Omit<Letter, '$typeName' | '$unknown' | 'withoutBody'>;
export type AttemptFields = Omit<Attempt, '$typeName' | '$unknown'>;

interface Pending {
  readonly letter: LetterFields;
  readonly level: number;
  whenSafe(): void;
}

interface AttemptOn {
  readonly stream: string;
  readonly expiresAtMs: number;
  readonly attempt: AttemptFields;
}

/** Tells mediators what only this device knows: which tuples will never run, and which it is trying again. */
export class Reports {
  /** Called whenever the last letter is safe. */
  onIdle: (() => void) | undefined;
  readonly #context: Context;
  /** In the order of sending. */
  #unsent = new Set<Pending>();
  readonly #letters = new Map<number, Pending>();
  readonly #attempts = new Map<number, (isHeard: boolean) => void>();
  readonly #kept = { letters: 0, bytes: 0 };
  #mediator: Mediator | undefined;
  #tupleBytes = 0;
  #lastRequest = 0;
  #sentBytes = 0;

  constructor(context: Context) {
    const { state } = context;
    this.#context = context;
    if (state === undefined) return;
    for (const { value } of state.load('letters')) {
      const letter = fromBinary(LetterSchema, value);
      this.#keep({ ...letter, expiresAt: state.journal.time.fromStoreTime(letter.expiresAt) });
    }
  }

  get isIdle(): boolean {
    return this.#unsent.size + this.#letters.size === 0;
  }

  /** Letters go again to the next mediator. No handler waits for one, since it would then need the network to start. */
  connect(mediator: Mediator | undefined, tupleBytes = 0): void {
    this.#tupleBytes = tupleBytes;
    this.#mediator = mediator;
    this.#unsent = new Set([...this.#letters.values(), ...this.#unsent]);
    this.#letters.clear();
    this.#sentBytes = 0;
    for (const settle of this.#attempts.values()) settle(false);
    this.#attempts.clear();
    this.#sendLetters();
  }

  /** Calls back once a mediator's store has it. */
  letter(letter: LetterFields, level: number, whenSafe: () => void): void {
    this.#unsent.add({ letter, level, whenSafe });
    this.#sendLetters();
  }

  /** A letter about a call of this device's, of which nobody else may have a copy. It outlasts the process. */
  ownLetter(letter: LetterFields): void {
    const journal = this.#context.state?.journal;
    if (this.#kept.letters >= KEPT.letters || this.#kept.bytes >= KEPT.bytes) return;
    const id = this.#keep(letter);
    journal?.record('letters', id, () =>
      toBinary(
        LetterSchema,
        create(LetterSchema, { ...letter, expiresAt: journal.time.toStoreTime(letter.expiresAt) }),
      ),
    );
  }

  /** Resolves once the mediator has them, or is gone. Those that `mustBeHeard` go to the next mediator instead. */
  async attempts(attempts: readonly AttemptOn[], mustBeHeard: boolean): Promise<void> {
    const [mediator, request] = [this.#mediator, ++this.#lastRequest];
    if (mediator === undefined && !mustBeHeard) return;
    mediator?.control({
      case: 'report',
      value: {
        request,
        marks: attempts.map(({ stream, expiresAtMs, attempt }) => ({
          stream,
          expiresAt: mediator.toPeerTime(expiresAtMs + MARK_GRACE_MS),
          attempts: [attempt],
        })),
      },
    });
    const isHeard = await new Promise<boolean>((resolve) => this.#attempts.set(request, resolve));
    if (mustBeHeard && !isHeard) return this.attempts(attempts, true);
  }

  reported(request: number): void {
    this.#attempts.get(request)?.(true);
    this.#attempts.delete(request);
    const pending = this.#letters.get(request);
    if (pending === undefined) return;
    this.#letters.delete(request);
    this.#sentBytes -= pending.letter.tuple.length;
    pending.whenSafe();
    this.#sendLetters();
    if (this.isIdle) this.onIdle?.();
  }

  #keep(letter: LetterFields): string {
    const { id, route } = new Tuple(letter.tuple);
    const count = (sign: 1 | -1): void => {
      this.#kept.letters += sign;
      this.#kept.bytes += sign * letter.tuple.length;
    };
    count(1);
    this.letter(letter, route.level, () => {
      count(-1);
      this.#context.state?.journal.record('letters', id, () => undefined);
    });
    return id;
  }

  #sendLetters(): void {
    const mediator = this.#mediator;
    if (mediator === undefined) return;
    for (const pending of this.#unsent) {
      if (this.#letters.size >= WINDOW.letters || this.#sentBytes >= WINDOW.bytes) return;
      const [{ letter, level }, request] = [pending, ++this.#lastRequest];
      this.#unsent.delete(pending);
      this.#letters.set(request, pending);
      this.#sentBytes += letter.tuple.length;
      // A mediator closes the connection at a message that it cannot hold, and this one would be sent on the next too.
      const withoutBody = letter.tuple.length > this.#tupleBytes + MESSAGE_SLACK_BYTES / 2;
      const tuple = withoutBody ? new Tuple(letter.tuple).with({ body: NO_BYTES }).bytes : letter.tuple;
      const value = {
        request,
        letter: { ...letter, tuple, withoutBody, expiresAt: mediator.toPeerTime(letter.expiresAt) },
      };
      // On the control channel a large one would hold up every receipt.
      mediator.control({ case: 'report', value }, firstChannelOf(level));
    }
  }
}
