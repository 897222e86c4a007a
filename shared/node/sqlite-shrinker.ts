import type { Database } from 'better-sqlite3';

/** A file may keep this much free, or this share of itself if that is more. Steady traffic reuses such pages. */
const SPARE = { bytes: 1024 * 1024, share: 0.25 } as const;
/** Lets a drain go on for a while first: pages that it is about to free are not worth moving. */
const DELAY_MS = 1_000;
/** Whoever shares the thread waits for one step, and has the pause to itself. */
const STEP = { pages: 64, pauseMs: 2 } as const;
/** Cutting much off a file at once takes long too. */
const STEPS_PER_CUT = 8;
/** So that the file of a program that never runs for long shrinks as well. */
const CLOSING_MS = 250;

/** How the file's owner lets it be changed. */
export interface Shrinkable {
  /** While this is so, the database file must stay as it is. */
  isFrozen(): boolean;
  transact(change: () => void): void;
}

/** Gives a file's free pages back to the file system, in short steps between its owner's commits. */
export class Shrinker {
  readonly #database: Database;
  readonly #owner: Shrinkable;
  #timer: NodeJS.Timeout | undefined;
  /** Since this round began. */
  #steps = 0;

  constructor(database: Database, owner: Shrinkable = { isFrozen: () => false, transact: (change) => change() }) {
    this.#database = database;
    this.#owner = owner;
  }

  /** Call it with each commit. */
  lookSoon(): void {
    if (this.#timer === undefined) this.#stepAfter(DELAY_MS);
  }

  /** Call it before the database is closed. */
  close(): void {
    if (this.#timer === undefined) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const untilMs = performance.now() + CLOSING_MS;
    while (!this.#owner.isFrozen() && performance.now() < untilMs && this.#step());
  }

  #stepAfter(delayMs: number): void {
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (this.#owner.isFrozen()) this.#stepAfter(DELAY_MS);
      else if (this.#step()) this.#stepAfter(STEP.pauseMs);
    }, delayMs).unref();
  }

  /** Returns whether there is more to do. */
  #step(): boolean {
    try {
      if (this.#steps === 0 && !this.#hasTooMuchFree()) return false;
      const pages = this.#number('page_count');
      this.#owner.transact(() => this.#database.exec(`PRAGMA incremental_vacuum(${STEP.pages})`));
      const isDone = pages - this.#number('page_count') < STEP.pages;
      this.#steps = isDone ? 0 : this.#steps + 1;
      // Only a checkpoint shortens the file.
      if (this.#steps % STEPS_PER_CUT === 0)
        this.#database.pragma(`wal_checkpoint(${isDone ? 'TRUNCATE' : 'RESTART'})`);
      return !isDone;
    } catch {
      // Nothing is lost. The next commit meets the same fault and reports it, or else leads to another try.
      this.#steps = 0;
      return false;
    }
  }

  #hasTooMuchFree(): boolean {
    const spare = Math.max(SPARE.bytes / this.#number('page_size'), this.#number('page_count') * SPARE.share);
    return this.#number('freelist_count') > spare;
  }

  #number(pragma: string): number {
    return Number(this.#database.pragma(pragma, { simple: true }));
  }
}
