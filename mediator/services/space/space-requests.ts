import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../../shared/base/clock.js';
import { MultiMap } from '../../../shared/base/collections.js';
import { messageOf } from '../../../shared/base/errors.js';
import { SpaceAnswerSchema, type SpaceRequest, SpaceRequestSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Delivery, Intake } from '../../../shared/protocol/intake.js';
import { PatternIndex } from '../../../shared/protocol/templates/indexes.js';
import type { Pattern } from '../../../shared/protocol/templates/template.js';
import { type Failure, NO_BYTES, publicId } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { DeviceManager, Liveness } from '../../routing/device-manager.js';
import type { Readings } from './readings.js';
import { type Claim, type Item, scanPage, SpaceContents } from './space-contents.js';

type Context = Needs<'clock' | 'limits' | 'counts' | 'observer' | 'journal' | 'deadLetters'>;

/** A take that is older than this may be from a device that has lost the network since. */
const FRESH_TAKE_MS = 2_000;

export type Processes = Pick<DeviceManager, 'livenessOf' | 'isReplaced' | 'isAnotherOnline'>;

export type Respond = (delivery: Delivery, body: Uint8Array, failure?: Failure) => void;

/** A read, take or claim. Its deadline is when it stops waiting for a match. */
interface Search extends Scheduled {
  readonly delivery: Delivery;
  readonly request: SpaceRequest;
  readonly pattern: Pattern;
}

/** Carries out reads, takes, claims and scans on a shared space, and keeps those that wait for a match. */
export class SpaceRequests {
  readonly contents: SpaceContents;
  readonly #context: Context;
  readonly #intake: Intake;
  readonly #processes: Processes;
  readonly #readings: Readings;
  readonly #respond: Respond;
  readonly #searches = new PatternIndex<Search>();
  readonly #searchesBy = new MultiMap<string, Search>();
  readonly #patience: Deadlines<Search>;

  constructor(context: Context, intake: Intake, processes: Processes, readings: Readings, respond: Respond) {
    this.#readings = readings;
    this.#context = context;
    this.#intake = intake;
    this.#processes = processes;
    this.#respond = respond;
    this.contents = new SpaceContents(context, readings, (item) => this.#offer(item));
    this.#patience = new Deadlines(context.clock, ({ delivery }) => respond(delivery, NO_BYTES));
  }

  perform(delivery: Delivery): void {
    const { route, body } = delivery.tuple;
    const isSearch = route.method === '$read' || route.method === '$take' || route.method === '$claim';
    let request: SpaceRequest;
    let pattern: Pattern | undefined;
    try {
      request = fromBinary(SpaceRequestSchema, body);
      if ((isSearch || route.method === '$scan') && request.ticket === '')
        pattern = this.#readings.patternOf(delivery.tuple, request.pattern);
    } catch (error) {
      return this.#fail(
        delivery,
        'invalid_argument',
        `The request to ${route.to} does not parse: ${messageOf(error)}.`,
      );
    }
    if (pattern !== undefined && !isSearch)
      this.#respond(delivery, scanPage(this.#context, this.contents, pattern, request.cursor));
    else if (pattern !== undefined) this.#search({ delivery, request, pattern, dueAtMs: 0, heapIndex: -1 });
    else if (route.method === '$take') this.#takeReserved(delivery, request);
    else if (['$done', '$release', '$extend'].includes(route.method)) this.#settleClaim(delivery, request);
    else this.#fail(delivery, 'unimplemented', `${route.to} is a shared space, which has no methods. Call a peer.`);
  }

