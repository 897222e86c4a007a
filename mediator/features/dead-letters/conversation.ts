import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { MalformedError } from '../../../shared/base/bytes.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS } from '../../../shared/base/pipe.js';
import {
  type LetterAnswer,
  LetterAnswerSchema,
  type LetterQuestion,
  LetterQuestionSchema,
} from '../../../shared/protocol/gen/letters_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import type { ControlSink } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { Neighbours } from '../../routing/neighbours.js';

export type Question = NonNullable<MessageInitShape<typeof LetterQuestionSchema>['question']>;
export type Answer = Exclude<MessageInitShape<typeof LetterAnswerSchema>, LetterAnswer>;
export type Answerer = (question: LetterQuestion['question'], domain: string) => Answer | Promise<Answer>;

/** What nobody waits for goes behind all calls, and waits for its answer for as long as the link lasts. */
const BACKGROUND = { channel: firstChannelOf(LEVELS.length - 1), patienceMs: undefined };
const TERMS = {
  search: { channel: CONTROL_CHANNEL, patienceMs: 4_000 },
  purge: { channel: CONTROL_CHANNEL, patienceMs: 20_000 },
  retry: { channel: CONTROL_CHANNEL, patienceMs: 60_000 },
  purgeOrders: { channel: CONTROL_CHANNEL, patienceMs: 600_000 },
  claims: BACKGROUND,
  handover: BACKGROUND,
} as const;

interface Awaited {
  readonly domain: string;
  settle(answer: LetterAnswer | undefined): void;
}

/** Carries questions about dead letters to other mediators, and their answers back. */
export class Conversation {
  readonly #context: Needs<'clock' | 'journal'>;
  readonly #neighbours: Pick<Neighbours, 'hopTo'>;
  readonly #answerer: Answerer;
  readonly #awaited = new Map<number, Awaited>();
  #lastRequest = 0;

  constructor(context: Needs<'clock' | 'journal'>, neighbours: Pick<Neighbours, 'hopTo'>, answerer: Answerer) {
    this.#context = context;
    this.#neighbours = neighbours;
    this.#answerer = answerer;
  }

  /** Undefined if the domain cannot be reached, fails, or does not answer in time. It may have acted all the same. */
  ask(domain: string, question: Question): Promise<LetterAnswer | undefined> {
    return new Promise((resolve) => this.askThen(domain, question, resolve));
  }

  /** Calls back as the answer is read, and so before anything that the domain sent after it. */
  askThen(domain: string, question: Question, callback: Awaited['settle']): void {
    const hop = this.#neighbours.hopTo(domain);
    if (hop === undefined || question.case === undefined) return callback(undefined);
    const request = ++this.#lastRequest;
    const { channel, patienceMs } = TERMS[question.case];
    const settle = (answer: LetterAnswer | undefined): void => {
      timer?.cancel();
      this.#awaited.delete(request);
      callback(answer?.failed === true ? undefined : answer);
    };
    const timer =
      patienceMs === undefined
        ? undefined
        : this.#context.clock.after(patienceMs + 4 * hop.rttMs, () => settle(undefined));
    this.#awaited.set(request, { domain, settle });
    const value = toBinary(LetterQuestionSchema, create(LetterQuestionSchema, { request, question }));
    hop.control({ case: 'letterQuestion', value }, channel);
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    if (pdu.case === 'letterQuestion') this.#answer(read(LetterQuestionSchema, pdu.value), domain, neighbour);
    if (pdu.case !== 'letterAnswer') return;
    const answer = read(LetterAnswerSchema, pdu.value);
    const awaited = this.#awaited.get(answer.request);
    if (awaited?.domain === domain) awaited.settle(answer);
  }

  /** Ends the waits for one domain, whose path has gone or changed, or for all. */
  giveUp(domain?: string): void {
    for (const awaited of [...this.#awaited.values()])
      if (domain === undefined || awaited.domain === domain) awaited.settle(undefined);
  }

  #answer({ request, question }: LetterQuestion, domain: string, neighbour: ControlSink): void {
    const send = (answer: Answer): void => {
      const value = toBinary(LetterAnswerSchema, create(LetterAnswerSchema, { ...answer, request }));
      neighbour.control({ case: 'letterAnswer', value }, question.case && TERMS[question.case].channel);
    };
    const answer = this.#answerer(question, domain);
    if (!(answer instanceof Promise)) return send(answer);
    answer.then(send, (error: unknown) => {
      this.#context.journal.complain(error, "Another mediator's request about dead letters has failed.");
      send({ failed: true });
    });
  }
}

function read<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  try {
    return fromBinary(schema, bytes);
  } catch {
    throw new MalformedError('a message about dead letters does not parse');
  }
}
