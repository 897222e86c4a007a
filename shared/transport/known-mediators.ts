import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import type { DialOptions, Failure } from './dial.js';
import { CarrierChoice } from './carrier-choice.js';

/** Beyond those given at the start, this many mediators named in `moveIn` are remembered. */
const NAMED_MEDIATORS = 32;

export interface KnownMediator {
  readonly endpoint: Endpoint;
  readonly route: CarrierChoice;
  failure: Failure | undefined;
}

/** Where a mediator says that its devices can go if it fails. */
export interface Alternatives {
  /** Processes that may take over its domain. */
  readonly standbys: readonly Endpoint[];
  /** That mediator itself, then those of other domains, nearest first. */
  readonly neighbours: readonly Endpoint[];
}

/** The mediators that a device may dial, and the order in which it tries them. */
export class KnownMediators {
  readonly #dialOptions: DialOptions;
  readonly #given: ReadonlySet<KnownMediator>;
  #own: KnownMediator[] = [];
  #standbys: readonly KnownMediator[] = [];
  #neighbours: readonly KnownMediator[] = [];
  /** The one last connected to. */
  #latest: KnownMediator | undefined;

  constructor(dialOptions: DialOptions, given: readonly Endpoint[]) {
    this.#dialOptions = dialOptions;
    for (const endpoint of given) this.#own = unique([...this.#own, this.at(endpoint)]);
    this.#given = new Set(this.#own);
  }

  /** Those that the application gave or named. */
  get own(): readonly KnownMediator[] {
    return this.#own;
  }

  get standbys(): readonly KnownMediator[] {
    return this.#standbys;
  }

  /** Those that are tried at once. */
  get first(): KnownMediator[] {
    return unique([this.#latest ?? this.#own.slice(0, 1), this.#standbys, this.#own].flat());
  }

  /** Those that are tried when the first have had their chance. */
  get fallbacks(): KnownMediator[] {
    const { first } = this;
    return this.#neighbours.filter((mediator) => !first.includes(mediator));
  }

  get all(): KnownMediator[] {
    return unique([...this.first, ...this.#neighbours]);
  }

  /** What is known of the mediator there. A new one is not remembered. */
  at(endpoint: Endpoint): KnownMediator {
    const address = formatEndpoint(endpoint);
    const known = this.all.find((mediator) => formatEndpoint(mediator.endpoint) === address);
    return known ?? { endpoint, route: new CarrierChoice(this.#dialOptions), failure: undefined };
  }

  /** Remembers a mediator that the application named. */
  name(endpoint: Endpoint): KnownMediator {
    const mediator = this.at(endpoint);
    if (this.#own.includes(mediator)) return mediator;
    const stalest = this.#own.filter((other) => !this.#given.has(other))[NAMED_MEDIATORS - 1];
    this.#own = [...without(this.#own, stalest), mediator];
    return mediator;
  }

  learn({ standbys, neighbours }: Alternatives): void {
    [this.#standbys, this.#neighbours] = [
      standbys.map((endpoint) => this.at(endpoint)),
      neighbours.map((endpoint) => this.at(endpoint)),
    ];
  }

  promote(mediator: KnownMediator): void {
    this.#latest = mediator;
    if (this.#own.includes(mediator)) this.#own = [mediator, ...without(this.#own, mediator)];
  }

  demote(mediator: KnownMediator): void {
    const toEnd = (list: readonly KnownMediator[]): KnownMediator[] =>
      list.includes(mediator) ? [...without(list, mediator), mediator] : [...list];
    [this.#own, this.#standbys] = [toEnd(this.#own), toEnd(this.#standbys)];
    this.#neighbours = toEnd(this.#neighbours);
    this.#latest = undefined;
  }
}

export function unique(mediators: readonly KnownMediator[]): KnownMediator[] {
  return [...new Set(mediators)];
}

function without(mediators: readonly KnownMediator[], one: KnownMediator | undefined): KnownMediator[] {
  return mediators.filter((other) => other !== one);
}
