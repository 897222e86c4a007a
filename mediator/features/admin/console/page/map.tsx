import type { VNode } from 'preact';
import type { DomainView, HandoverView } from '../../../../api-views.js';
import { count, roundTrip } from './format.js';

const [WIDTH, HEIGHT, RADIUS] = [440, 290, 27];
const MOST_NEIGHBOURS = 8;
const MOST_IN_A_ROW = 4;
const LONGEST_LABEL = 14;
const BEND = 0.22;

interface Point {
  readonly x: number;
  readonly y: number;
}

/** This mediator, its links and, dotted, its relayed paths. The table says which way those go. */
export function DomainMap({
  domains,
  moves,
}: {
  domains: readonly DomainView[];
  moves: readonly HandoverView[];
}): VNode {
  const [self, ...others] = domains;
  // Where not all fit, those that are down matter most, and then the nearest.
  const byNeed = others.toSorted(
    (a, b) => Number(b.link === 'down') - Number(a.link === 'down') || a.via.length - b.via.length,
  );
  const shown = others.length > MOST_NEIGHBOURS ? byNeed.slice(0, MOST_NEIGHBOURS) : others;
  const [hub, ...spots] = layOut(shown.length);
  const nodes = [self, ...shown].flatMap((domain, index) =>
    domain ? { ...domain, ...(spots[index - 1] ?? hub) } : [],
  );
  const latestMoves = new Map(moves.toReversed().map((move) => [`${move.from} ${move.to}`, move]));
  return (
    <svg class="map" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label="A map of the domains in the table below">
      <marker id="tip" viewBox="0 0 8 8" refX="6" refY="4" markerWidth="5" markerHeight="5" orient="auto">
        <path d="M0 0 8 4 0 8z" />
      </marker>
      {nodes.slice(1).map(({ x, y, link, via }) => (
        <line class={via.length > 0 ? 'relayed' : link} x1={hub.x} y1={hub.y} x2={x} y2={y} />
      ))}
      {[...latestMoves.values()].map(({ number, from, to }) => {
        const [start, end] = [from, to].map((name) => nodes.find(({ domain }) => domain === name));
        return start && end && <path key={number} class="move" d={arc(start, end)} marker-end="url(#tip)" />;
      })}
      {nodes.slice(1).map(({ x, y, rttMs, via }) => (
        <text class="rtt" x={(x + hub.x) / 2} y={(y + hub.y) / 2}>
          {rttMs === null ? 'down' : via.length > 0 ? 'relayed' : roundTrip(rttMs)}
        </text>
      ))}
      {nodes.map(({ domain, link, online, x, y }) => (
        <g key={domain} class={link} transform={`translate(${x} ${y})`}>
          <circle r={RADIUS} />
          <text class="tally">{link === 'down' ? '?' : count(online)}</text>
          {/* In a ring, our own name would lie on the labels of the links. The page's heading has it. */}
          {(link !== 'self' || shown.length <= MOST_IN_A_ROW) && (
            <text y={(y <= HEIGHT / 2 ? -1 : 1) * (RADIUS + 13)}>
              {domain.length > LONGEST_LABEL ? `${domain.slice(0, LONGEST_LABEL - 1)}…` : domain}
            </text>
          )}
        </g>
      ))}
      {shown.length < others.length && (
        <text class="rtt" x={WIDTH - 40} y={HEIGHT - 10}>{`and ${others.length - shown.length} more`}</text>
      )}
    </svg>
  );
}

/** A few neighbours stand in a row below this domain, and more in a ring around it. */
function layOut(neighbours: number): [Point, ...Point[]] {
  const onRing = (turns: number): Point => ({
    x: WIDTH / 2 + 160 * Math.sin(2 * Math.PI * turns),
    y: HEIGHT / 2 - 92 * Math.cos(2 * Math.PI * turns),
  });
  if (neighbours === 1) return [onRing(3 / 4), onRing(1 / 4)];
  if (neighbours > 1 && neighbours <= MOST_IN_A_ROW) {
    const row = Array.from({ length: neighbours }, (_, index) => (WIDTH * (index + 0.5)) / neighbours);
    return [onRing(0), ...row.map((x) => ({ x, y: 0.76 * HEIGHT }))];
  }
  const ring = Array.from({ length: neighbours }, (_, index) => onRing((index + 0.5) / neighbours));
  return [{ x: WIDTH / 2, y: HEIGHT / 2 }, ...ring];
}

/** Bends to the left, so that moves in opposite directions stay apart. */
function arc(start: Point, end: Point): string {
  const bend = {
    x: (start.x + end.x) / 2 + BEND * (end.y - start.y),
    y: (start.y + end.y) / 2 - BEND * (end.x - start.x),
  };
  const rimOf = ({ x, y }: Point): string => {
    const share = (RADIUS + 6) / Math.hypot(bend.x - x, bend.y - y);
    return `${x + share * (bend.x - x)} ${y + share * (bend.y - y)}`;
  };
  return `M${rimOf(start)}Q${bend.x} ${bend.y} ${rimOf(end)}`;
}
