import type { Clock } from '../../shared/base/clock.js';
import type { Random } from '../../shared/base/random.js';
import type { MediatorAddresses } from './mediator-addresses.js';
import { Redial } from './redial.js';

/** How often a process that has taken a domain over tries those that had joined it, which may be behind NAT. */
const RECALLS = 3;

/** An address from `join`. */
export interface Seed {
  readonly address: string;
  /** Who was there the last time. */
  domain: string | undefined;
  answered: boolean;
}

export interface Dial {
  readonly address: string;
  readonly expectedDomain: string;
  readonly seed: Seed | undefined;
  /** Whether to warn if nobody answers. */
  readonly isNews: boolean;
  done(): void;
}

export interface DiallerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly knownAddresses: MediatorAddresses;
  readonly join: readonly string[];
  readonly mesh: boolean;
  readonly hasTakenOver: boolean;
  readonly keepaliveMs: number;
  isLinked(domain: string): boolean;
  dial(dial: Dial): void;
}

/** Decides whom to dial, and keeps dialling them by every address that we have until they are linked. */
export class Dialler {
  readonly #options: DiallerOptions;
  readonly #seeds = new Map<Seed, Redial>();
  /** For each domain: of its address, then of each alternate, side by side since a frozen process never refuses. */
  readonly #redials = new Map<string, Redial[]>();
  #isStarted = false;
  #closed = false;

  constructor(options: DiallerOptions) {
    this.#options = options;
    for (const address of new Set(options.join)) this.#addSeed(address);
  }

  get joined(): boolean {
    for (const seed of this.#seeds.keys()) if (!seed.answered) return false;
    return true;
  }

  start(): void {
    this.#isStarted = true;
    for (const redial of this.#seeds.values()) redial.restart();
    for (const domain of this.#options.knownAddresses.domains) this.seek(domain);
  }

  seedOf(domain: string): Seed | undefined {
    for (const seed of this.#seeds.keys()) if (seed.domain === domain) return seed;
    return undefined;
  }

  /** Whether it is for us to link to that domain. */
  seeks(domain: string): boolean {
    const { mesh, knownAddresses } = this.#options;
    return (mesh && knownAddresses.get(domain)?.noMesh === false) || this.seedOf(domain) !== undefined;
  }

  seek(domain: string): void {
    const member = this.#options.knownAddresses.get(domain);
    if (member === undefined || !(this.seeks(domain) || this.#recalls(domain))) return;
    const redials = this.#redials.get(domain) ?? [];
    this.#redials.set(domain, redials);
    while (redials.length <= member.alternates.length) redials.push(this.#redialOf(domain, redials.length));
    for (const redial of redials) redial.restart();
    for (const [seed, redial] of this.#seeds) if (seed.domain === domain) redial.restart();
  }

  linked(domain: string): void {
    for (const seed of this.#seeds.keys()) seed.answered ||= seed.domain === domain;
  }

  /** Returns whether it was still being dialled. */
  giveUp(seed: Seed): boolean {
    this.#seeds.get(seed)?.cancel();
    return this.#seeds.delete(seed);
  }

  /** An address in `join` at which it answered is dialled on, since a new domain may take its place. */
  forget(domain: string): void {
    for (const redial of this.#redials.get(domain) ?? []) redial.cancel();
    this.#redials.delete(domain);
    for (const [seed, redial] of this.#seeds) {
      if (seed.domain !== domain) continue;
      [seed.domain, seed.answered] = [undefined, true];
      if (this.#isStarted) redial.restart();
    }
  }

  close(): void {
    this.#closed = true;
    for (const redial of [...this.#seeds.values(), ...[...this.#redials.values()].flat()]) redial.cancel();
  }

  #addSeed(address: string): void {
    const { knownAddresses } = this.#options;
    const { members } = knownAddresses;
    const member = members.find(({ joinedAt }) => joinedAt === address) ?? members.find((m) => m.address === address);
    const seed: Seed = { address, domain: member?.domain, answered: member !== undefined };
    const redial = new Redial(this.#options, {
      wanted: () => this.#seeds.has(seed) && this.#lacks(seed.domain),
      // Once a seed's domain is known, the dial for that domain reports the outage.
      dial: (done, isFirst) => {
        const isNews = isFirst && seed.domain === undefined && !seed.answered;
        this.#options.dial({ address, expectedDomain: '', seed, isNews, done });
      },
    });
    this.#seeds.set(seed, redial);
  }

  #redialOf(domain: string, index: number): Redial {
    const { knownAddresses } = this.#options;
    const addressNow = (): string | undefined => {
      const member = knownAddresses.get(domain);
      return index === 0 ? member?.address : member?.alternates[index - 1];
    };
    let attempts = 0;
    return new Redial(this.#options, {
      wanted: () =>
        this.#lacks(domain) &&
        addressNow() !== undefined &&
        (this.seeks(domain) || (attempts < RECALLS && this.#recalls(domain))),
      dial: (done, isFirst) => {
        attempts++;
        const isNews = isFirst && index === 0 && this.seeks(domain);
        this.#options.dial({ address: addressNow() ?? '', expectedDomain: domain, seed: undefined, isNews, done });
      },
    });
  }

  #recalls(domain: string): boolean {
    return this.#options.hasTakenOver && this.#options.knownAddresses.get(domain)?.wasLinked === true;
  }

  #lacks(domain: string | undefined): boolean {
    return !this.#closed && (domain === undefined || !this.#options.isLinked(domain));
  }
}
