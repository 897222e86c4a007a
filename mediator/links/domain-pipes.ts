import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Passage } from '../contracts.js';
import type { Process } from './frames.js';
import { type DomainPipe, type LinksObserver, REROUTED } from './links.js';

/** How long, besides two round trips, an old pipe may take to answer when there are signs that it is dead. */
const PATIENCE_MS = 250;
/** The two ends of a silent link give it up as much as a second apart, and a way round may need both to. */
const LINGER_MS = 1_500;
/** The handshakes that a process left on their way when it died arrive within this of each other. */
const LAST_WORDS_MS = 2_000;

export interface Claimant extends Process {
  readonly address: string;
}

/** A link or a circuit, as the one pipe to its domain. */
export interface Way {
  readonly peer: Claimant;
  readonly passage: Passage;
  readonly pipe: DomainPipe & { dismissed: (() => void) | undefined; probe(settle: (alive: boolean) => void): void };
  /** Comes back as `DomainPipes.lost`. */
  drop(cause: EsperantoError | undefined): void;
}

/** A link or a circuit that is about to open. */
export interface Claim {
  readonly peer: Claimant;
  isOver(): boolean;
  proceed(): void;
  refuse(cause: EsperantoError): void;
}

interface Lingering {
  readonly way: Way;
  readonly cause: EsperantoError | undefined;
  readonly timer: Timer;
}

/**
 * Keeps one pipe to each domain, and tells the layers above. A pipe whose path broke lingers, swallowing what is sent
 * like any silent link, so that if another path is found they hear of the end and the successor in one turn.
 */
export class DomainPipes {
  observer: LinksObserver | undefined;
  readonly #clock: Clock;
  readonly #ways = new Map<string, Way>();
  readonly #lingering = new Map<string, Lingering>();
  readonly #rivalledSinceMs = new WeakMap<Way, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get ways(): Way[] {
    return [...this.#ways.values()];
  }

  get lingering(): string[] {
    return [...this.#lingering.keys()];
  }

  wayTo(domain: string): Way | undefined {
    return this.#ways.get(domain);
  }

  /** Makes room for a way that is about to be added. */
  vacate(peer: Claimant): void {
    const holder = this.#ways.get(peer.domain);
    holder?.drop(peer.term > holder.peer.term ? superseded(peer.domain) : replaced());
  }

  add(way: Way): void {
    const { domain, incarnation } = way.peer;
    this.vacate(way.peer);
    const isRerouted = this.#lingering.get(domain)?.way.peer.incarnation === incarnation;
    this.giveUp(domain, isRerouted ? new EsperantoError(REROUTED, `The path to ${domain} has changed.`) : undefined);
    this.#ways.set(domain, way);
    way.pipe.dismissed = () => {
      if (this.#lingering.get(domain)?.way === way) this.giveUp(domain);
    };
    this.observer?.linked(domain, way.pipe, way.passage, incarnation);
  }

  lost(way: Way, cause: EsperantoError | undefined, { mayReroute }: { mayReroute: boolean }): void {
    const { domain } = way.peer;
    if (this.#ways.get(domain) !== way) return;
    this.#ways.delete(domain);
    if (!mayReroute || cause?.code !== 'unavailable') return way.pipe.reader?.closed(cause);
    const timer = this.#clock.after(LINGER_MS + 2 * way.pipe.rttMs, () => this.giveUp(domain));
    this.#lingering.set(domain, { way, cause, timer });
  }

  /** Ends the wait for another path. */
  giveUp(domain: string, cause?: EsperantoError): void {
    const lingering = this.#lingering.get(domain);
    if (lingering === undefined) return;
    this.#lingering.delete(domain);
    lingering.timer.cancel();
    lingering.way.pipe.reader?.closed(cause ?? lingering.cause);
  }

  /** Lets a claim proceed unless its domain has another process that is alive, or a link that is. */
  whenVacant(claim: Claim): void {
    const { peer } = claim;
    const holder = this.#ways.get(peer.domain);
    if (holder === undefined) return claim.proceed();
    const isSame = holder.peer.incarnation === peer.incarnation;
    if (isSame && holder.passage.via.length > 0) return claim.proceed();
    if (peer.term > holder.peer.term) {
      holder.drop(superseded(peer.domain));
      return claim.proceed();
    }

    // A restart and a second mediator for the domain look the same until the old pipe is asked.
    let patience: Timer | undefined;
    if (holder.peer.address === peer.address) {
      const why = `The mediator of ${peer.domain} has ${isSame ? 'given this link up' : 'restarted'}.`;
      patience = this.#clock.after(PATIENCE_MS + 2 * holder.pipe.rttMs, () =>
        holder.drop(new EsperantoError('unavailable', why)),
      );
    }
    holder.pipe.probe((alive) => {
      patience?.cancel();
      if (claim.isOver()) return;
      if (!alive) this.whenVacant(claim);
      else if (isSame) claim.refuse(replaced());
      else if (peer.term < holder.peer.term) claim.refuse(superseded(peer.domain));
      else claim.refuse(this.#refusalOfRival(holder, peer));
    });
  }

  /** At the holder's own address, a claim may be the last words of its predecessor. Only a rival that lives keeps on. */
  #refusalOfRival(holder: Way, { domain, address }: Claimant): EsperantoError {
    const sinceMs = this.#rivalledSinceMs.get(holder) ?? this.#clock.now();
    this.#rivalledSinceMs.set(holder, sinceMs);
    const mayBeDead = address === holder.peer.address && this.#clock.now() < sinceMs + LAST_WORDS_MS;
    return mayBeDead ? replaced() : claimedTwice(domain, holder.peer.address, address);
  }
}

export function replaced(): EsperantoError {
  return new EsperantoError('unavailable', 'A newer link replaces this one.');
}

export function superseded(domain: string): EsperantoError {
  return new EsperantoError('unavailable', `Another process has taken over the domain ${domain}.`);
}

export function claimedTwice(domain: string, oneAddress: string, otherAddress: string): EsperantoError {
  return new EsperantoError(
    'already_exists',
    `The mediators at ${oneAddress} and ${otherAddress} both claim the domain ${domain}. ` +
      'Stop one, or give it another --domain.',
  );
}
