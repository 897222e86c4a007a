import { MalformedError } from '../../platform/bytes.js';
import type { Clock, Timer } from '../../platform/clock.js';
import { EsperantoError } from '../../platform/errors.js';
import type { Identity } from '../../platform/identity/identity.js';
import type { Logger } from '../../platform/log.js';
import { randomName, type Random } from '../../platform/random.js';
import { checkMediator } from './admission.js';
import { Directory, MOST_MEMBERS, type Member, type Rumour } from './directory.js';
import { Link, type Greeting } from './link.js';
import type { LinkCarrier, Links, LinksObserver, LinkStream } from './links.js';
import { Redial } from './redial.js';

export type { Member } from './directory.js';

/** How long, besides two round trips, an old link may take to answer when its address has a new process. */
const RESTART_PATIENCE_MS = 250;
const MOST_HANDSHAKES = 4 * MOST_MEMBERS;
const MOST_REFUSALS_REMEMBERED = 1_024;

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
}

/** An address from `join`. */
interface Seed {
  readonly address: string;
  /** Who was there the last time. */
  domain: string | undefined;
  answered: boolean;
}

interface Dial {
  readonly address: string;
  readonly expectedDomain: string;
  readonly seed: Seed | undefined;
  readonly isFirstAttempt: boolean;
  done(): void;
}

/**
 * Links a mediator to every other. Either end of a pair may dial, so there may be several streams between them; the
 * end whose domain sorts first picks the one that becomes their pipe.
 */
export class Mesh implements Links {
  readonly #options: MeshOptions;
  readonly #incarnation: string;
  readonly #directory: Directory;
  readonly #seeds = new Map<Seed, Redial>();
  readonly #redials = new Map<string, Redial>();
  readonly #handshakes = new Set<Link>();
  readonly #open = new Map<string, Link>();
  readonly #refusalsLogged = new Set<string>();
  #observer: LinksObserver | undefined;
  #closed = false;

  constructor(options: MeshOptions) {
    this.#options = options;
    this.#incarnation = randomName(options.random);
    this.#directory = new Directory(options.domain, options.members);
    for (const address of new Set(options.join)) this.#addSeed(address);
  }

  get domains(): readonly string[] {
    return this.#directory.domains;
  }

