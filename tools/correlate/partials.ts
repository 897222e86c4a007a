import { type Clock, Deadlines, type Scheduled, type Timer } from '../../shared/base/clock.js';
import type { Limits, Rule } from './rules.js';
import { type Row, sizeOf, type State, type Stored } from './state.js';

/** Deadlines in the time of the events, which passes only when `advance` says so. */
export class Timeline<Item extends Scheduled> implements Clock {
  readonly deadlines: Deadlines<Item>;
  #nowMs: number;
  /** `Deadlines` sets one timer at a time. */
  #timer: { readonly atMs: number; readonly ring: () => void } | undefined;

  constructor(nowMs: number, onDue: (item: Item) => void) {
    this.#nowMs = nowMs;
    this.deadlines = new Deadlines(this, onDue);
  }

  /** Nothing falls due before this. */
  get nextMs(): number {
    return this.#timer?.atMs ?? Infinity;
  }

  advance(toMs: number): void {
    for (let timer = this.#timer; timer !== undefined && timer.atMs <= toMs; timer = this.#timer) {
      this.#timer = undefined;
      this.#nowMs = Math.max(this.#nowMs, timer.atMs);
      timer.ring();
    }
    this.#nowMs = Math.max(this.#nowMs, toMs);
  }

  now(): number {
    return this.#nowMs;
  }

  wall(): number {
    return this.#nowMs;
  }

  after(delayMs: number, ring: () => void): Timer {
    this.#timer = { atMs: this.#nowMs + delayMs, ring };
    return { cancel: () => (this.#timer = undefined) };
  }

  soon(ring: () => void): void {
    ring();
  }
}

type Kind = Row<'kept'>['kind'];

/** A row of the state, with its place in memory. It falls due when its window has passed. */
export type Kept = Row<'kept'> & Scheduled & { readonly key: string; readonly owner: Partials };
export type KeptAs<Wanted extends Kind> = Extract<Kept, { kind: Wanted }>;

/** The partial matches of one rule, by the value of its join, within the limits and mirrored in the state. */
export class Partials {
  readonly rule: Rule;
  readonly #state: State;
  readonly #limits: Limits;
  readonly #timelineOf: (kind: Kind) => Timeline<Kept>;
  readonly #byJoin = new Map<string, Kept[]>();
  /** Vetoes have room of their own, so that they cannot crowd out matches. */
  readonly #used = { vetoes: 0, events: 0, bytes: 0 };
  #since: number;

  constructor(rule: Rule, since: number, state: State, limits: Limits, timelineOf: (kind: Kind) => Timeline<Kept>) {
    this.rule = rule;
    this.#since = since;
    this.#state = state;
    this.#limits = limits;
    this.#timelineOf = timelineOf;
    this.since = since;
  }

  /** Of earlier times the rule does not know enough to report an absence. Infinite until it is in force. */
  get since(): number {
    return this.#since;
  }

  set since(since: number) {
    const { name, fingerprint } = this.rule;
    this.#since = since;
    this.#state.put('rules', `rule ${name}`, { name, fingerprint, since });
  }

  get size(): number {
    return this.#used.events;
  }

  /** Oldest first. */
  of<Wanted extends Kind>(join: string, kind: Wanted): KeptAs<Wanted>[] {
    return (this.#byJoin.get(join) ?? []).filter((kept): kept is KeptAs<Wanted> => kept.kind === kind);
  }

  get isOverfull(): boolean {
    return this.#used.events > this.#limits.keptEvents || this.#used.bytes > this.#limits.keptBytes;
  }

  get hasRoomForVeto(): boolean {
    return this.#used.vetoes < this.#limits.keptEvents;
  }

  add(row: Row<'kept'>): Kept {
    return this.restore(this.#state.add('kept', row));
  }

  restore({ key, row }: Stored<'kept'>): Kept {
    const kept = { ...row, key, owner: this, dueAtMs: 0, heapIndex: -1 };
    const group = this.#byJoin.get(row.join) ?? [];
    group.splice(group.findLastIndex(({ time }) => time <= row.time) + 1, 0, kept);
    this.#byJoin.set(row.join, group);
    this.#account(row, 1);
    // An event at the last millisecond is still inside the window.
    this.#timelineOf(row.kind).deadlines.set(kept, row.time + this.rule.withinMs + 1);
    return kept;
  }

  delete(kept: Kept): void {
    const group = this.#byJoin.get(kept.join) ?? [];
    group.splice(group.indexOf(kept), 1);
    if (group.length === 0) this.#byJoin.delete(kept.join);
    this.#account(kept, -1);
    this.#timelineOf(kept.kind).deadlines.delete(kept);
    this.#state.delete('kept', kept.key);
  }

  #account(row: Row<'kept'>, sign: 1 | -1): void {
    if (row.kind === 'veto') return void (this.#used.vetoes += sign);
    this.#used.events += sign;
    this.#used.bytes += sign * sizeOf(row, ...row.copies);
  }
}
