import { create } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import type { Clock } from '../../shared/base/clock.js';
import { BoundedMap } from '../../shared/base/collections.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import type { Logger } from '../../shared/base/log.js';
import { type Random, randomName } from '../../shared/base/random.js';
import { type FilterTable, FilterTableSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { type Dial, Dialler } from './dialler.js';
import { claimedTwice, DomainPipes, superseded, type Way } from './domain-pipes.js';
import { type Greeting, Link } from './link.js';
import type { LinkCarrier, Links, LinksObserver, LinkStream } from './links.js';
import { fitAlternates, MediatorAddresses, type Member, type MemberNews, MOST_MEMBERS } from './mediator-addresses.js';
import { Router } from './router.js';

export type { Member } from './mediator-addresses.js';

const MOST_HANDSHAKES = 4 * MOST_MEMBERS;
const REMEMBERED_REFUSALS_BYTES = 1024 * 1024;
const CREDENTIALS_REMEDY = 'A mediator needs its own, from "esperanto realm issue DIR --mediator DOMAIN".';

export interface MeshOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly carrier: LinkCarrier;
  readonly domain: string;
  /** Addresses of mediators to link to, whatever their domains turn out to be. */
  readonly join: readonly string[];
  /** What was last given to `remember`. */
  readonly members: readonly Member[];
  remember(members: readonly Member[]): void;
  /** Why a mediator whose certificate is authentic may nevertheless not link: it has expired or been revoked. */
  vet?(identity: Identity): EsperantoError | undefined;
  /** False links only to those in `join` and those that join us. Default true. */
  readonly mesh?: boolean | undefined;
  /** How long its idle links may stay silent. */
  readonly keepaliveMs?: number | undefined;
  /** Higher than that of every process that served this domain before. Default 0, where there is only one. */
  readonly term?: number | undefined;
  /** This mediator's link filters. Default none. */
  readonly table?: FilterTable;
  /** Why a domain may not be linked, relayed or even known. */
  refuses?(domain: string): EsperantoError | undefined;
  /** A mediator that we dialled, and would link to, ended the handshake. */
  turnedAway?(cause: EsperantoError): void;
}

/**
 * Links a mediator to others, and has the router reach the rest. Either end of a pair may dial, so there may be several streams between them; the
 * end whose domain sorts first picks the one that becomes their pipe.
 */
export class Mesh implements Links {
  readonly table: FilterTable;
  readonly #options: MeshOptions;
  readonly #incarnation: string;
  readonly #knownAddresses: MediatorAddresses;
  readonly #dialler: Dialler;
  readonly #handshakes = new Set<Link>();
  readonly #open = new Map<string, { readonly link: Link; readonly way: Way }>();
  readonly #pipes: DomainPipes;
  readonly #router: Router;
  readonly #refusalsLogged = new BoundedMap<true>(REMEMBERED_REFUSALS_BYTES);
  #alternates: string[] = [];
  #closed = false;

