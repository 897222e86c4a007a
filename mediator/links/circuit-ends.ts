import { Alarm, type Clock, PeerClock } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Logger } from '../../shared/base/log.js';
import type { CircuitEnd, CircuitOpen } from '../../shared/protocol/gen/federation_pb.js';
import type { FilterTable } from '../../shared/protocol/gen/pdu_pb.js';
import type { Passage } from '../contracts.js';
import type { CircuitSwitch, Leg } from './circuit-switch.js';
import { Circuit, type CircuitWire } from './circuit.js';
import { type Claimant, type DomainPipes, replaced, type Way } from './domain-pipes.js';
import { pathOf, type Route } from './topology.js';

/** Between readings, a deadline is translated up to 4 ms earlier than it need be. */
const CLOCK_EVERY_MS = 20_000;

export interface CircuitEndsOptions {
  readonly clock: Clock;
  readonly log: Logger;
  readonly self: Claimant & { readonly noMesh: boolean };
  readonly table: FilterTable;
  readonly pipes: DomainPipes;
  readonly circuitSwitch: CircuitSwitch;
  /** Why that mediator may not be reached. It has an identity in a realm. */
  vet(domain: string, identity: Identity | undefined): EsperantoError | undefined;
  met(peer: CircuitEnd): void;
  refused(domain: string, cause: EsperantoError): void;
  refuses(domain: string): EsperantoError | undefined;
  lost(way: Way, cause: EsperantoError | undefined): void;
  /** A paused circuit will not go on. */
  givenUp(): void;
}

/** What an end knows of its circuit, and keeps while that is paused. */
interface Course {
  readonly leg: Leg;
  readonly peer: CircuitEnd;
  readonly passage: Passage;
  /** Undefined while a new reading is awaited. */
  peerClock: PeerClock | undefined;
  rttMs: number;
}

/** Opens and accepts the circuits that end at this mediator, and makes pipes of them. */
export class CircuitEnds {
  readonly #options: CircuitEndsOptions;
  readonly #clockAlarm: Alarm;
  /** By domain. */
  readonly #paused = new Map<string, Course>();