  /** A device came back, or one of its processes ended. */
  reconsider(device: string): void {
    for (const item of this.contents.claimedBy(device)) {
      const { claim } = item;
      if (claim?.taken === true) this.#watchTaker(item);
      else if (claim === undefined || this.#processes.livenessOf(device, claim.process) !== 'ended') continue;
      else if (this.#processes.isReplaced(device, claim.process)) this.#holderDied(item, claim);
      else this.contents.release(item);
    }
    for (const search of [...this.#searchesBy.get(device)]) {
      const liveness = this.#livenessOf(search);
      const item = liveness === 'online' ? this.#first(search.pattern) : undefined;
      if (item !== undefined) this.#grant(search, item);
      else if (liveness === 'ended') this.#respond(search.delivery, NO_BYTES);
    }
  }

  close(): void {
    this.contents.close();
    this.#patience.clear();
  }

  #search(search: Search): void {
    const { delivery, request, pattern } = search;
    if (this.#livenessOf(search) === 'ended') return this.#respond(delivery, NO_BYTES);
    const item = this.#first(pattern);
    const isFresh = this.#context.clock.now() - writtenAt(delivery) < FRESH_TAKE_MS;
    if (item !== undefined) return this.#grant(search, item, isFresh ? 'take' : 'reserve');
    const untilMs = writtenAt(delivery) + request.waitMs;
    if (!(untilMs > this.#context.clock.now())) return this.#respond(delivery, NO_BYTES);
    const device = delivery.tuple.route.from;
    this.#searches.add(pattern, search);
    this.#searchesBy.add(device, search);
    this.#patience.set(search, untilMs);
    this.#intake.shelve(delivery, () => {
      this.#searches.delete(search);
      this.#searchesBy.delete(device, search);
      this.#patience.delete(search);
    });
  }

  #first(pattern: Pattern): Item | undefined {
    for (;;) {
      const item = this.contents.first(pattern);
      if (item === undefined || !this.#setAsideIfLapseWasLast(item)) return item;
    }
  }

  /** A process that ended may have handed over what it took, so the tuple is not offered again. */
  #watchTaker(item: Item): void {
    const { claim } = item;
    if (claim?.taken !== true) return;
    const { device, process } = claim;
    if (this.#processes.livenessOf(device, process) === 'ended' || this.#processes.isAnotherOnline(device, process))
      this.contents.awaitConfirmation(item, claim);
  }

  #holderDied(item: Item, claim: Claim): void {
    if (claim.maxAttempts > 0) item.deaths++;
    if (!this.#setAsideIfDeadly(item, claim)) this.contents.release(item);
  }

  /** A worker may die and never return under its id. One that has merely lost the network is counted until it is back. */
  #isGone({ device, process }: Claim): boolean {
    return this.#processes.livenessOf(device, process) === 'away' || this.#processes.isReplaced(device, process);
  }

  #deathsOf({ deaths, lapsed }: Item): number {
    return deaths + lapsed.filter((claim) => this.#isGone(claim)).length;
  }

  #setAsideIfLapseWasLast(item: Item): boolean {
    const last = item.lapsed.at(-1);
    return (
      last !== undefined && last.ticket === item.ticket && this.#isGone(last) && this.#setAsideIfDeadly(item, last)
    );
  }

  /** Only a holder that ran nothing else can be said to have died of the tuple. */
  #setAsideIfDeadly(item: Item, { alone, maxAttempts, device }: Claim): boolean {
    const attempts = this.#deathsOf(item);
    if (!alone || attempts < maxAttempts) return false;
    const reason = `${attempts} workers died while they had claimed it. The last was ${device}.`;
    this.contents.setAside(item, { cause: 'max_attempts', reason, attempts });
    return true;
  }

