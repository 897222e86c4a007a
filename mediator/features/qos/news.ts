import type { HopQuality, Quality } from '../../../shared/protocol/qos.js';

/** A reading is passed on once it has moved by this share of its bound. */
const STEP = 0.05;
/** Far from its bound, only a reading that has doubled or halved is news. */
const FAR = 2;

/** Whether a reading is worth its bytes to someone who has heard the one before. What nobody asked for never is. */
export function isNews(now: HopQuality, before: HopQuality | undefined, bounds: Quality): boolean {
  if (before?.from !== now.from || before.to !== now.to || before.down !== now.down) return true;
  return (['latencyMs', 'loss', 'bytesPerSecond'] as const).some((measure) => {
    const [bound, a, b] = [bounds[measure], now[measure], before[measure]];
    if (bound === undefined || a === b) return false;
    if (a === undefined || b === undefined) return true;
    const [lower, higher] = [Math.min(a, b), Math.max(a, b)];
    return lower > FAR * bound ? higher > FAR * lower : higher - lower > STEP * bound;
  });
}
