import type { Limits } from './rules.js';
import { type Row, sizeOf, type State, type Stored } from './state.js';

/** Events that are consumed, and wait in the state to be judged in the order of their times. */
export class Backlog {
  readonly #state: State;
  readonly #limits: Limits;
  /** The state's key for each id, oldest first. */
  readonly #ids = new Map<string, string>();
  /** A fresh iterator would step over all that was deleted from the front. */
  readonly #oldestIds = this.#ids.entries();
  readonly #latestFrom = new Map<string, number>();
  #events: Stored<'held'>[] = [];
  #bytes = 0;
  #earliest = Infinity;

  constructor(state: State, limits: Limits) {
    this.#state = state;
    this.#limits = limits;
  }

  async load(): Promise<void> {
    for (const { key, row } of await this.#state.read('ids')) this.#ids.set(row.id, key);
    for (const event of await this.#state.read('held')) this.#hold(event);
  }

  get earliest(): number {
    return this.#earliest;
  }

  get isOverfull(): boolean {
    const { heldEvents, heldBytes } = this.#limits;
    return this.#events.length > heldEvents || this.#bytes > heldBytes;
  }

  hasHad(id: string): boolean {
    return this.#ids.has(id);
  }

  /** Returns false for an event that it has had before. */
  add(event: Row<'held'>, from: string): boolean {
    if (this.hasHad(event.id)) return false;
    this.#ids.set(event.id, this.#state.add('ids', { id: event.id }).key);
    while (this.#ids.size > this.#limits.rememberedIds) {
      const [id = '', key = ''] = this.#oldestIds.next().value ?? [];
      this.#ids.delete(id);
      this.#state.delete('ids', key);
    }
    // An age is off by a network delay, which must not swap two events of one publisher.
    const time = Math.max(event.time, this.#latestFrom.get(from) ?? -Infinity);
    if (this.#latestFrom.size >= this.#limits.rememberedIds) this.#latestFrom.clear();
    this.#latestFrom.set(from, time);
    this.#hold(this.#state.add('held', { ...event, time }));
    return true;
  }

  /** Offers the events, earliest first, until `take` declines one. `isCrowded` holds until a tenth of the room is free. */
  release(take: (event: Row<'held'>, isCrowded: boolean) => boolean): void {
    const { heldEvents, heldBytes } = this.#limits;
    const events = this.#events.sort((a, b) => a.row.time - b.row.time);
    let taken = 0;
    for (const { key, row } of events) {
      if (!take(row, events.length - taken > 0.9 * heldEvents || this.#bytes > 0.9 * heldBytes)) break;
      taken++;
      this.#bytes -= sizeOf(row, row.attributes);
      this.#state.delete('held', key);
    }
    this.#events = events.slice(taken);
    this.#earliest = this.#events[0]?.row.time ?? Infinity;
  }

  #hold(event: Stored<'held'>): void {
    this.#events.push(event);
    this.#bytes += sizeOf(event.row, event.row.attributes);
    this.#earliest = Math.min(this.#earliest, event.row.time);
  }
}
