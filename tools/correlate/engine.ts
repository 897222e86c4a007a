import { lookUp } from '../../shared/match/language/attributes.js';
import type { Logger } from '../../shared/base/log.js';
import { type Params, readTypedParams } from '../../shared/protocol/values/params.js';
import type { Coverage } from './coverage.js';
import { type Kept, type KeptAs, Partials, Timeline } from './partials.js';
import { digestOf, findMatch, findSuperseded, fits, joinValueOf } from './patterns.js';
import type { Condition, Limits, Rule, Step } from './rules.js';
import { encodeParams, type Row, type State } from './state.js';
import type { Tally } from './tally.js';

const NOTHING = new Uint8Array(0);

export interface EngineParts {
  /** The correlator's device id. */
  readonly id: string;
  readonly state: State;
  readonly coverage: Coverage;
  readonly limits: Limits;
  readonly tally: Tally;
  readonly emit: (summary: Row<'summaries'>) => void;
}

type Event = Pick<Row<'held'>, 'id' | 'time' | 'chain'> & { readonly attributes: Params };
type Match = Pick<KeptAs<'wait'>, 'id' | 'chain' | 'copies'>;

/** Applies the rules to events that it is given in the order of their times. It knows no other time than theirs. */
export class Engine {
  readonly #parts: EngineParts;
  readonly #rules: Partials[] = [];
  /** Two timelines, because a backlog may have to be judged before it is known to be complete. */
  readonly #windows: Timeline<Kept>;
  readonly #absences: Timeline<Kept>;
  readonly #fedBack: Event[] = [];

  constructor(parts: EngineParts) {
    this.#parts = parts;
    this.#windows = new Timeline(parts.coverage.judged, (kept) => kept.owner.delete(kept));
    this.#absences = new Timeline(0, (kept) => kept.kind === 'wait' && this.#confirm(kept));
  }

  /** Takes up the stored partial matches of the rules that are as they were, and discards the others. */
  async load(rules: readonly Rule[], log: Logger): Promise<void> {
    const { state, limits } = this.#parts;
    const [stored, kept] = [await state.read('rules'), await state.read('kept')];
    const unchanged = new Map<string, number>();
    for (const { key, row } of stored) {
      const rule = rules.find(({ name }) => name === row.name);
      if (rule?.fingerprint === row.fingerprint) unchanged.set(row.name, row.since);
      else {
        const discarded = kept.filter((one) => one.row.rule === row.name && one.row.kind !== 'veto').length;
        const message = `A rule ${rule ? 'has changed' : 'is gone'}, and its partial matches are discarded.`;
        log.warn({ rule: row.name, discarded }, message);
        state.delete('rules', key);
      }
    }
    const timelineOf = (kind: Kept['kind']): Timeline<Kept> => (kind === 'wait' ? this.#absences : this.#windows);
    for (const rule of rules)
      this.#rules.push(new Partials(rule, unchanged.get(rule.name) ?? Infinity, state, limits, timelineOf));
    const byName = new Map(this.#rules.map((partials) => [partials.rule.name, partials]));
    for (const one of kept) {
      if (unchanged.has(one.row.rule)) byName.get(one.row.rule)?.restore(one);
      else state.delete('kept', one.key);
    }
  }

  /** How many events and waits the partial matches hold. */
  get size(): number {
    return this.#rules.reduce((sum, { size }) => sum + size, 0);
  }

  /** No absence is due before this. */
  get nextDeadline(): number {
    return this.#absences.nextMs;
  }

  /** The subscription has brought the events of the new rules too, since `time`. */
  putInForce(time: number): void {
    for (const partials of this.#rules) if (partials.since === Infinity) partials.since = time;
  }

  /** Every event before `time` has been given to `take`. Reports the absences up to then. */
  advance(time: number): void {
    this.#absences.advance(time);
    this.#pass(time);
  }

  take({ attributes, ...event }: Row<'held'>): void {
    this.#pass(event.time);
    this.#offer({ ...event, attributes: readTypedParams(attributes) });
    this.#feedBack();
  }

  #pass(time: number): void {
    this.#windows.advance(time);
    this.#parts.coverage.judge(time);
  }

  /** Summaries reach the other rules here and not through the mediator, so that they keep their place in time. */
  #feedBack(): void {
    const { limits, tally } = this.#parts;
    for (let fed = 0, event = this.#fedBack.shift(); event !== undefined; event = this.#fedBack.shift()) {
      if (++fed <= limits.cascade) this.#offer(event);
      else tally.warn('looped');
    }
  }

  #offer(event: Event): void {
    const { limits, tally } = this.#parts;
    const holds = ({ filter }: Condition): boolean => filter.test(event.attributes);
    for (const partials of this.#rules) {
      const { rule } = partials;
      const joinOf = (condition: Condition): string | undefined => {
        if (!holds(condition)) return undefined;
        const join = joinValueOf(event.attributes, condition.join);
        if (join === undefined) tally.warn('unjoined', { rule: rule.name });
        return join;
      };
      // This comes first, so that one heartbeat both ends a wait and starts the next.
      const vetoed = rule.absent && joinOf(rule.absent);
      if (vetoed !== undefined) this.#veto(partials, vetoed, event.time);

      const stepsByJoin = new Map<string, number>();
      for (const [step, join] of rule.steps.map(joinOf).entries())
        if (join !== undefined) stepsByJoin.set(join, (stepsByJoin.get(join) ?? 0) | (1 << step));
      if (stepsByJoin.size === 0) continue;
      if (event.chain.length >= limits.chain || event.chain.includes(this.#linkOf(rule)))
        tally.warn('looped', { rule: rule.name });
      else for (const [join, steps] of stepsByJoin) this.#sight(partials, join, steps, event);
    }
  }

  #veto(partials: Partials, join: string, time: number): void {
    const { name, withinMs } = partials.rule;
    for (const kept of [...partials.of(join, 'sighting'), ...partials.of(join, 'wait')])
      if (kept.time <= time && time <= kept.time + withinMs) partials.delete(kept);
    const [earlier] = partials.of(join, 'veto');
    if (earlier !== undefined && earlier.time >= time) return;
    if (earlier !== undefined) partials.delete(earlier);
    if (partials.hasRoomForVeto) partials.add({ kind: 'veto', rule: name, join, time });
    else partials.since = Math.max(partials.since, time);
  }

  #sight(partials: Partials, join: string, steps: number, { id, time, chain, attributes }: Event): void {
    const { limits, tally } = this.#parts;
    const { rule } = partials;
    if (partials.of(join, 'veto').some((veto) => veto.time > time)) return;
    if (partials.of(join, 'wait').some((wait) => time <= wait.time + rule.withinMs)) return;
    if (rule.isOrdered && !fits({ steps }, 0) && partials.of(join, 'sighting').length === 0) return;

    const copies = rule.steps.map((step, index) =>
      fits({ steps }, index) ? this.#copy(rule, step, attributes) : NOTHING,
    );
    const added = partials.add({ kind: 'sighting', rule: rule.name, join, id, time, chain, steps, copies });
    const sightings = partials.of(join, 'sighting');
    // Only a late event can lie outside the window of the others.
    const newest = sightings.at(-1)?.time ?? time;
    const inWindow = sightings.filter((one) => one.time >= newest - rule.withinMs);
    const found = findMatch(rule, inWindow);
    if (found !== undefined) {
      for (const sighting of sightings) partials.delete(sighting);
      return this.#complete(partials, join, found);
    }
    const superseded = findSuperseded(rule, sightings);
    if (superseded !== undefined) partials.delete(superseded);
    const isCrowded = superseded === undefined && sightings.length > limits.keptPerJoin;
    const excess = isCrowded ? sightings[0] : partials.isOverfull && added !== superseded ? added : undefined;
    if (excess === undefined) return;
    partials.delete(excess);
    tally.warn('full', { rule: rule.name });
  }

