import type { LetterHandover } from '../../../shared/protocol/gen/letters_pb.js';
import type { Needs } from '../../store/journal.js';
import { isDiskFull } from '../../store/store.js';
import { type DeadLetters, isBeingRetried, type Letter } from '../../queues/dead-letters.js';
import type { Answer, Conversation } from './conversation.js';

const STEP = { letters: 1_000, bytes: 1024 * 1024 } as const;

/** Moves a draining mediator's dead letters to others. Each is deleted here once it is committed there. */
export class HandingOn {
  readonly #context: Needs<'journal'>;
  readonly #letters: DeadLetters;
  readonly #conversation: Conversation;
  readonly #stayed: (letter: Letter) => void;
  readonly #leaving = new Set<Letter>();
  #failures = 0;

  /** `stayed` hears of each letter that the other may have taken without saying so. */
  constructor(
    context: Needs<'journal'>,
    letters: DeadLetters,
    conversation: Conversation,
    stayed: (letter: Letter) => void,
  ) {
    this.#context = context;
    this.#letters = letters;
    this.#conversation = conversation;
    this.#stayed = stayed;
  }

  get left(): number {
    return this.#letters.size;
  }

  isLeaving(letter: Letter): boolean {
    return this.#leaving.has(letter);
  }

  /** Sends the next few, unless some are on their way. One domain gets them all, until it turns some down. */
  sendTo(domains: readonly string[]): void {
    const domain = domains[this.#failures % domains.length];
    if (domain === undefined || this.#leaving.size > 0) return;
    let bytes = 0;
    for (const letter of this.#letters.all()) {
      if (this.#leaving.size >= STEP.letters || bytes >= STEP.bytes) break;
      if (isBeingRetried(letter)) continue;
      this.#leaving.add(letter);
      bytes += letter.record.tupleBytes;
    }
    if (this.#leaving.size === 0) return;
    void this.#send(domain)
      .catch((error: unknown) => this.#context.journal.complain(error, 'Dead letters cannot be handed on.'))
      .then(() => this.#leaving.clear());
  }

  take({ letters }: LetterHandover): Answer | Promise<Answer> {
    const { journal } = this.#context;
    if (journal.failure !== undefined || isDiskFull(journal.lackOfRoom)) return { failed: true };
    for (const { record, tuple } of letters)
      if (record !== undefined) this.#letters.adopt(record, tuple.length > 0 ? new Uint8Array(tuple) : undefined);
    return new Promise((resolve) => this.#letters.whenSaved((isSaved) => resolve({ failed: !isSaved })));
  }

  async #send(domain: string): Promise<void> {
    const leaving = [...this.#leaving];
    const tuples = await Promise.all(leaving.map((letter) => this.#letters.tupleOf(letter)));
    const letters = leaving.flatMap((letter, index) =>
      this.#letters.has(letter) ? [{ record: letter.record, tuple: tuples[index]?.bytes }] : [],
    );
    if ((await this.#conversation.ask(domain, { case: 'handover', value: { letters } })) === undefined) {
      this.#failures++;
      for (const letter of leaving) this.#stayed(letter);
    } else for (const letter of leaving) this.#letters.remove(letter);
  }
}