  #offer(item: Item): void {
    if (this.#setAsideIfLapseWasLast(item)) return;
    for (const search of this.#searches.matching(item.candidate)) {
      // A taker that is away would keep the tuple from one that is here.
      if (this.#livenessOf(search) !== 'online') continue;
      this.#grant(search, item);
      if (search.delivery.tuple.route.method !== '$read') return;
    }
  }

  /** `forTake` is what a take may do with the tuple. */
  #grant({ delivery, request }: Search, item: Item, forTake: 'take' | 'reserve' = 'reserve'): void {
    const { route } = delivery.tuple;
    const { tuple } = item;
    const answer: MessageInitShape<typeof SpaceAnswerSchema> = {
      id: publicId(tuple),
      from: tuple.route.from,
      body: tuple.body,
      metadata: tuple.metadata,
    };
    const ticket = publicId(delivery.tuple);
    if (route.method === '$take') {
      answer.reserved = request.holdMs > 0 && forTake === 'reserve';
      if (request.holdMs > 0) this.contents.hold(item, this.#claimOf(route.from, ticket, request, !answer.reserved));
      else this.contents.remove(item);
      this.#watchTaker(item);
    } else if (route.method === '$claim') {
      answer.attempt = ++item.attempts;
      answer.deaths = this.#deathsOf(item);
      this.contents.hold(item, this.#claimOf(route.from, ticket, request));
      answer.leaseMs = item.expiresAtMs - this.#context.clock.now();
      answer.ageMs = Math.max(0, tuple.leaseMs - answer.leaseMs);
      answer.key = tuple.key;
      answer.retryOf = tuple.retryOf;
      answer.roles = tuple.route.roles;
      answer.level = tuple.route.level;
    }
    this.#respond(delivery, toBinary(SpaceAnswerSchema, create(SpaceAnswerSchema, answer)));
  }

  /** Answers with the tuple's id alone, or with none if the reservation is over. */
  #takeReserved(delivery: Delivery, request: SpaceRequest): void {
    const { from } = delivery.tuple.route;
    const item = this.contents.withTicket(`${from} ${request.ticket}`);
    const isLive = item !== undefined && item.expiresAtMs > this.#context.clock.now();
    if (!isLive || this.#processes.livenessOf(from, request.process) === 'ended')
      return this.#respond(delivery, NO_BYTES);
    this.contents.hold(item, this.#claimOf(from, request.ticket, request, true));
    this.#watchTaker(item);
    this.#respond(delivery, toBinary(SpaceAnswerSchema, create(SpaceAnswerSchema, { id: publicId(item.tuple) })));
  }

  #settleClaim(delivery: Delivery, request: SpaceRequest): void {
    const { from, method } = delivery.tuple.route;
    const item = this.contents.withTicket(`${from} ${request.ticket}`);
    if (item === undefined && method !== '$release') {
      const message =
        'The claim is over: its tuple was finished, offered to another or expired. Hold it longer, or extend() it in time.';
      return this.#fail(delivery, 'aborted', message);
    }
    if (item !== undefined) this.#settle(item, method, this.#claimOf(from, request.ticket, request), request);
    this.#respond(delivery, NO_BYTES);
  }

  #settle(item: Item, method: string, renewed: Claim, { failure, died }: SpaceRequest): void {
    const claim = item.claim ?? item.lapsed.find(({ ticket }) => ticket === renewed.ticket);
    if (claim !== item.claim) item.lapsed = item.lapsed.filter((lapsed) => lapsed !== claim);
    if (method === '$extend') this.contents.hold(item, { ...renewed, maxAttempts: claim?.maxAttempts ?? 0 });
    else if (method === '$done' && failure === undefined) this.contents.remove(item);
    else if (failure !== undefined) this.contents.setAside(item, { cause: 'handler_threw', reason: failure.message });
    else if (item.claim !== undefined && died) this.#holderDied(item, item.claim);
    else if (item.claim !== undefined) this.contents.release(item);
  }

  #claimOf(
    device: string,
    ticket: string,
    { process, holdMs, maxAttempts, alone }: SpaceRequest,
    taken = false,
  ): Claim {
    const { clock, limits } = this.#context;
    const untilMs = holdMs > 0 && !taken ? clock.now() + Math.min(holdMs, limits.leaseMs) : Infinity;
    return { ticket: `${device} ${ticket}`, device, process, untilMs, taken, maxAttempts, alone };
  }

  #livenessOf({ delivery, request }: Search): Liveness {
    return this.#processes.livenessOf(delivery.tuple.route.from, request.process);
  }

  #fail(delivery: Delivery, code: string, message: string): void {
    this.#respond(delivery, NO_BYTES, { code, message, exception: '', mayHaveRun: false });
  }
}

function writtenAt({ expiresAtMs, tuple }: Delivery): number {
  return expiresAtMs - tuple.leaseMs;
}
