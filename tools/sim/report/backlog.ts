import type { RunView } from '../virtual/watcher.js';
import type { Backlog } from './data.js';

/** Readings during the scenario's duration, and how many of them make one point of the chart. */
const READINGS = 960;
const MOST_POINTS = 240;

/** Reads the size of every outbox and of every mediator's store, at even intervals. */
export class BacklogMeter {
  readonly #domains: readonly string[];
  readonly #everyMs: number;
  readonly #outboxes = new Map<string, () => number>();
  /** All outboxes, the fullest, and then each mediator. */
  readonly #series: number[][];
  #peak = { device: '', tuples: 0 };

  constructor(domains: readonly string[], durationMs: number) {
    this.#domains = domains;
    this.#everyMs = Math.max(20, Math.ceil(durationMs / READINGS));
    this.#series = Array.from({ length: 2 + domains.length }, () => []);
  }

  watchOutbox(device: string, size: () => number): void {
    this.#outboxes.set(device, size);
  }

  start(run: RunView): void {
    let [all, fullest] = [0, 0];
    for (const [device, size] of this.#outboxes) {
      const tuples = size();
      all += tuples;
      fullest = Math.max(fullest, tuples);
      if (tuples > this.#peak.tuples) this.#peak = { device, tuples };
    }
    const readings = [all, fullest, ...this.#domains.map((domain) => run.storedAt(domain))];
    for (const [index, reading] of readings.entries()) this.#series[index]?.push(reading);
    run.after(this.#everyMs, () => this.start(run));
  }

  /** Each point is the highest reading of its period, so that no peak is averaged away. */
  until(endMs: number): Backlog {
    const count = Math.floor(endMs / this.#everyMs) + 1;
    const perPoint = Math.ceil(count / MOST_POINTS);
    const [outboxes = [], fullestOutbox = [], ...mediators] = this.#series.map((readings) =>
      Array.from({ length: Math.ceil(count / perPoint) }, (_, point) =>
        readings.slice(point * perPoint, (point + 1) * perPoint).reduce((most, next) => Math.max(most, next), 0),
      ),
    );
    return { periodMs: perPoint * this.#everyMs, outboxes, fullestOutbox, peak: this.#peak, mediators };
  }
}
