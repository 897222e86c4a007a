const BOUNDS_MS = [0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 10_000, Infinity];

/** A histogram whose buckets are cumulative, as Prometheus has them. */
export class Durations {
  readonly buckets = BOUNDS_MS.map((atMostMs) => ({ atMostMs, count: 0 }));
  count = 0;
  sumMs = 0;

  add(ms: number): void {
    this.count++;
    this.sumMs += ms;
    for (const bucket of this.buckets) if (ms <= bucket.atMostMs) bucket.count++;
  }
}
