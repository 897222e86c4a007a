import type { Span } from './plan.js';

/** The same times, in order, with spans that overlap or touch made one. */
export function union(spans: readonly Span[]): Span[] {
  const merged: { fromMs: number; toMs: number }[] = [];
  for (const { fromMs, toMs } of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
    const last = merged.at(-1);
    if (last !== undefined && fromMs <= last.toMs) last.toMs = Math.max(last.toMs, toMs);
    else if (fromMs < toMs) merged.push({ fromMs, toMs });
  }
  return merged;
}

/** Each stretch of time in which both lists have a span, with those spans. Each list is in order and disjoint. */
export function* overlaps<A extends Span, B extends Span>(
  first: readonly A[],
  second: readonly B[],
): Generator<[Span, A, B]> {
  let [i, j] = [0, 0];
  for (let a = first[i], b = second[j]; a !== undefined && b !== undefined; a = first[i], b = second[j]) {
    const shared = { fromMs: Math.max(a.fromMs, b.fromMs), toMs: Math.min(a.toMs, b.toMs) };
    if (shared.fromMs < shared.toMs) yield [shared, a, b];
    if (a.toMs < b.toMs) i++;
    else j++;
  }
}

export function intersection(first: readonly Span[], second: readonly Span[]): Span[] {
  return [...overlaps(first, second)].map(([shared]) => shared);
}

/** All the time from 0 on that none of the spans covers. */
export function complement(spans: readonly Span[]): Span[] {
  const covered = union(spans);
  const starts = [0, ...covered.map(({ toMs }) => toMs)];
  return union(starts.map((fromMs, index) => ({ fromMs, toMs: covered[index]?.fromMs ?? Infinity })));
}

/** The first of some ordered, disjoint spans to end after `atMs`. */
export function firstEndingAfter(spans: readonly Span[], atMs: number): Span | undefined {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((spans[middle]?.toMs ?? Infinity) > atMs) high = middle;
    else low = middle + 1;
  }
  return spans[low];
}