  #copy(rule: Rule, { copy }: Step, attributes: Params): Uint8Array {
    const values = encodeParams(Object.fromEntries(copy.map(([to, from]) => [to, lookUp(attributes, from)])));
    if (values.length <= this.#parts.limits.copiedBytes) return values;
    this.#parts.tally.warn('oversized', { rule: rule.name });
    return NOTHING;
  }

  #complete(partials: Partials, join: string, found: readonly KeptAs<'sighting'>[][]): void {
    const { rule } = partials;
    const events = found.flat();
    const times = events.map(({ time }) => time);
    const longest = events.reduce<string[]>((most, { chain }) => (chain.length > most.length ? chain : most), []);
    const match = {
      id: digestOf([this.#linkOf(rule), join, ...events.map(({ id }) => id)]),
      chain: [...longest, this.#linkOf(rule)],
      copies: found.map((ofStep, step) => ofStep.at(-1)?.copies[step] ?? NOTHING),
    };
    if (rule.absent === undefined) return this.#publish(rule, match, Math.max(...times), false);

    const time = Math.min(...times);
    // The vetoes that were in a window which has passed are forgotten.
    const isUnsure = time < partials.since || time + rule.withinMs < this.#windows.now();
    const wait = partials.add({ kind: 'wait', rule: rule.name, join, time, ...match, isUnsure });
    if (!partials.isOverfull) return;
    partials.delete(wait);
    this.#parts.tally.warn('full', { rule: rule.name });
  }

  #confirm(wait: KeptAs<'wait'>): void {
    const { rule } = wait.owner;
    const end = wait.time + rule.withinMs;
    wait.owner.delete(wait);
    const isUnsure = wait.isUnsure || this.#parts.coverage.hasGapIn(wait.time, end);
    if (isUnsure) this.#parts.tally.warn('unsure', { rule: rule.name });
    if (isUnsure && !rule.publishesUnsure) return;
    this.#pass(end);
    this.#publish(rule, wait, end, isUnsure);
    this.#feedBack();
  }

  #publish({ name, constants, leaseMs }: Rule, { id, chain, copies }: Match, time: number, isUnsure: boolean): void {
    const copied = copies.flatMap((values) => Object.entries(readTypedParams(values)));
    const attributes = { ...constants, ...Object.fromEntries(copied.filter(([to]) => !Object.hasOwn(constants, to))) };
    this.#parts.emit({ id, time, chain, rule: name, attributes: encodeParams(attributes), leaseMs, isUnsure });
    this.#fedBack.push({ id, time, chain, attributes });
  }

  /** Names a rule among those of all correlators. */
  #linkOf({ name }: Rule): string {
    return `${this.#parts.id}/${name}`;
  }
}
