import type { HopQuality, Quality } from '../../../shared/protocol/qos.js';

/** How the path to a device stands against the bounds that were given. A measure that is not known is undefined. */
export interface QosVerdict {
  readonly met: boolean;
  /** Milliseconds one way. `Infinity` while there is no path. */
  readonly latency: number | undefined;
  /** The share of packets that are lost, and so sent again. 1 while there is no path. */
  readonly loss: number | undefined;
  /** Bytes a second, or as many as it took to meet the bound. 0 while there is no path. */
  readonly bandwidth: number | undefined;
  /** The hop that is most to blame, like `van-9@depot -> depot` or `depot -> port`. Undefined while `met`. */
  readonly cause: string | undefined;
}

/** How long a change must last before it is told. A handover is over sooner. */
const WORSE_MS = 3_000;
const BETTER_MS = { least: 5_000, most: 80_000 } as const;
/** A failure this soon after a recovery doubles the wait for the next one. */
const RELAPSE_MS = 300_000;
/** A path that is only just within its bounds, or only just beyond them, has to stay there this many times as long. */
const MARGIN = 0.9;
const MARGINAL_WAITS = 6;
/** Another hop takes the blame only if it is this much worse than the one that has it. */
const OTHER_CAUSE = 1.5;

const MEASURES = ['latencyMs', 'loss', 'bytesPerSecond'] as const;
type Measure = (typeof MEASURES)[number];

const nameOf = ({ from, to }: HopQuality): string => `${from} -> ${to}`;

/** Of the hops whose measure is known. */
function total(hops: readonly HopQuality[], measure: Measure): number {
  const values = hops.flatMap((hop) => hop[measure] ?? []);
  if (measure === 'latencyMs') return values.reduce((sum, ms) => sum + ms, 0);
  return measure === 'loss' ? 1 - values.reduce((kept, loss) => kept * (1 - loss), 1) : Math.min(...values);
}

/** How much of its bound a reading uses up. Above 1 the bound is broken. */
function strain(measure: Measure, value: number | undefined, bound: number | undefined): number {
  if (value === undefined || bound === undefined) return 0;
  return (measure === 'bytesPerSecond' ? bound / value : value / bound) || 0;
}

/** Turns the readings of a path, as they come, into verdicts that do not flap. */
export class QosJudge {
  readonly #bounds: Quality;
  #told: QosVerdict | undefined;
  #toldAtMs = -Infinity;
  /** The verdict that the readings have spoken for since then, if it is not the one told. */
  #pending: { readonly met: boolean; readonly sinceMs: number; clearSinceMs: number } | undefined;
  #betterMs: number = BETTER_MS.least;

  constructor(bounds: Quality) {
    this.#bounds = bounds;
  }

  /** Returns a verdict if one is to be told. Without `isWhole`, further hops follow that are not known yet. */
  judge(hops: readonly HopQuality[], isWhole: boolean, nowMs: number): QosVerdict | undefined {
    const bounds = this.#bounds;
    const isKnown = (measure: Measure): boolean => isWhole && hops.every((hop) => hop[measure] !== undefined);
    const strains = MEASURES.map((measure) => strain(measure, total(hops, measure), bounds[measure]));
    const worst = Math.max(...strains);
    const down = hops.find((hop) => hop.down);
    const met = down === undefined && worst <= 1;
    const isComplete = isWhole && MEASURES.every((measure) => bounds[measure] === undefined || isKnown(measure));
    const told = this.#told;
    // Half a path can show that a bound is broken, but not that it holds.
    if (met && !isComplete) return void (this.#pending = undefined);

    const blamed = met ? undefined : (down ?? this.#blame(hops, MEASURES[strains.indexOf(worst)] ?? 'latencyMs'));
    const cause = blamed && nameOf(blamed);
    if (told?.met === met && told.cause === cause) return void (this.#pending = undefined);
    if ((told !== undefined || !(isComplete || down)) && !this.#hasLasted(met, down ? Infinity : worst, nowMs))
      return undefined;

    if (told?.met === true) {
      const isRelapse = nowMs - this.#toldAtMs < RELAPSE_MS + this.#betterMs;
      this.#betterMs = isRelapse ? Math.min(BETTER_MS.most, 2 * this.#betterMs) : BETTER_MS.least;
    }
    const [latency, loss, bandwidth] = down
      ? [Infinity, 1, 0]
      : MEASURES.map((measure, index) =>
          isKnown(measure) || (strains[index] ?? 0) > 1 ? total(hops, measure) : undefined,
        );
    this.#pending = undefined;
    // The first verdict is no recovery, so a failure soon after it is no relapse.
    this.#toldAtMs = told === undefined ? -Infinity : nowMs;
    return (this.#told = { met, latency, loss, bandwidth, cause });
  }

  #hasLasted(met: boolean, worstStrain: number, nowMs: number): boolean {
    if (this.#pending?.met !== met) this.#pending = { met, sinceMs: nowMs, clearSinceMs: nowMs };
    const pending = this.#pending;
    if (!met) return nowMs - pending.sinceMs >= WORSE_MS * (worstStrain * MARGIN <= 1 ? MARGINAL_WAITS : 1);
    if (worstStrain > MARGIN) pending.clearSinceMs = nowMs;
    return nowMs - pending.clearSinceMs >= this.#betterMs || nowMs - pending.sinceMs >= MARGINAL_WAITS * this.#betterMs;
  }

  #blame(hops: readonly HopQuality[], measure: Measure): HopQuality {
    // Any bound ranks the hops alike, and one of 0 would make them all as bad.
    const weightOf = (hop: HopQuality): number =>
      strain(measure, hop[measure], 1) * (nameOf(hop) === this.#told?.cause ? OTHER_CAUSE : 1);
    return hops.reduce((worst, hop) => (weightOf(hop) > weightOf(worst) ? hop : worst));
  }
}