  get joined(): boolean {
    for (const seed of this.#seeds.keys()) if (!seed.answered) return false;
    return true;
  }

  start(observer: LinksObserver): void {
    this.#observer = observer;
    this.#options.carrier.accept = (stream) => {
      if (this.#handshakes.size < MOST_HANDSHAKES) this.#greet(stream, undefined);
      else stream.close();
    };
    for (const redial of this.#seeds.values()) redial.restart();
    for (const domain of this.domains) this.#seek(domain);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#options.carrier.accept = undefined;
    for (const redial of [...this.#seeds.values(), ...this.#redials.values()]) redial.cancel();
    for (const link of [...this.#handshakes]) link.close();
    for (const link of [...this.#open.values()]) link.pipe?.close();
  }

  #addSeed(address: string): void {
    const domain = this.#options.members.find((member) => member.address === address)?.domain;
    const seed: Seed = { address, domain, answered: domain !== undefined };
    const redial = new Redial(this.#options.clock, this.#options.random, {
      wanted: () => this.#seeds.has(seed) && this.#lacks(seed.domain),
      dial: (done, isFirstAttempt) => this.#dial({ address, expectedDomain: '', seed, isFirstAttempt, done }),
    });
    this.#seeds.set(seed, redial);
  }

  #lacks(domain: string | undefined): boolean {
    return !this.#closed && (domain === undefined || !this.#open.has(domain));
  }

  /** Dials a domain, by every address that we have for it, until it is linked. */
  #seek(domain: string): void {
    const redial =
      this.#redials.get(domain) ??
      new Redial(this.#options.clock, this.#options.random, {
        wanted: () => this.#lacks(domain),
        dial: (done, isFirstAttempt) => {
          const address = this.#directory.addressOf(domain) ?? '';
          this.#dial({ address, expectedDomain: domain, seed: undefined, isFirstAttempt, done });
        },
      });
    this.#redials.set(domain, redial);
    redial.restart();
    for (const [seed, seedRedial] of this.#seeds) if (seed.domain === domain) seedRedial.restart();
  }

  #dial(dial: Dial): void {
    this.#greet(this.#options.carrier.dial(dial.address), dial);
  }

  #greet(stream: LinkStream, dial: Dial | undefined): void {
    const { clock, domain, carrier } = this.#options;
    const expectedDomain = dial?.expectedDomain ?? '';
    const own = { domain, address: carrier.address, incarnation: this.#incarnation, expectedDomain };
    this.#handshakes.add(
      new Link(clock, stream, own, {
        identified: (link) => void this.#turnsAway(link),
        hello: (link, peer) => this.#handleHello(link, peer, dial),
        ready: (link, peer, members) => this.#handleReady(link, peer, members),
        members: (members) => this.#spread(this.#believe(members)),
        ended: (link, cause) => this.#handleEnd(link, cause, dial),
      }),
    );
  }

  /** Asked at each step of a handshake, since a revocation may come between any two. */
  #turnsAway(link: Link): boolean {
    const { identity, peer } = link;
    const refusal = identity && (checkMediator(identity, peer?.domain) ?? this.#options.vet?.(identity));
    if (refusal !== undefined) link.close(refusal);
    return refusal !== undefined;
  }

  #handleHello(link: Link, peer: Greeting, dial: Dial | undefined): void {
    if (this.#turnsAway(link)) return;
    const { domain, log } = this.#options;
    if (!isExpected(domain, peer.expectedDomain) || !isExpected(peer.domain, dial?.expectedDomain ?? '')) {
      return link.close();
    }
    if (peer.incarnation === this.#incarnation) {
      if (dial?.seed !== undefined && this.#seeds.delete(dial.seed)) {
        log.warn({ address: dial.address }, "A mediator cannot join itself. Give --join another mediator's address.");
      }
      return link.close();
    }
    if (peer.domain === domain) return link.close(claimedTwice(domain, this.#options.carrier.address, peer.address));
    if (!this.#directory.hasRoomFor(peer.domain)) {
      const limit = `A mediator knows at most ${MOST_MEMBERS} others. Split the federation.`;
      return link.close(new EsperantoError('resource_exhausted', limit));
    }
    if (dial?.seed !== undefined) {
      dial.seed.domain = peer.domain;
      dial.seed.answered ||= this.#open.has(peer.domain);
    }
    if (!this.#picks(peer)) this.#whenVacant(link, peer, () => link.sendReady(this.#rumours(this.#directory.members)));
  }

  #handleReady(link: Link, peer: Greeting, members: readonly Rumour[]): void {
    if (this.#turnsAway(link)) return;
    if (this.#picks(peer)) {
      return this.#whenVacant(link, peer, () => {
        link.sendReady(this.#rumours(this.#directory.members));
        this.#adopt(link, peer, members);
      });
    }
    if (!link.sentReady) throw new MalformedError('the handshake is out of order');
    this.#open.get(peer.domain)?.close(new EsperantoError('unavailable', 'A newer link replaces this one.'));
    if (!link.ended) this.#adopt(link, peer, members);
  }

  #picks(peer: Greeting): boolean {
    return this.#options.domain < peer.domain;
  }

  /** Goes on with a handshake unless its domain has a link that is alive. */
  #whenVacant(link: Link, peer: Greeting, proceed: () => void): void {
    const { pipe, peer: holder } = this.#open.get(peer.domain) ?? {};
    if (pipe === undefined || holder === undefined) return proceed();
    if (holder.incarnation === peer.incarnation) return this.#picks(peer) ? link.close() : proceed();

    // A restart and a second mediator for the domain look the same until the old link is asked.
    let patience: Timer | undefined;
    if (holder.address === peer.address) {
      patience = this.#options.clock.after(RESTART_PATIENCE_MS + 2 * pipe.rttMs, () =>
        pipe.close(new EsperantoError('unavailable', `The mediator of ${peer.domain} has restarted.`)),
      );
    }
    pipe.probe((alive) => {
      patience?.cancel();
      if (link.ended || this.#turnsAway(link)) return;
      if (alive) link.close(claimedTwice(peer.domain, holder.address, peer.address));
      else this.#whenVacant(link, peer, proceed);
    });
  }

  #adopt(link: Link, peer: Greeting, members: readonly Rumour[]): void {
    const { domain, address } = peer;
    this.#handshakes.delete(link);
    const pipe = link.open(domain);
    this.#open.set(domain, link);
    this.#spread([...(this.#directory.set(peer) ? [{ domain, address }] : []), ...this.#believe(members)]);
    for (const seed of this.#seeds.keys()) seed.answered ||= seed.domain === domain;
    this.#options.log.info({ peer: domain, address }, 'Linked to a mediator.');
    this.#observer?.linked(domain, pipe);
  }

  /** Returns what was news. A known address gives way only to a live one, and never while it works for us. */
  #believe(rumours: readonly Rumour[]): Member[] {
    const news: Member[] = [];
    for (const { domain, address, linked } of rumours) {
      const credible = this.#directory.addressOf(domain) === undefined || (linked && !this.#open.has(domain));
      if (credible && this.#directory.set({ domain, address })) news.push({ domain, address });
    }
    return news;
  }

  #spread(news: readonly Member[]): void {
    if (news.length === 0) return;
    this.#options.remember(this.#directory.members);
    for (const { domain } of news) this.#seek(domain);
    const members = this.#rumours(news);
    for (const link of this.#open.values()) link.pipe?.control({ case: 'members', value: { members } });
  }

  #rumours(members: readonly Member[]): Rumour[] {
    return members.map((member) => ({ ...member, linked: this.#open.has(member.domain) }));
  }

  #handleEnd(link: Link, cause: EsperantoError | undefined, dial: Dial | undefined): void {
    const { peer } = link;
    if (this.#handshakes.delete(link)) {
      if (cause !== undefined) this.#logFailure(link, cause, dial);
    } else if (peer !== undefined) {
      this.#open.delete(peer.domain);
      if (cause === undefined) this.#options.log.info({ peer: peer.domain }, 'A link to a mediator closed.');
      else this.#options.log.warn({ peer: peer.domain, cause: cause.message }, 'Lost the link to a mediator.');
      this.#seek(peer.domain);
    }
    dial?.done();
  }

  #logFailure({ peer, identity }: Link, cause: EsperantoError, dial: Dial | undefined): void {
    const { log } = this.#options;
    const domain = identity?.name ?? peer?.domain ?? (dial?.expectedDomain || undefined);
    const fields = { peer: domain, address: peer?.address ?? dial?.address, code: cause.code, cause: cause.message };
    if (cause.code === 'unavailable') {
      // Once a seed's domain is known, the dial for that domain reports the outage.
      const isNews = dial?.isFirstAttempt && dial.seed?.domain === undefined;
      return log[isNews ? 'warn' : 'debug'](fields, 'Cannot reach a mediator. Still trying.');
    }
    const key = `${domain ?? fields.address} ${cause.code} ${cause.message}`;
    if (this.#refusalsLogged.has(key)) return;
    if (this.#refusalsLogged.size >= MOST_REFUSALS_REMEMBERED) this.#refusalsLogged.clear();
    this.#refusalsLogged.add(key);
    log.error(fields, 'A link between mediators was refused.');
  }
}

function isExpected(domain: string, expectedDomain: string): boolean {
  return expectedDomain === '' || expectedDomain === domain;
}

function claimedTwice(domain: string, oneAddress: string, otherAddress: string): EsperantoError {
  return new EsperantoError(
    'already_exists',
    `The mediators at ${oneAddress} and ${otherAddress} both claim the domain ${domain}. ` +
      'Stop one, or give it another --domain.',
  );
}
