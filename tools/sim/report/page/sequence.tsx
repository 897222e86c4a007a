import type { JSX } from 'preact';
import type { Arrow, Note, Step, Way } from '../data.js';
import { hue, moment, span } from './format.js';
import { useWidth } from './chart.js';

const ROW = 27;
const GUTTER = 70;
/** In narrower lanes the parties' names take turns in two rows, so that each has room. */
const WIDE_LANE = 84;
/** The width of a letter of a label, about. */
const LETTER = 6.2;

interface Layout {
  x(host: string): number;
  /** Where to centre a label that should be at `x`, so that it stays in the picture. */
  centre(x: number, text: string): number;
}

const isArrow = (step: Step): step is Arrow => 'from' in step;

interface SequenceProps {
  readonly sender: string;
  readonly sentAtMs: number;
  readonly way: Way;
  readonly domains: readonly string[];
}

export function Sequence({ sender, sentAtMs, way, domains }: SequenceProps): JSX.Element {
  const [ref, room] = useWidth();
  const { steps, receiver } = way;
  const between = [
    ...steps.filter(isArrow).flatMap(({ from, to }) => [from, to ?? from]),
    ...steps.flatMap((step) => (isArrow(step) ? [] : [step.at])),
  ].filter((host) => host !== receiver);
  const hosts = [...new Set([sender, ...between, receiver])];
  const lane = Math.max(1, Math.floor((room - GUTTER) / hosts.length));
  const [width, height] = [GUTTER + lane * hosts.length, ROW * steps.length + 12];
  const spare = Math.min(GUTTER, lane / 2);
  /** The columns are what the first party may take of the gutter, and then half a lane each. */
  const cellOf = (index: number): string =>
    lane >= WIDE_LANE
      ? `1 / ${2 * index + 2} / auto / span 2`
      : `${1 + (index % 2)} / ${2 * index + 1} / auto / ${Math.min(2 * index + 5, 2 * hosts.length + 2)}`;
  const layout: Layout = {
    x: (host) => GUTTER + lane * (hosts.indexOf(host) + 0.5),
    centre: (x, text) => Math.max(GUTTER + halfWidth(text), Math.min(width - halfWidth(text) - 1, x)),
  };
  return (
    <div class="sequence" ref={ref} role="group" aria-label="Sequence diagram">
      <div
        class="parties"
        style={{
          gridTemplateColumns: `${spare}px repeat(${2 * hosts.length}, ${lane / 2}px)`,
          paddingLeft: `${GUTTER - spare}px`,
        }}
      >
        {hosts.map((host, index) => {
          const [name, home] = host.split('@');
          return (
            <div
              class={home === undefined ? `connected ${hue(domains.indexOf(host))}` : 'unconnected'}
              style={{ gridArea: cellOf(index) }}
            >
              <strong>{name}</strong>
              <span>{home === undefined ? 'mediator' : `@${home}`}</span>
            </div>
          );
        })}
      </div>
      <svg width={width} height={height} role="list">
        {hosts.map((host) => (
          <path class="lifeline" d={`M${layout.x(host)} 0V${height}`} />
        ))}
        {steps.map((step, index) => {
          const after = elapsed(step.atMs - sentAtMs);
          const isLater = index === 0 || after !== elapsed((steps[index - 1]?.atMs ?? 0) - sentAtMs);
          const words = isArrow(step)
            ? `${step.from} to ${step.to ?? 'a mediator'}: ${labelOf(step)}`
            : `${step.at}: ${step.label}`;
          return (
            <g transform={`translate(0 ${ROW * index + 22})`} role="listitem" aria-label={`After ${after}, ${words}`}>
              {isLater && (
                <text x={GUTTER - 6} y={4} text-anchor="end">
                  +{after}
                </text>
              )}
              {isArrow(step) ? (
                <ArrowRow arrow={step} layout={layout} lane={lane} />
              ) : (
                <NoteRow note={step} layout={layout} />
              )}
            </g>
          );
        })}
      </svg>
    </div>
  );
}

/** After a long wait, the hops that follow are still milliseconds apart. */
function elapsed(ms: number): string {
  return ms < 1_000 ? span(ms) : ms < 100_000 ? `${(ms / 1_000).toFixed(3)} s` : moment(ms, 2);
}

function halfWidth(text: string): number {
  return (LETTER * text.length) / 2 + 7;
}

function labelOf({ label, tookMs }: Arrow): string {
  return tookMs === undefined ? label : `${label} · ${tookMs === null ? 'never arrives' : span(tookMs)}`;
}

function ArrowRow({ arrow, layout, lane }: { arrow: Arrow; layout: Layout; lane: number }): JSX.Element {
  const from = layout.x(arrow.from);
  const to = arrow.to === null ? from + (arrow.kind === 'reply' ? -lane : lane) / 2 : layout.x(arrow.to);
  const [isLost, direction, label] = [arrow.tookMs === null, Math.sign(to - from), labelOf(arrow)];
  const end = isLost ? to - direction * 14 : to;
  const head = isLost ? 'm-4 -4l8 8m0 -8l-8 8' : `m${-7 * direction} -4L${end} 4l${-7 * direction} 4`;
  return (
    <g class={`arrow ${arrow.kind} ${isLost ? 'lost' : ''}`}>
      <path class="shaft" d={`M${from} 4H${end}`} />
      <path d={`M${end} 4${head}`} />
      <text x={layout.centre((from + to) / 2, label)} y={-3} text-anchor="middle">
        {label}
      </text>
    </g>
  );
}

function NoteRow({ note: { kind, at, label }, layout }: { note: Note; layout: Layout }): JSX.Element {
  const x = layout.centre(layout.x(at), label);
  return (
    <g class={`happening ${kind}`}>
      <rect x={x - halfWidth(label)} y={-11} width={2 * halfWidth(label)} height={20} rx={10} />
      <text x={x} y={3} text-anchor="middle">
        {label}
      </text>
    </g>
  );
}
