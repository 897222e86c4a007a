import type { Timer } from '../../shared/base/clock.js';
import type { ControlInit, Hop } from '../../shared/protocol/hop.js';
import { mergeNotes, passageNote, readNote, type Tuple } from '../../shared/protocol/tuple.js';
import type { ControlHandler, LinkPolicy, Passage } from '../contracts.js';
import type { Needs } from '../store/journal.js';
import type { DomainPipe, Links } from '../links/links.js';
import type { Entry } from '../queues/lane.js';
import { Acquaintance } from './acquaintance.js';

type Context = Needs<'domain' | 'clock'>;

/** A device should not wait long to attach because some link has just fallen silent. */
const IMPATIENCE_MS = 1_000;
const IMPATIENT_ROUND_TRIPS = 4;

interface Asked {
  readonly device?: string;
  readonly wantsLinks?: boolean;
  readonly impatient: boolean;
  /** All that is wanted is to know that the others have had what was sent, which each pipe says anyway. */
  readonly isReceiptEnough?: boolean;
}

interface Question {
  readonly device: string;
  readonly wantsLinks: boolean;
  readonly isSpoken: boolean;
  readonly unanswered: Set<string>;
  readonly done: (everyoneAnswered: boolean) => void;
  isComplete: boolean;
  timer: Timer | undefined;
}

/** The pipe to another mediator, and who is at its end. */
export interface Contact {
  readonly pipe: DomainPipe;
  readonly passage: Passage;
  readonly incarnation: string;
}

/** The other mediators that can be reached now, and questions put to all of them. */
export class Neighbours {
  /** The features that take part in each link's conversation. */
  readonly handlers: ControlHandler[] = [];
  readonly policy: LinkPolicy;
  /** Sends what has been held back, which a question has to follow. */
  beforeAsking: (() => void) | undefined;
  readonly #context: Context;
  readonly #links: Links;
  readonly #hops = new Map<string, Hop<Entry>>();
  readonly #relays = new Map<string, readonly string[]>();
  readonly #acquaintances = new Map<string, Acquaintance>();
  /** Of the latest message of each kind that was for every domain. */
  readonly #editions = new Map<ControlInit['case'], number>();
  readonly #questions = new Map<number, Question>();
  readonly #lostAtMs = new Map<string, number>();
  readonly #startedAtMs: number;
  #changedAtMs: number;
  #lastQuestion = 0;
  #lastEdition = 1;

  constructor(context: Context, links: Links, policy: LinkPolicy) {
    this.#context = context;
    this.#links = links;
    this.policy = policy;
    this.#startedAtMs = this.#changedAtMs = context.clock.now();
  }