  constructor(options: CircuitEndsOptions) {
    const { clock, circuitSwitch } = options;
    this.#options = options;
    this.#clockAlarm = new Alarm(clock, () => {
      if (circuitSwitch.sendClock(clock.now())) this.#clockAlarm.ringBy(clock.now() + CLOCK_EVERY_MS);
    });
  }

  /** Calls `done` once the circuit is open or has failed. It needs no timeout, since each link under it has one. */
  open(route: Route, done: () => void): Leg | undefined {
    const { self, table, circuitSwitch, pipes } = this.#options;
    const { domain, incarnation } = route.to;
    const path = [self.domain, ...pathOf(route)];
    this.abandon(domain);
    const leg = circuitSwitch.legAlong(path);
    if (leg === undefined) return void done();
    leg.terminal = {
      data: () => {},
      acknowledgement: () => {},
      ended: (cause) => {
        if (cause !== undefined && cause.code !== 'unavailable') this.#options.refused(domain, cause);
        done();
      },
      signal: ({ case: kind, value }) => {
        if (kind !== 'accept') return;
        const { acceptor, outbound, inbound, tables } = value;
        if (acceptor?.domain !== domain || acceptor.incarnation !== incarnation)
          return circuitSwitch.close(leg, gone(domain));
        const refusal = this.#vet(leg, acceptor);
        if (refusal !== undefined) return circuitSwitch.close(leg, refusal);
        if (!improves(route, pipes.wayTo(domain))) return circuitSwitch.close(leg, replaced());
        this.#begin(leg, acceptor, { via: path.slice(1, -1), outbound, inbound, tables });
        done();
      },
    };
    const [outbound, inbound] = [[...(leg.filters?.outbound ?? [])], [...(leg.filters?.inbound ?? [])]];
    const value = { path, opener: this.#ownEnd(), incarnation, outbound, inbound, tables: [table] };
    leg.trunk.signal(leg.number, { case: 'open', value });
    return leg;
  }

  accept(leg: Leg, { path, incarnation, outbound, inbound, tables }: CircuitOpen, opener: CircuitEnd): void {
    const { self, table, circuitSwitch, pipes } = this.#options;
    if (incarnation !== self.incarnation) return circuitSwitch.close(leg, gone(self.domain));
    const refuse = (cause: EsperantoError): void => {
      if (cause.code !== 'unavailable') this.#options.refused(opener.domain, cause);
      circuitSwitch.close(leg, cause);
    };
    const isOver = (): boolean => {
      const refusal = this.#vet(leg, opener);
      if (refusal !== undefined) refuse(refusal);
      return !circuitSwitch.isOpen(leg);
    };
    const proceed = (): void => {
      if (isOver()) return;
      const value = { acceptor: this.#ownEnd(), outbound, inbound, tables: [table] };
      leg.trunk.signal(leg.number, { case: 'accept', value });
      leg.state = 'open';
      this.#begin(leg, opener, { via: path.slice(1, -1).reverse(), outbound: inbound, inbound: outbound, tables });
    };
    if (!isOver()) pipes.whenVacant({ peer: opener, isOver, proceed, refuse });
  }

  /** Whether a paused circuit would take the route, and so goes on by itself if that is whole. */
  isPausedAlong(route: Route): boolean {
    const { peer, passage } = this.#paused.get(route.to.domain) ?? {};
    return peer?.incarnation === route.to.incarnation && passage?.via.join() === pathOf(route).slice(0, -1).join();
  }

  /** Closes the paused circuit to the domain, if there is one. */
  abandon(domain: string): void {
    const course = this.#paused.get(domain);
    if (course !== undefined) this.#options.circuitSwitch.close(course.leg, replaced());
  }

  /** Closes the paused circuits to the domain, and those through it. */
  forget(domain: string): void {
    for (const [other, { passage }] of [...this.#paused])
      if (other === domain || passage.via.includes(domain)) this.abandon(other);
  }

  close(): void {
    this.#clockAlarm.cancel();
  }

  #ownEnd(): CircuitEndsOptions['self'] & { clockMs: number } {
    return { ...this.#options.self, clockMs: this.#options.clock.now() };
  }

  #vet(leg: Leg, end: CircuitEnd): EsperantoError | undefined {
    return this.#options.vet(end.domain, identityOf(leg, end));
  }

  #begin(leg: Leg, peer: CircuitEnd, passage: Passage): void {
    const peerClock = new PeerClock();
    peerClock.sample(peer.clockMs, this.#options.clock.now());
    this.abandon(peer.domain);
    this.#establish({ leg, peer, passage, peerClock, rttMs: peer.rttMs }, peerClock);
  }

  /** Takes over the end of a circuit that has no pipe, until it goes on or is closed. */
  #keep(course: Course): void {
    const { clock, circuitSwitch, pipes } = this.#options;
    const { leg, peer, passage } = course;
    const goOn = (): void => {
      const { peerClock } = course;
      const isBarred = this.#vet(leg, peer) ?? passage.via.find((relay) => this.#options.refuses(relay));
      if (peerClock === undefined || isBarred !== undefined || pipes.wayTo(peer.domain) !== undefined)
        return circuitSwitch.close(leg, replaced());
      this.#paused.delete(peer.domain);
      this.#establish(course, peerClock);
    };
    this.#paused.set(peer.domain, course);
    leg.terminal = {
      data: () => {},
      acknowledgement: () => {},
      resumed: (needsClocks) => (needsClocks ? (course.peerClock = undefined) : goOn()),
      signal: ({ case: kind, value }) => {
        if (kind !== 'clock') return;
        [course.peerClock, course.rttMs] = [new PeerClock(), value.rttMs];
        course.peerClock.sample(value.clockMs, clock.now());
        goOn();
      },
      ended: () => {
        this.#paused.delete(peer.domain);
        this.#options.givenUp();
      },
    };
  }

  #establish(course: Course, peerClock: PeerClock): void {
    const { clock, log, circuitSwitch, pipes } = this.#options;
    const { leg, peer, passage } = course;
    const { trunk, number } = leg;
    const wire: CircuitWire = {
      data: (data) => trunk.data(number, data),
      acknowledge: (rank, totalBytes) => trunk.acknowledge(number, rank, totalBytes),
      signal: (signal) => trunk.signal(number, signal),
      close: (cause) => circuitSwitch.close(leg, cause),
    };
    const pipe = new Circuit(clock, wire, identityOf(leg, peer), peerClock);
    const { domain, incarnation, term, address } = peer;
    const way: Way = {
      peer: { domain, incarnation, term, address },
      passage,
      pipe,
      drop: (cause) => wire.close(cause),
    };
    const ended = (cause: EsperantoError | undefined): void => {
      trunk.countOwnCircuits(-1);
      pipe.ended();
      this.#options.lost(way, cause);
      pipe.settleProbes(Infinity, false);
    };
    pipe.rttMs = course.rttMs;
    trunk.countOwnCircuits(1);
    leg.terminal = {
      data: (data) => pipe.handleData(data),
      acknowledgement: (rank, totalBytes) => pipe.handleAcknowledgement(rank, totalBytes),
      signal: ({ case: kind, value }) => {
        if (kind === 'clock') pipe.handleClock(value);
        else if (kind === 'probe') pipe.handleProbe(value);
      },
      ended,
      paused: (cause) => {
        course.rttMs = pipe.rttMs;
        this.#keep(course);
        ended(cause);
      },
    };
    this.#clockAlarm.ringBy(clock.now() + CLOCK_EVERY_MS);
    this.#options.met(peer);
    log.info({ peer: domain, via: passage.via.join(', ') }, 'Reached a mediator through others.');
    pipes.add(way);
  }
}

/** Whether a circuit along the route would be better than the pipe that there is. */
export function improves({ to, hops }: Route, way: Way | undefined): boolean {
  if (way === undefined || to.term > way.peer.term) return true;
  return to.incarnation === way.peer.incarnation && hops <= way.passage.via.length;
}

/** In a realm an end that no relay vouched for has the expiry 0, and so is turned away. */
function identityOf({ trunk }: Leg, { domain, serial, expiresAtMs }: CircuitEnd): Identity | undefined {
  return trunk.pipe.peer && { kind: 'mediator', name: domain, roles: [], serial, expiresAtMs };
}

function gone(domain: string): EsperantoError {
  return new EsperantoError('unavailable', `The mediator of ${domain} has restarted.`);
}
