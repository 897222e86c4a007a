import { MalformedError } from '../../shared/base/bytes.js';
import { tryParseMediatorAddress } from '../../shared/base/endpoint.js';
import type { Reception } from '../../shared/protocol/gen/pdu_pb.js';
import { MOST_ALTERNATIVES } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import type { Neighbours } from '../routing/neighbours.js';
import { type Approach, LONGEST_ORIGIN, MOST_ORIGINS, openTo } from './entrances.js';

type Context = Needs<'clock'>;

/** By then a device that was sent somewhere has arrived and is counted there, or is not coming. */
const EXPECTED_MS = 2_000;
/** Domains whose round trips differ by less than this, or by less than half, are equally near. */
const NEAR_MS = 10;

interface Neighbour {
  readonly domain: string;
  readonly reception: Reception;
  /** Whether the latest path to it had a link filter, either way. Each new path brings a new reception. */
  readonly isFiltered: boolean;
  /** Devices that were sent there lately. */
  expected: number;
  expectedUntilMs: number;
}

/**
 * Where the other domains take devices, and how many more each has room for. A device that goes beyond a link filter
 * publishes past it and loses events to it, so such a domain is suggested only when an operator names it.
 */
export class RedirectTargets {
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  readonly #known = new Map<string, Neighbour>();
  #turn = 0;

  constructor(context: Context, neighbours: Neighbours) {
    this.#context = context;
    this.#neighbours = neighbours;
  }

  /** Whether some domain has not said where it takes devices, as just after a start. */
  get isPartial(): boolean {
    const { reachable, unreachable } = this.#neighbours;
    return [...reachable, ...unreachable].some((domain) => !this.#known.has(domain));
  }

  heard(domain: string, reception: Reception): void {
    const { address, standbys, url, standbyUrls, origins, room } = reception;
    const addresses = [...standbys, ...standbyUrls, ...[address, url].filter((text) => text !== '')];
    const isSound =
      room >= 0 &&
      Math.max(standbys.length, standbyUrls.length) <= MOST_ALTERNATIVES &&
      origins.length <= MOST_ORIGINS &&
      origins.every((origin) => origin.length <= LONGEST_ORIGIN) &&
      addresses.every((text) => tryParseMediatorAddress(text) !== undefined);
    if (!isSound) throw new MalformedError('a mediator does not say where it takes devices');
    const isFiltered = this.#neighbours.policy.isFiltered(domain);
    this.#known.set(domain, { domain, reception, isFiltered, expected: 0, expectedUntilMs: 0 });
  }

  /** Nearest first. One that cannot be reached from here comes last, and stays: a device may yet reach it. */
  addresses(approach: Approach): string[] {
    const open = this.#byDistance().flatMap(({ reception, isFiltered }) =>
      isFiltered ? [] : [openTo(approach, reception)],
    );
    const all = [...open.map(({ address }) => address), ...open.flatMap(({ standbys }) => standbys)];
    return [...new Set(all)].filter((address) => address !== '').slice(0, MOST_ALTERNATIVES);
  }

  /** Where to send one device, best first. The nearest domains with room take turns. */
  placesForOne(approach: Approach, only?: string): string[] {
    const addressOf = ({ reception }: Neighbour): string => openTo(approach, reception).address;
    const nowMs = this.#context.clock.now();
    const places = this.#open(only).filter((neighbour) => {
      if (neighbour.expectedUntilMs <= nowMs)
        [neighbour.expected, neighbour.expectedUntilMs] = [0, nowMs + EXPECTED_MS];
      return addressOf(neighbour) !== '' && neighbour.reception.room > neighbour.expected;
    });
    const chosen = this.#nextOf(places);
    if (chosen === undefined) return [];
    chosen.expected++;
    return [...new Set([chosen, ...places])].slice(0, MOST_ALTERNATIVES).map(addressOf);
  }

  /** Those for which a device should not give up its connection, even if it was given their addresses. */
  fullPlaces(approach: Approach): string[] {
    const full = this.#willing(undefined).filter(({ reception }) => reception.room === 0);
    const addresses = full.map(({ reception }) => openTo(approach, reception).address);
    return addresses.filter((address) => address !== '').slice(0, MOST_ALTERNATIVES);
  }

  /** A domain that can keep an absent device's tuples: the preferred one if it can. That takes no room. */
  hostForAbsent(preferred: string, only?: string): string | undefined {
    const open = this.#open(only);
    return (open.find(({ domain }) => domain === preferred) ?? this.#nextOf(open))?.domain;
  }

  /** The domains that can be reached and are not draining. */
  openDomains(only?: string): string[] {
    return this.#open(only).map(({ domain }) => domain);
  }

  /** Whether there are such domains, but only beyond link filters. */
  areAllFiltered(only?: string): boolean {
    const willing = this.#willing(only);
    return willing.length > 0 && willing.every(({ isFiltered }) => isFiltered);
  }

  /** As of the latest path, also if the domain cannot be reached now. */
  isFiltered(domain: string): boolean {
    return this.#known.get(domain)?.isFiltered === true;
  }

  #open(only: string | undefined): Neighbour[] {
    return this.#willing(only).filter(({ isFiltered }) => only !== undefined || !isFiltered);
  }

  #willing(only: string | undefined): Neighbour[] {
    return this.#byDistance().filter(
      ({ domain, reception }) => (only ?? domain) === domain && !reception.draining && this.#rttMsTo(domain) < Infinity,
    );
  }

  #nextOf(byDistance: readonly Neighbour[]): Neighbour | undefined {
    const nearestMs = this.#rttMsTo(byDistance[0]?.domain ?? '');
    const nearest = byDistance.filter(({ domain }) => this.#rttMsTo(domain) <= 2 * nearestMs + NEAR_MS);
    return nearest[this.#turn++ % nearest.length];
  }

  #byDistance(): Neighbour[] {
    const known = [...this.#known.values()].filter(({ domain }) => this.#neighbours.knows(domain));
    return known.sort((a, b) => this.#rttMsTo(a.domain) - this.#rttMsTo(b.domain) || 0);
  }

  #rttMsTo(domain: string): number {
    return this.#neighbours.hopTo(domain)?.rttMs ?? Infinity;
  }
}