  get reachable(): readonly string[] {
    return [...this.#hops.keys()];
  }

  /** Those that are reached without a relay. */
  get linked(): string[] {
    return this.reachable.filter((domain) => this.via(domain).length === 0);
  }

  get unreachable(): readonly string[] {
    return this.#links.domains.filter((domain) => !this.#hops.has(domain));
  }

  /** Whether there is no mediator that we know of and cannot reach. */
  get isWhole(): boolean {
    return this.#links.joined && this.unreachable.length === 0;
  }

  get isAlone(): boolean {
    return this.#links.joined && this.#links.domains.length === 0;
  }

  /** Infinity for one that can be reached. */
  unreachableSince(domain: string): number {
    if (this.#hops.has(domain) || domain === this.#context.domain) return Infinity;
    return this.#lostAtMs.get(domain) ?? this.#startedAtMs;
  }

  /** Whether any mediator, this one included, may have restarted or been cut off since then. */
  hadTroubleSince(atMs: number): boolean {
    return this.#changedAtMs >= atMs || !this.isWhole;
  }

  knows(domain: string): boolean {
    return this.#links.domains.includes(domain);
  }

  /** The domain is retired. The federation may be whole from now on, but it was not until now. */
  forget(domain: string): void {
    this.#links.forget(domain);
    this.#acquaintances.delete(domain);
    for (const handler of this.handlers) handler.retired?.(domain);
    this.#changedAtMs = this.#context.clock.now();
  }

  /** The mediators that relay to it, the nearest first. */
  via(domain: string): readonly string[] {
    return this.#relays.get(domain) ?? [];
  }

  hopTo(domain: string): Hop<Entry> | undefined {
    return this.#hops.get(domain);
  }

  /** Also for a domain that is out of reach. */
  acquaintanceOf(domain: string): Acquaintance | undefined {
    return this.#acquaintances.get(domain);
  }

  /** The caller tells the domain, in this turn, all that it has missed. */
  add(domain: string, hop: Hop<Entry>, { pipe, passage, incarnation }: Contact): Acquaintance {
    const { via, outbound, inbound } = passage;
    this.#relays.set(domain, via);
    this.#hops.set(domain, hop);
    this.policy.open(domain, passage, hop);
    this.#changedAtMs = this.#context.clock.now();
    const known = this.#acquaintances.get(domain);
    const acquaintance = known?.incarnation === incarnation ? known : new Acquaintance(incarnation);
    this.#acquaintances.set(domain, acquaintance);
    const filters = JSON.stringify([outbound, inbound, this.policy.hasFilters ? via : []]);
    acquaintance.meetOver(pipe, filters, this.nextEdition());
    return acquaintance;
  }

  /** One end could not make sense of the other, so the next pipe takes nothing for granted. */
  startAfresh(domain: string): void {
    this.#acquaintances.delete(domain);
  }

  remove(domain: string): void {
    this.#hops.delete(domain);
    this.#relays.delete(domain);
    this.#acquaintances.get(domain)?.part();
    this.policy.close(domain);
    for (const handler of this.handlers) handler.unlinked?.(domain);
    this.#lostAtMs.set(domain, this.#context.clock.now());
    for (const [request, question] of [...this.#questions]) {
      if (question.unanswered.has(domain)) question.isComplete = false;
      this.told(domain, request);
    }
  }

  /** A number above that of everything before. What was in the store at the start has 1. */
  nextEdition(): number {
    return ++this.#lastEdition;
  }

  /** Something is told in this turn to all within reach that may hear it. Returns its edition. */
  noteNews(): number {
    const edition = this.nextEdition();
    for (const acquaintance of this.#acquaintances.values()) acquaintance.told(edition);
    return edition;
  }

  broadcast(pdu: ControlInit, channel?: number): void {
    this.#editions.set(pdu.case, this.noteNews());
    for (const hop of this.#hops.values()) hop.control(pdu, channel);
  }

  /** Whether it may lack the latest message of this kind. */
  hasMissed({ edition }: Acquaintance, kind: ControlInit['case']): boolean {
    return edition < (this.#editions.get(kind) ?? 1);
  }

  /**
   * Calls back once every reachable mediator has handled all that we sent it before, and has announced what it knows
   * of `device`, if one is named. An impatient question stops waiting for those that are slow.
   */
  ask({ device = '', wantsLinks = false, impatient, isReceiptEnough = false }: Asked, done: Question['done']): void {
    this.beforeAsking?.();
    if (this.#hops.size === 0) return done(this.isWhole);
    const request = ++this.#lastQuestion;
    const slowestMs = Math.max(...[...this.#hops.values()].map(({ rttMs }) => rttMs));
    const patienceMs = IMPATIENCE_MS + IMPATIENT_ROUND_TRIPS * slowestMs;
    // One that has just been linked may be holding back news of devices, which only a spoken question brings out.
    const isSpoken = !isReceiptEnough || this.#context.clock.now() <= this.#changedAtMs + patienceMs;
    const timer = impatient
      ? this.#context.clock.after(patienceMs, () => {
          this.#questions.delete(request);
          done(false);
        })
      : undefined;
    const question = {
      device,
      wantsLinks,
      isSpoken,
      unanswered: new Set(this.#hops.keys()),
      done,
      isComplete: this.isWhole,
      timer,
    };
    this.#questions.set(request, question);
    for (const domain of this.#hops.keys()) this.#put(domain, request, question);
  }

  /** After a reroute: the questions, or their answers, may have been lost with the old path. */
  askAgain(domain: string): void {
    for (const [request, question] of this.#questions)
      if (question.unanswered.has(domain)) this.#put(domain, request, { ...question, isSpoken: true });
  }

  told(domain: string, request: number): void {
    const question = this.#questions.get(request);
    if (question?.unanswered.delete(domain) !== true || question.unanswered.size > 0) return;
    this.#questions.delete(request);
    question.timer?.cancel();
    question.done(question.isComplete);
  }

  close(): void {
    for (const { timer } of this.#questions.values()) timer?.cancel();
    this.#questions.clear();
  }

  #put(domain: string, request: number, { device, wantsLinks, isSpoken }: Question): void {
    if (isSpoken) this.#hops.get(domain)?.control({ case: 'ask', value: { request, device, wantsLinks } });
    else this.#acquaintances.get(domain)?.whenDelivered(() => this.told(domain, request), { isPressing: true });
  }
}

/** The domains that an event's copy has been in. It stays bound by the link filters of each. */
export function trailOf({ event: { origin, sentTo } }: Tuple, note: Uint8Array): string[] {
  return [...(origin === undefined ? [] : [origin.domain]), ...sentTo, ...readNote(note).passed];
}

/** The note of a copy that has now been in these domains too. One straight from its origin needs no addition. */
export function withPassed(note: Uint8Array, trail: readonly string[], domains: readonly string[]): Uint8Array {
  const further = domains.filter((domain) => !trail.includes(domain));
  return further.length === 0 ? note : mergeNotes(note, passageNote(further));
}
