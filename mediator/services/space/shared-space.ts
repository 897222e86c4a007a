import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../../shared/base/bytes.js';
import { Alarm } from '../../../shared/base/clock.js';
import { firstChannelOf, NORMAL } from '../../../shared/base/pipe.js';
import { Kind, Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import { AnswerRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { type Arrival, Hop, type Remark, type Sink } from '../../../shared/protocol/hop.js';
import { type Delivery, Intake } from '../../../shared/protocol/intake.js';
import { encodeTuple, type Failure, NO_BYTES, replyFields, Tuple } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import { FairShare } from '../../queues/fair-share.js';
import type { Entry } from '../../queues/lane.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Directory } from '../../routing/directory.js';
import { LocalPipe } from '../local-pipe.js';
import type { Evaluator } from '../matching/evaluator.js';
import { Readings } from './readings.js';
import { type Processes, SpaceRequests } from './space-requests.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'counts' | 'observer' | 'journal' | 'deadLetters'>;

const STREAMS_TABLE = 'space-streams';
const ANSWERS_TABLE = 'space-answers';
const RETRY_MS = 1_000;

interface Answer {
  readonly key: string;
  readonly tuple: Uint8Array;
  readonly expiresAtMs: number;
}

interface SpaceParts {
  readonly devices: Processes;
  readonly directory: Directory;
  readonly evaluator: Evaluator;
  readonly tuples: TupleManager;
}

/**
 * The domain's shared space: a receiver like a device, whose marks are durable. A take's removal, mark and answer go
 * into one commit, and nothing leaves before it, so a take has one winner however often it is sent.
 */
export class SharedSpace {
  readonly address: string;
  /** Where its mailbox sends its tuples. */
  readonly sink: Sink<Entry>;
  readonly #context: Context;
  readonly #hop: Hop<Answer>;
  readonly #intake: Intake;
  readonly #readings: Readings;
  readonly #requests: SpaceRequests;
  readonly #writers = new FairShare();
  readonly #turnedDown: Answer[] = [];
  readonly #retryAlarm: Alarm;

  constructor(context: Context, { devices, directory, evaluator, tuples }: SpaceParts) {
    const { clock, journal, limits } = context;
    const [toSpace, pipe] = LocalPipe.pair(clock);
    this.address = `space:${context.domain}`;
    this.#context = context;
    this.#readings = new Readings(evaluator);
    this.#retryAlarm = new Alarm(clock, () => this.#turnedDown.splice(0).forEach((answer) => this.#send(answer)));
    this.sink = LocalPipe.sinkOf(
      toSpace,
      clock,
      () => tuples.mailbox(this.address),
      (answer) => tuples.write(answer),
    );
    this.#hop = new Hop(pipe, clock, {
      // Its sender's later tuples name one that takes long to read, so they wait for it.
      arrived: (arrival) => this.#readings.whenRead(arrival.tuple, () => this.#arrived(arrival)),
      receipt: (answer, outcome) => this.#receipt(answer, outcome),
      control: () => {},
      closed: () => {},
    });
    this.#intake = new Intake({
      clock,
      room: { tuples: limits.spaceTuples, bytes: limits.spaceBytes },
      admit: (delivery) => this.#admit(delivery),
      wanted: (name) => this.#hop.reopen(name),
      durable: { journal, table: STREAMS_TABLE },
    });
    this.#requests = new SpaceRequests(context, this.#intake, devices, this.#readings, (delivery, body, failure) =>
      this.#respond(delivery, body, failure),
    );
    directory.listen({
      presenceChanged: (device) => this.#requests.reconsider(device),
      reachabilityChanged: (_domain, { online }) => online.forEach(({ device }) => this.#requests.reconsider(device)),
    });
  }

  get size(): number {
    return this.#requests.contents.present.count;
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    await this.#requests.contents.restore();
    this.#intake.restore(await store.records(STREAMS_TABLE));
    for (const { key, value } of await store.records(ANSWERS_TABLE)) {
      const { tuple, expiresAt } = fromBinary(AnswerRecordSchema, value);
      this.#retry({ key, tuple, expiresAtMs: time.fromStoreTime(expiresAt) });
    }
  }

  close(): void {
    this.#hop.close();
    this.#intake.close();
    this.#requests.close();
    this.#retryAlarm.cancel();
  }

  #arrived(arrival: Arrival): void {
    if (this.#intake.absorb(arrival)) return;
    const { tuple } = arrival;
    const isWrite = tuple.route.kind === Kind.ONEWAY;
    const { journal } = this.#context;
    // A take makes room, and a store that is merely at its limit still commits it.
    const failure = journal.store.lackOfRoom === undefined ? journal.failure : undefined;
    const lackOfRoom = isWrite ? (journal.lackOfRoom ?? this.#lackOfRoom(tuple)) : failure;
    const refusal = tuple.isWithdrawn ? undefined : (lackOfRoom ?? (isWrite ? this.#flawOf(tuple) : undefined));
    if (refusal === undefined) return this.#intake.offer(arrival);
    if (refusal === journal.lackOfRoom && this.#context.deadLetters.giveWay()) return arrival.answer(Outcome.BUSY);
    this.#context.counts.refused++;
    arrival.answer(refusal === lackOfRoom ? Outcome.FULL : Outcome.REFUSED, refusal);
  }

  /** 1 at the limit. What is taken has room of its own, so that a take makes room at once. */
  get #load(): number {
    const { present, taken } = this.#requests.contents;
    const { spaceTuples, spaceBytes } = this.#context.limits;
    return Math.max(
      Math.max(present.count, taken.count) / spaceTuples,
      Math.max(present.bytes, taken.bytes) / spaceBytes,
    );
  }

  #lackOfRoom({ route }: Tuple): Remark | undefined {
    const { contents } = this.#requests;
    if (contents.offersSlot(route.slot) || this.#writers.admits(route.from, this.#load)) return undefined;
    const count = Math.max(contents.present.count, contents.taken.count);
    const remedy = "Take some out, or raise its mediator's limits.spaceTuples or limits.spaceBytes.";
    return { code: 'resource_exhausted', message: `${this.address} is full, with ${count} tuples. ${remedy}` };
  }

  #flawOf(tuple: Tuple): Remark | undefined {
    try {
      this.#readings.candidateOf(tuple);
      return undefined;
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      return { code: 'invalid_argument', message: `${this.address} cannot read the tuple: ${error.message}.` };
    }
  }

  #admit(delivery: Delivery): void {
    const { tuple, expiresAtMs, isVoid, note } = delivery;
    if (!isVoid && tuple.route.kind === Kind.REQUEST) return this.#requests.perform(delivery);
    const loadBefore = this.#load;
    if (!isVoid) this.#requests.contents.add(tuple, expiresAtMs, note.ageUnknown);
    if (this.#load > loadBefore) this.#writers.took(tuple.route.from, this.#load - loadBefore, this.#load);
    this.#intake.consume(delivery);
  }

  #respond(delivery: Delivery, body: Uint8Array, failure: Failure | undefined): void {
    const { clock, journal } = this.#context;
    const { route, seq, id, leaseMs, timeoutMs } = delivery.tuple;
    const expiresAtMs = delivery.expiresAtMs - leaseMs + timeoutMs;
    const remainingMs = Math.max(0, Math.ceil(expiresAtMs - clock.now()));
    const tuple = encodeTuple(replyFields(route.replyFrom(this.address), seq, remainingMs, body, failure));
    const record = create(AnswerRecordSchema, { tuple, expiresAt: journal.time.toStoreTime(expiresAtMs) });
    journal.record(ANSWERS_TABLE, id, () => toBinary(AnswerRecordSchema, record));
    journal.afterCommit(() => this.#send({ key: id, tuple, expiresAtMs }));
    this.#intake.consume(delivery);
  }

  #send(answer: Answer): void {
    const { tuple, expiresAtMs } = answer;
    this.#hop.send(answer, {
      route: new Tuple(tuple).route,
      tuple,
      expiresAtMs,
      restart: false,
      mailbox: '',
      note: NO_BYTES,
      level: NORMAL,
      channel: firstChannelOf(NORMAL),
    });
  }

  #receipt(answer: Answer, outcome: Outcome): void {
    if (outcome === Outcome.BUSY || outcome === Outcome.FULL) this.#retry(answer);
    else this.#context.journal.record(ANSWERS_TABLE, answer.key, () => undefined);
  }

  #retry(answer: Answer): void {
    this.#turnedDown.push(answer);
    this.#retryAlarm.ringBy(this.#context.clock.now() + RETRY_MS);
  }
}
