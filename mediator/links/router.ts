import { Alarm } from '../../shared/base/clock.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import type { Random } from '../../shared/base/random.js';
import { CircuitEnds, type CircuitEndsOptions, improves } from './circuit-ends.js';
import { CircuitSwitch, type Leg } from './circuit-switch.js';
import { replaced, type Way } from './domain-pipes.js';
import type { LinkPipe } from './link-pipe.js';
import { Redial } from './redial.js';
import { pathOf, type Route, Topology } from './topology.js';
import { Trunk } from './trunk.js';

/** A mediator that is being dialled for the first time gets this long to answer before we go round. */
const DIAL_GRACE_MS = 500;
/** How long a shorter path must have lasted before a working circuit moves to it, and a paused one has to go on. */
const STABLE_MS = 1_000;
/** Besides two round trips, for the neighbours' adverts to come once we ask. */
const ADVERTS_WITHIN_MS = 50;

export interface RouterOptions extends Omit<CircuitEndsOptions, 'circuitSwitch' | 'lost' | 'givenUp'> {
  readonly random: Random;
  domains(): readonly string[];
}

/** A domain that sorts after ours and has no link to us, so that it is for us to open a circuit. */
interface Target {
  readonly redial: Redial;
  /** The route as text, to tell when it changes. */
  signature: string;
  sinceMs: number;
  opening: { readonly leg: Leg; readonly incarnation: string } | undefined;
}

/** Keeps a circuit along a shortest path to every domain that has no link to this one. */
export class Router {
  readonly #options: RouterOptions;
  readonly #topology: Topology;
  readonly #circuitSwitch: CircuitSwitch;
  readonly #ends: CircuitEnds;
  readonly #targets = new Map<string, Target>();
  readonly #graceUntilMs = new Map<string, number>();
  readonly #reviewAlarm: Alarm;
  /** When the adverts that we asked for can be taken to be here. Infinity while we ask for none. */
  #informedAtMs = Infinity;
  #closed = false;