  constructor(options: MeshOptions) {
    this.#options = options;
    this.#incarnation = randomName(options.random);
    const { clock, random, domain, join, members, mesh = true, term = 0 } = options;
    this.table = options.table ?? create(FilterTableSchema, { domain });
    const knownAddresses = new MediatorAddresses(
      members,
      (other) => other !== domain && options.refuses?.(other) === undefined,
    );
    this.#knownAddresses = knownAddresses;
    this.#dialler = new Dialler({
      ...{ clock, random, knownAddresses, join, mesh },
      hasTakenOver: term > 0,
      keepaliveMs: options.keepaliveMs ?? KEEPALIVE_MS.ofLinks,
      isLinked: (other) => this.#open.has(other),
      dial: (dial) => this.#greet(options.carrier.dial(dial.address), dial),
    });
    this.#pipes = new DomainPipes(clock);
    this.#router = new Router({
      clock,
      random,
      log: options.log,
      pipes: this.#pipes,
      table: this.table,
      self: { domain, incarnation: this.#incarnation, term, address: options.carrier.address, noMesh: !mesh },
      domains: () => knownAddresses.domains,
      refuses: (other) => options.refuses?.(other),
      vet: (other, identity) => this.#refusalOf(other, identity),
      met: ({ domain: other, address, noMesh }) => {
        if (knownAddresses.set({ domain: other, address, noMesh })) this.#spread([other]);
      },
      refused: (peer, { code, message }) => this.#logRefusal({ peer, code, cause: message }),
    });
  }

  get domains(): readonly string[] {
    return this.#knownAddresses.domains;
  }

  get joined(): boolean {
    return this.#dialler.joined;
  }

  start(observer: LinksObserver): void {
    this.#pipes.observer = observer;
    this.#options.carrier.accept = (stream) => {
      if (this.#handshakes.size < MOST_HANDSHAKES) this.#greet(stream, undefined);
      else stream.close();
    };
    this.#dialler.start();
    for (const domain of this.domains) this.#router.heardOf(domain, { isDialled: this.#dialler.seeks(domain) });
  }

  forget(domain: string): void {
    this.#knownAddresses.delete(domain);
    this.#dialler.forget(domain);
    this.#options.remember(this.#knownAddresses.members);
    this.#router.forget(domain);
  }

  setAlternates(addresses: readonly string[]): void {
    const alternates = fitAlternates(addresses.filter((address) => address !== this.#options.carrier.address));
    if (alternates.join() === this.#alternates.join()) return;
    this.#alternates = alternates;
    this.#tell([this.#self]);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#options.carrier.accept = undefined;
    this.#dialler.close();
    this.#router.close();
    for (const link of [...this.#handshakes]) link.close();
    for (const { link } of [...this.#open.values()]) link.pipe?.close();
  }

  get #self(): MemberNews {
    const { domain, carrier, mesh = true } = this.#options;
    return { domain, address: carrier.address, noMesh: !mesh, alternates: this.#alternates, linked: true };
  }

  #greet(stream: LinkStream, dial: Dial | undefined): void {
    const { clock, term = 0, keepaliveMs = KEEPALIVE_MS.ofLinks } = this.#options;
    const { domain, address, noMesh } = this.#self;
    const expectedDomain = dial?.expectedDomain ?? '';
    const joins = (dial?.seed ?? this.#dialler.seedOf(expectedDomain)) !== undefined;
    const own = { domain, address, incarnation: this.#incarnation, expectedDomain, term, noMesh, joins, keepaliveMs };
    this.#handshakes.add(
      new Link(clock, stream, own, {
        identified: (link) => void this.#turnsAway(link),
        hello: (link, peer) => this.#handleHello(link, peer, dial),
        ready: (link, peer, members) => this.#handleReady(link, peer, members),
        members: (link, members) => this.#spread(this.#believe(members, link), link),
        ended: (link, cause) => this.#handleEnd(link, cause, dial),
      }),
    );
  }

  /** Asked at each step of a handshake, since a revocation may come between any two. */
  #turnsAway(link: Link): boolean {
    const { identity, peer } = link;
    const refusal =
      (identity && (checkMediator(identity, peer?.domain) ?? this.#options.vet?.(identity))) ??
      (peer && this.#options.refuses?.(peer.domain));
    if (refusal !== undefined) link.close(refusal);
    return refusal !== undefined;
  }

  #refusalOf(domain: string, identity: Identity | undefined): EsperantoError | undefined {
    if (!this.#knownAddresses.hasRoomFor(domain)) return tooMany();
    return (identity && this.#options.vet?.(identity)) ?? this.#options.refuses?.(domain);
  }

  #handleHello(link: Link, peer: Greeting, dial: Dial | undefined): void {
    const { domain, log, mesh = true } = this.#options;
    if (this.#turnsAway(link)) {
      // A retired mediator that still answers must not keep us from counting as joined.
      if (dial?.seed !== undefined && this.#options.refuses?.(peer.domain)) dial.seed.answered = true;
      return;
    }
    if (!isExpected(domain, peer.expectedDomain) || !isExpected(peer.domain, dial?.expectedDomain ?? '')) {
      return link.close();
    }
    if (peer.incarnation === this.#incarnation) {
      if (dial?.seed !== undefined && this.#dialler.giveUp(dial.seed)) {
        log.warn({ address: dial.address }, "A mediator cannot join itself. Give --join another mediator's address.");
      }
      return link.close();
    }
    if (peer.domain === domain) return link.close(claimedTwice(domain, this.#options.carrier.address, peer.address));
    if (!this.#knownAddresses.hasRoomFor(peer.domain)) return link.close(tooMany());
    if (dial?.seed !== undefined) {
      dial.seed.domain = peer.domain;
      dial.seed.answered ||= this.#open.has(peer.domain);
    }
    // Only the end that was dialled knows both reasons that there may be for a link.
    const isWanted = (mesh && !peer.noMesh) || peer.joins || this.#dialler.seedOf(peer.domain) !== undefined;
    if (dial === undefined && !isWanted) return link.close();
    if (dial !== undefined && peer.noMesh && this.#knownAddresses.get(peer.domain)?.noMesh === false) {
      // It has left the mesh since we last heard of it, and is dialled no further unless we join it.
      this.#knownAddresses.set({ domain: peer.domain, address: peer.address, noMesh: true });
      this.#spread([peer.domain], link);
    }
    if (!this.#picks(peer)) this.#whenVacant(link, peer, () => this.#sendReady(link, peer));
  }

  #sendReady(link: Link, { domain }: Greeting): void {
    link.sendReady(domain, [this.#self, ...this.#newsOf(this.#knownAddresses.domains)], this.table);
  }

  #handleReady(link: Link, peer: Greeting, members: readonly MemberNews[]): void {
    if (this.#turnsAway(link)) return;
    if (this.#picks(peer)) {
      return this.#whenVacant(link, peer, () => {
        this.#sendReady(link, peer);
        this.#adopt(link, peer, members);
      });
    }
    if (!link.sentReady) throw new MalformedError('the handshake is out of order');
    if ((this.#pipes.wayTo(peer.domain)?.peer.term ?? 0) > peer.term) return link.close(superseded(peer.domain));
    this.#adopt(link, peer, members);
  }

  #picks(peer: Greeting): boolean {
    return this.#options.domain < peer.domain;
  }

  /** Goes on with a handshake unless its domain has a link that is alive. */
  #whenVacant(link: Link, peer: Greeting, proceed: () => void): void {
    const known = this.#open.get(peer.domain)?.link;
    if (known?.peer?.incarnation === peer.incarnation) {
      // The peer may be dialling because that link is dead, which an idle one would not show until its next keepalive.
      known.pipe?.probe(() => {});
      return this.#picks(peer) ? link.close() : proceed();
    }
    const isOver = (): boolean => link.ended || this.#turnsAway(link);
    this.#pipes.whenVacant({ peer, isOver, proceed, refuse: (cause) => link.close(cause) });
  }

  #adopt(link: Link, peer: Greeting, members: readonly MemberNews[]): void {
    const { domain, address, noMesh } = peer;
    // Only a link need go first. A circuit goes as this one is added, when it can be told from a loss.
    if (this.#open.has(domain)) this.#pipes.vacate(peer);
    if (link.ended) return;
    this.#handshakes.delete(link);
    const pipe = link.open(domain);
    const way: Way = { peer, pipe, passage: link.passage, drop: (cause) => link.close(cause) };
    this.#open.set(domain, { link, way });
    const joinedAt = this.#dialler.seedOf(domain)?.address ?? '';
    const isNews = this.#knownAddresses.set({ domain, address, noMesh, joinedAt, wasLinked: true });
    this.#options.remember(this.#knownAddresses.members);
    this.#spread([...(isNews ? [domain] : []), ...this.#believe(members, link)], link);
    this.#dialler.linked(domain);
    this.#options.log.info({ peer: domain, address }, 'Linked to a mediator.');
    this.#router.linked(way, pipe, peer);
  }

  /** Returns of whom there was news. What is known gives way only to a witness, and never to another while we are one. */
  #believe(reports: readonly MemberNews[], teller: Link): string[] {
    const news: string[] = [];
    for (const { domain, address, noMesh, alternates, linked } of reports) {
      const credible =
        domain === teller.peer?.domain ||
        this.#knownAddresses.get(domain) === undefined ||
        (linked && !this.#open.has(domain));
      if (credible && this.#knownAddresses.set({ domain, address, noMesh, alternates })) news.push(domain);
    }
    return news;
  }

  #spread(news: readonly string[], teller?: Link): void {
    if (news.length === 0) return;
    this.#options.remember(this.#knownAddresses.members);
    for (const domain of news) {
      this.#dialler.seek(domain);
      this.#router.heardOf(domain, { isDialled: this.#dialler.seeks(domain) });
    }
    this.#tell(this.#newsOf([...new Set(news)]), teller);
  }

  #tell(members: MemberNews[], except?: Link): void {
    for (const link of this.#handshakes) link.tell(members);
    for (const { link } of this.#open.values()) if (link !== except) link.tell(members);
  }

  #newsOf(domains: readonly string[]): MemberNews[] {
    return domains
      .flatMap((domain) => this.#knownAddresses.get(domain) ?? [])
      .map(({ domain, address, noMesh, alternates }) => {
        return { domain, address, noMesh, alternates: [...alternates], linked: this.#open.has(domain) };
      });
  }

  #handleEnd(link: Link, cause: EsperantoError | undefined, dial: Dial | undefined): void {
    const { peer } = link;
    if (this.#handshakes.delete(link)) {
      if (cause !== undefined) this.#logFailure(link, cause, dial);
      const isMeant = peer !== undefined && dial !== undefined && isExpected(peer.domain, dial.expectedDomain);
      if (cause && isMeant && !this.#options.refuses?.(peer.domain)) this.#options.turnedAway?.(cause);
    } else if (peer !== undefined) {
      const way = this.#open.get(peer.domain)?.way;
      this.#open.delete(peer.domain);
      if (cause === undefined) this.#options.log.info({ peer: peer.domain }, 'A link to a mediator closed.');
      else this.#options.log.warn({ peer: peer.domain, cause: cause.message }, 'Lost the link to a mediator.');
      this.#dialler.seek(peer.domain);
      if (way !== undefined) this.#router.unlinked(way, cause);
    }
    dial?.done();
  }

  #logFailure({ peer, identity }: Link, cause: EsperantoError, dial: Dial | undefined): void {
    const { log } = this.#options;
    const domain = identity?.name ?? peer?.domain ?? (dial?.expectedDomain || undefined);
    const fields = { peer: domain, address: peer?.address ?? dial?.address, code: cause.code, cause: cause.message };
    if (cause.code === 'unavailable') {
      return log[dial?.isNews ? 'warn' : 'debug'](fields, 'Cannot reach a mediator. Still trying.');
    }
    this.#logRefusal(fields);
  }

  #logRefusal(fields: { peer: string | undefined; address?: string | undefined; code: string; cause: string }): void {
    const key = `${fields.peer ?? fields.address} ${fields.code} ${fields.cause}`;
    if (this.#refusalsLogged.get(key)) return;
    this.#refusalsLogged.set(key, true);
    this.#options.log.error(fields, 'A link between mediators was refused.');
  }
}

function isExpected(domain: string, expectedDomain: string): boolean {
  return expectedDomain === '' || expectedDomain === domain;
}

function tooMany(): EsperantoError {
  return new EsperantoError(
    'resource_exhausted',
    `A mediator knows at most ${MOST_MEMBERS} others. Split the federation.`,
  );
}

/** Why a member of the realm may not link as a mediator, or as that of the domain which its hello names. */
function checkMediator({ kind, name }: Identity, claimedDomain = name): EsperantoError | undefined {
  if (kind !== 'mediator') {
    return new EsperantoError('unauthenticated', `The credentials of ${name} are a device's. ${CREDENTIALS_REMEDY}`);
  }
  if (claimedDomain === name) return undefined;
  return new EsperantoError(
    'unauthenticated',
    `An impostor claims the domain ${claimedDomain} with the credentials of ${name}. ${CREDENTIALS_REMEDY}`,
  );
}
