import type { Timer } from '../../shared/base/clock.js';
import type { ControlInit, Hop } from '../../shared/protocol/hop.js';
import type { Announce, FilterTable } from '../../shared/protocol/gen/pdu_pb.js';
import type { Context } from '../context.js';
import { FiltersByDomain } from '../features/link-filters/filters-by-domain.js';
import type { Links, Passage } from '../links/links.js';
import { KnownHoldings, NO_HOLDINGS } from '../features/maintenance/holdings.js';
import type { Entry } from '../queues/entry.js';
import { withhold } from '../features/link-filters/withholding.js';

/** A device should not wait long to attach because some link has just fallen silent. */
const IMPATIENCE_MS = 1_000;
const IMPATIENT_ROUND_TRIPS = 4;

interface Asked {
  readonly device?: string;
  readonly wantsLinks?: boolean;
  readonly impatient: boolean;
}

interface Question {
  readonly device: string;
  readonly wantsLinks: boolean;
  readonly unanswered: Set<string>;
  readonly done: (everyoneAnswered: boolean) => void;
  isComplete: boolean;
  timer: Timer | undefined;
}

/** The other mediators that can be reached now, and questions put to all of them. */
export class Neighbours {
  readonly borders: FiltersByDomain;
  readonly holdings: KnownHoldings;
  readonly #context: Context;
  readonly #links: Links;
  readonly #hops = new Map<string, Hop<Entry>>();
  readonly #relays = new Map<string, readonly string[]>();
  /** The tables of filters that have been sent over each hop, by domain. */
  readonly #introduced = new WeakMap<Hop<Entry>, Map<string, FilterTable>>();
  readonly #questions = new Map<number, Question>();
  readonly #drained = new Set<string>();
  readonly #linksOf = new Map<string, readonly string[]>();
  readonly #lostAtMs = new Map<string, number>();
  readonly #startedAtMs: number;
  #changedAtMs: number;
  #lastQuestion = 0;

  constructor(context: Context, links: Links) {
    this.#context = context;
    this.#links = links;
    this.borders = new FiltersByDomain(context, links.table);
    this.holdings = new KnownHoldings(context.journal);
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

  /** As of its last answer to a question. */
  isDrained(domain: string): boolean {
    return this.#drained.has(domain);
  }

  noteDrained(domain: string, isDrained: boolean): void {
    if (isDrained) this.#drained.add(domain);
    else this.#drained.delete(domain);
  }

  /** As of its last answer to a question that wanted them. */
  linksOf(domain: string): readonly string[] | undefined {
    return this.#linksOf.get(domain);
  }

  /** One that answers has a link, so none means that they were not asked for. */
  noteLinks(domain: string, links: readonly string[]): void {
    if (links.length > 0) this.#linksOf.set(domain, links);
  }

  /** The domain is retired. The federation may be whole from now on, but it was not until now. */
  forget(domain: string): void {
    this.#links.forget(domain);
    this.holdings.note(domain, NO_HOLDINGS);
    this.#changedAtMs = this.#context.clock.now();
  }

  /** The mediators that relay to it, the nearest first. */
  via(domain: string): readonly string[] {
    return this.#relays.get(domain) ?? [];
  }

  hopTo(domain: string): Hop<Entry> | undefined {
    return this.#hops.get(domain);
  }

  add(domain: string, hop: Hop<Entry>, passage: Passage): void {
    this.borders.open(domain, passage);
    this.#relays.set(domain, passage.via);
    this.#hops.set(domain, hop);
    // An older relay drops the tables that come with a path, both ways.
    if (!this.borders.hasWitnessed(domain, domain)) hop.control({ case: 'filterTable', value: this.#links.table });
    this.#changedAtMs = this.#context.clock.now();
  }

  remove(domain: string): void {
    this.#hops.delete(domain);
    this.#relays.delete(domain);
    this.#drained.delete(domain);
    this.#linksOf.delete(domain);
    this.borders.close(domain);
    this.#lostAtMs.set(domain, this.#context.clock.now());
    for (const [request, question] of [...this.#questions]) {
      if (question.unanswered.has(domain)) question.isComplete = false;
      this.told(domain, request);
    }
  }

  /** Tells one domain of a device, or all of them. Each hears only the subscriptions that its events can match. */
  announce(announce: Announce, to?: string): void {
    const { host = '', stays = [] } = announce.presence ?? {};
    for (const domain of to === undefined ? this.#hops.keys() : [to]) {
      this.introduce(domain, [host, ...stays.map((stay) => stay.domain)]);
      const value = withhold(announce, this.borders.sievesForTelling(domain, host));
      this.#hops.get(domain)?.control({ case: 'announce', value });
    }
  }

  /** Sends the link filters of these domains ahead of something that they bind. The reader may never have met them. */
  introduce(to: string, domains: readonly string[]): void {
    const hop = this.#hops.get(to);
    if (hop === undefined || this.borders.tables.isEmpty) return;
    const introduced = this.#introduced.get(hop) ?? new Map<string, FilterTable>();
    this.#introduced.set(hop, introduced);
    for (const domain of domains) {
      const table = domain === this.#context.domain || domain === to ? undefined : this.borders.tables.of(domain);
      if (table === undefined || introduced.get(domain) === table) continue;
      introduced.set(domain, table);
      hop.control({ case: 'filterTable', value: table });
    }
  }

  broadcast(pdu: ControlInit): void {
    for (const hop of this.#hops.values()) hop.control(pdu);
  }

  /**
   * Calls back once every reachable mediator has handled all that we sent it before, and has announced what it knows
   * of `device`, if one is named. An impatient question stops waiting for those that are slow.
   */
  ask({ device = '', wantsLinks = false, impatient }: Asked, done: Question['done']): void {
    if (this.#hops.size === 0) return done(this.isWhole);
    const request = ++this.#lastQuestion;
    const slowestMs = Math.max(...[...this.#hops.values()].map(({ rttMs }) => rttMs));
    const timer = impatient
      ? this.#context.clock.after(IMPATIENCE_MS + IMPATIENT_ROUND_TRIPS * slowestMs, () => {
          this.#questions.delete(request);
          done(false);
        })
      : undefined;
    this.#questions.set(request, {
      device,
      wantsLinks,
      unanswered: new Set(this.#hops.keys()),
      done,
      isComplete: this.isWhole,
      timer,
    });
    this.broadcast({ case: 'ask', value: { request, device, wantsLinks } });
  }

  /** After a reroute: the questions, or their answers, may have been lost with the old path. */
  askAgain(domain: string): void {
    for (const [request, { device, wantsLinks, unanswered }] of this.#questions) {
      if (unanswered.has(domain))
        this.#hops.get(domain)?.control({ case: 'ask', value: { request, device, wantsLinks } });
    }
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
}