  constructor(options: RouterOptions) {
    const { clock, self } = options;
    this.#options = options;
    this.#reviewAlarm = new Alarm(clock, () => this.#review());
    this.#topology = new Topology({
      clock,
      self,
      admits: (domain) => options.refuses(domain) === undefined,
      changed: () => this.#review(),
    });
    this.#circuitSwitch = new CircuitSwitch({
      clock,
      domain: self.domain,
      table: options.table,
      refuses: (domain) => options.refuses(domain),
      called: (leg, open, opener) => this.#ends.accept(leg, open, opener),
    });
    const lost = (way: Way, cause: EsperantoError | undefined): void => this.#lost(way, cause);
    const givenUp = (): void => this.#topology.updateSoon();
    this.#ends = new CircuitEnds({ ...options, circuitSwitch: this.#circuitSwitch, lost, givenUp });
  }

  linked(way: Way, pipe: LinkPipe, { noMesh }: { noMesh: boolean }): void {
    const { peer, passage } = way;
    const { clock, pipes, self } = this.#options;
    this.#graceUntilMs.delete(peer.domain);
    const trunk = new Trunk(clock, { pipe, peer, passage }, this.#circuitSwitch);
    this.#ends.abandon(peer.domain);
    this.#circuitSwitch.attach(trunk);
    // In a mesh, those that we lack are about to have links of their own.
    const isOutsideMesh = noMesh || self.noMesh;
    if (isOutsideMesh && this.#options.domains().some((domain) => !this.#circuitSwitch.has(domain)))
      trunk.expectCircuits();
    this.#topology.linked(peer, (frame) => pipe.sendFrame(frame));
    pipe.readRouting = (frame) => {
      if (frame.case === 'advert') this.#topology.handleAdvert(peer.domain, frame.value);
      else if (frame.case === 'interest') this.#topology.handleInterest(peer.domain, frame.value.wantsAdverts);
    };
    pipes.add(way);
  }

  unlinked(way: Way, cause: EsperantoError | undefined): void {
    this.#topology.unlinked(way.peer.domain);
    this.#circuitSwitch.detach(way.peer.domain, { mayHeal: !this.#closed && cause?.code === 'unavailable' });
    this.#lost(way, cause);
  }

  /** There is news of a domain. */
  heardOf(domain: string, { isDialled }: { isDialled: boolean }): void {
    const { clock, pipes } = this.#options;
    if (isDialled && pipes.wayTo(domain) === undefined) this.#graceUntilMs.set(domain, clock.now() + DIAL_GRACE_MS);
    this.#topology.updateSoon();
  }

  forget(domain: string): void {
    const { pipes } = this.#options;
    this.#graceUntilMs.delete(domain);
    this.#dropTarget(domain);
    pipes.wayTo(domain)?.drop(this.#options.refuses(domain));
    pipes.giveUp(domain);
    for (const way of pipes.ways) if (way.passage.via.includes(domain)) way.drop(replaced());
    this.#ends.forget(domain);
    this.#circuitSwitch.forget(domain);
    this.#topology.updateSoon();
  }

  /** Closes the circuits that end here, while their links can still say so. */
  close(): void {
    const { pipes } = this.#options;
    this.#closed = true;
    this.#reviewAlarm.cancel();
    this.#topology.close();
    this.#ends.close();
    for (const domain of [...this.#targets.keys()]) this.#dropTarget(domain);
    for (const { pipe, passage } of pipes.ways) if (passage.via.length > 0) pipe.close();
    for (const domain of pipes.lingering) pipes.giveUp(domain);
  }

  #lost(way: Way, cause: EsperantoError | undefined): void {
    const { pipes, log } = this.#options;
    const { domain } = way.peer;
    if (way.passage.via.length > 0) log.debug({ peer: domain, cause: cause?.message }, 'A relayed path closed.');
    pipes.lost(way, cause, { mayReroute: !this.#closed && this.#circuitSwitch.trunks.length > 0 });
    this.#topology.updateSoon();
  }

  #review(): void {
    const { clock, self, pipes } = this.#options;
    const nowMs = clock.now();
    for (const [domain, untilMs] of this.#graceUntilMs) {
      if (untilMs <= nowMs) this.#graceUntilMs.delete(domain);
      else this.#reviewAlarm.ringBy(untilMs);
    }
    const lacked = new Set(
      this.#options.domains().filter((domain) => !this.#circuitSwitch.has(domain) && !this.#graceUntilMs.has(domain)),
    );
    this.#topology.want(lacked.size > 0);
    this.#informedAtMs = lacked.size > 0 ? Math.min(this.#informedAtMs, nowMs + this.#advertsWithinMs) : Infinity;
    for (const domain of [...this.#targets.keys()]) if (!lacked.has(domain)) this.#dropTarget(domain);
    for (const domain of lacked) if (self.domain < domain) this.#pursue(domain, nowMs);
    for (const domain of pipes.lingering) {
      if (this.#topology.routeTo(domain) !== undefined || this.#informedAtMs === Infinity) continue;
      if (nowMs >= this.#informedAtMs) pipes.giveUp(domain);
      else this.#reviewAlarm.ringBy(this.#informedAtMs);
    }
  }

  get #advertsWithinMs(): number {
    return ADVERTS_WITHIN_MS + 2 * Math.max(0, ...this.#circuitSwitch.trunks.map(({ pipe }) => pipe.rttMs));
  }

  #pursue(domain: string, nowMs: number): void {
    const route = this.#topology.routeTo(domain);
    const way = this.#options.pipes.wayTo(domain);
    if (route === undefined || !improves(route, way)) return this.#dropTarget(domain);
    const target = this.#targets.get(domain) ?? this.#addTarget(domain);
    const signature = `${route.to.incarnation} ${pathOf(route).join(' ')}`;
    if (signature !== target.signature) {
      [target.signature, target.sinceMs] = [signature, nowMs];
      if (target.opening?.incarnation !== route.to.incarnation) this.#cancel(target);
      target.redial.restart();
    }
    if (this.#dueRoute(domain, target) !== undefined) target.redial.resume();
    else this.#reviewAlarm.ringBy(target.sinceMs + STABLE_MS);
  }

  #addTarget(domain: string): Target {
    const { clock, random } = this.#options;
    const redial = new Redial(
      { clock, random },
      {
        wanted: () => this.#dueRoute(domain, target) !== undefined,
        dial: (done) => {
          const route = this.#dueRoute(domain, target);
          if (route === undefined) return done();
          const leg = this.#ends.open(route, () => {
            target.opening = undefined;
            done();
            // A better route may have come meanwhile.
            if (this.#targets.get(domain) === target) this.#pursue(domain, clock.now());
          });
          target.opening = leg && { leg, incarnation: route.to.incarnation };
        },
      },
    );
    const target: Target = { redial, signature: '', sinceMs: 0, opening: undefined };
    this.#targets.set(domain, target);
    return target;
  }

  /** The route along which to open a circuit now. */
  #dueRoute(domain: string, target: Target): Route | undefined {
    const { clock, pipes } = this.#options;
    const [route, way] = [this.#topology.routeTo(domain), pipes.wayTo(domain)];
    if (this.#targets.get(domain) !== target || route === undefined || route.hops < 2) return undefined;
    const isUrgent = way?.peer.incarnation !== route.to.incarnation && !this.#ends.isPausedAlong(route);
    return improves(route, way) && (isUrgent || clock.now() >= target.sinceMs + STABLE_MS) ? route : undefined;
  }

  #dropTarget(domain: string): void {
    const target = this.#targets.get(domain);
    if (target === undefined) return;
    this.#targets.delete(domain);
    target.redial.cancel();
    this.#cancel(target);
  }

  #cancel({ opening }: Target): void {
    if (opening !== undefined) this.#circuitSwitch.close(opening.leg, replaced());
  }
}
