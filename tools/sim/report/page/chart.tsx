import type { JSX, RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Period } from '../data.js';
import { count, moment, timeTicks } from './format.js';

/** Drawings are laid out in pixels, so that their text is the same size on every screen. */
export function useWidth(): [RefObject<HTMLDivElement | null>, number] {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current;
    if (element === null) return undefined;
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    setWidth(element.clientWidth);
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, width];
}

const HEIGHT = 190;
const MARGIN = { right: 14, top: 10, bottom: 22 };
/** No letter of an axis is wider. */
const LETTER_PIXELS = 7;
const TICK_PIXELS = 70;

export interface Line {
  readonly name: string;
  readonly hue: string;
  /** One for each period, or null where there was nothing to measure. */
  readonly values: readonly (number | null)[];
}

interface ChartProps {
  readonly title: string;
  readonly note: string;
  readonly lines: readonly Line[];
  readonly periodMs: number;
  readonly endMs: number;
  readonly shaded: readonly Period[];
  /** How many calls failed in each period. */
  readonly failures?: readonly number[];
  readonly format: (value: number) => string;
  readonly isLogarithmic?: boolean;
}

interface Scale {
  readonly ticks: readonly number[];
  /** From 0 at the bottom to 1 at the top. */
  share(value: number): number;
}

export function Chart({
  title,
  note,
  lines,
  periodMs,
  endMs,
  shaded,
  failures = [],
  format,
  isLogarithmic,
}: ChartProps): JSX.Element {
  const [ref, width] = useWidth();
  const [pointedAt, setPointedAt] = useState<number>();
  const values = lines.flatMap((line) => line.values.filter((value) => value !== null));
  const scale = isLogarithmic === true ? logarithmic(values) : linear(values);
  const left = 8 + LETTER_PIXELS * Math.max(...scale.ticks.map((value) => format(value).length));
  const [plotWidth, bottom] = [Math.max(1, width - left - MARGIN.right), HEIGHT - MARGIN.bottom];
  const x = (atMs: number): number => left + plotWidth * Math.min(1, atMs / endMs);
  const y = (value: number): number => bottom - (bottom - MARGIN.top) * scale.share(value);
  const isTroubled = (fromIndex: number, toIndex: number): boolean =>
    failures.slice(fromIndex, toIndex).some((failed) => failed > 0) ||
    shaded.some(({ fromMs, toMs }) => fromMs < toIndex * periodMs && toMs > fromIndex * periodMs);
  const pointOf = ({ values: points }: Line, index: number): string =>
    `${x((index + 0.5) * periodMs).toFixed(1)} ${y(points[index] ?? 0).toFixed(1)}`;
  const point = ({ offsetX }: PointerEvent): void => {
    const share = (offsetX - left) / plotWidth;
    setPointedAt(share < 0 || share >= 1 ? undefined : Math.floor((share * endMs) / periodMs));
  };
  return (
    <figure class="card chart">
      <h2>{title}</h2>
      <ul class="legend">
        {lines.map(({ name, hue, values: points }) => {
          const value = pointedAt === undefined ? undefined : (points[pointedAt] ?? null);
          return (
            <li>
              <i class={`line ${hue}`} />
              {name} {value !== undefined && <strong>{value === null ? '–' : format(value)}</strong>}
            </li>
          );
        })}
        {failures.some((failed) => failed > 0) && (
          <li>
            <i class="line failures" />
            failed calls {pointedAt !== undefined && <strong>{count(failures[pointedAt] ?? 0)}</strong>}
          </li>
        )}
      </ul>
      <div ref={ref}>
        <svg
          width={width}
          height={HEIGHT}
          role="img"
          aria-label={`${title}. ${note}`}
          onPointerMove={point}
          onPointerDown={point}
          onMouseLeave={() => setPointedAt(undefined)}
        >
          {shaded.map(({ fromMs, toMs }) => (
            <rect class="shade" x={x(fromMs)} width={x(toMs) - x(fromMs)} y={MARGIN.top} height={bottom - MARGIN.top} />
          ))}
          {scale.ticks.map((value) => (
            <>
              <path class="grid" d={`M${left} ${y(value)}h${plotWidth}`} />
              <text x={left - 6} y={y(value) + 4} text-anchor="end">
                {format(value)}
              </text>
            </>
          ))}
          {timeTicks(endMs, plotWidth / TICK_PIXELS).map(({ atMs, label }) => (
            <text x={Math.min(x(atMs), width - (LETTER_PIXELS * label.length) / 2)} y={HEIGHT - 5} text-anchor="middle">
              {label}
            </text>
          ))}
          {failures.map(
            (failed, index) =>
              failed > 0 && (
                <rect
                  class="failures"
                  x={x(index * periodMs)}
                  width={Math.max(2, x((index + 1) * periodMs) - x(index * periodMs))}
                  y={MARGIN.top - 7}
                  height={4}
                />
              ),
          )}
          {lines.map((line) => (
            <g class={`series ${line.hue}`}>
              {stretchesOf(line.values, isTroubled).map((indices) => (
                // The step of no length makes a dot of a stretch that has one point.
                <path
                  class={indices.length === 1 ? 'dot' : ''}
                  d={`M${indices.map((index) => pointOf(line, index)).join('L')}h0`}
                />
              ))}
            </g>
          ))}
          {pointedAt !== undefined && (
            <>
              <path class="cursor" d={`M${x((pointedAt + 0.5) * periodMs)} ${MARGIN.top}V${bottom}`} />
              <text x={width - MARGIN.right} y={MARGIN.top + 12} text-anchor="end">
                at {moment(pointedAt * periodMs, 1)}
              </text>
            </>
          )}
        </svg>
      </div>
      <figcaption class="note">{note}</figcaption>
    </figure>
  );
}

/**
 * The runs of periods that a line joins. It steps over periods without a value only where that is the usual pause
 * between calls, and nothing went wrong in them.
 */
function stretchesOf(values: Line['values'], isTroubled: (fromIndex: number, toIndex: number) => boolean): number[][] {
  const indices = values.flatMap((value, index) => (value === null ? [] : [index]));
  const steps = indices.slice(1).map((index, place) => index - (indices[place] ?? 0));
  const usualStep = steps.sort((a, b) => a - b)[(steps.length - 1) >> 1] ?? 1;
  const stretches: number[][] = [];
  for (const index of indices) {
    const last = stretches.at(-1)?.at(-1) ?? -Infinity;
    const isJoined = index === last + 1 || (index - last <= usualStep + 1 && !isTroubled(last + 1, index));
    if (isJoined) stretches.at(-1)?.push(index);
    else stretches.push([index]);
  }
  return stretches;
}

function linear(values: readonly number[]): Scale {
  const most = Math.max(4, ...values);
  const magnitude = 10 ** Math.floor(Math.log10(most / 4));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= most / 4) ?? 10);
  const steps = Math.ceil(most / step);
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    share: (value) => value / (steps * step),
  };
}

function logarithmic(values: readonly number[]): Scale {
  const power = (value: number): number => Math.log10(Math.max(0.1, value));
  const lowest = Math.floor(power(values.length === 0 ? 1 : Math.min(...values)));
  const decades = Math.max(1, Math.ceil(power(Math.max(0, ...values))) - lowest);
  return {
    ticks: Array.from({ length: decades + 1 }, (_, index) => 10 ** (lowest + index)),
    share: (value) => (power(value) - lowest) / decades,
  };
}
