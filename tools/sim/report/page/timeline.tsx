import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Period, Report, Track, Trouble } from '../data.js';
import { count, hue, matches, moment, some, timeTicks } from './format.js';
import { useWidth } from './chart.js';

const ROWS_PER_PAGE = 20;
const ZOOMS = [1, 4, 16, 64];
const LEGEND_DOMAINS = 8;
const TICK_PIXELS = 90;
/** A bar is labelled if it has this much room for each letter. */
const LETTER_PIXELS = 6.2;

interface Bar extends Period {
  readonly class: string;
  readonly text: string;
  readonly title: string;
}

export function Timeline({ report }: { report: Report }): JSX.Element {
  const { domains, endMs, sites, tracks } = report;
  const [search, setSearch] = useState('');
  const [rows, setRows] = useState(ROWS_PER_PAGE);
  const [zoom, setZoom] = useState(1);
  const [pointedAt, setPointedAt] = useState('');
  const [ref, width] = useWidth();
  const found = tracks.filter(({ device }) => matches(search, device));
  const troubled = sites.filter(({ troubles }) => troubles.length > 0);
  const lines = [
    ...troubled.map(({ domain, troubles }) => ({
      name: `${domain} mediator`,
      isSite: true,
      bars: [
        { fromMs: 0, toMs: endMs, class: 'running', text: '', title: '' },
        ...troubles.map((trouble) => barOf(trouble, 'whole')),
      ],
    })),
    ...found.slice(0, rows).map((track) => ({ name: track.device, isSite: false, bars: barsOf(track, report) })),
  ];
  const share = (ms: number): string => `${(100 * ms) / endMs}%`;
  const ticks = timeTicks(endMs, (zoom * width) / TICK_PIXELS).filter(
    ({ atMs }) => (1 - atMs / endMs) * zoom * width > 36,
  );
  return (
    <section class="card" aria-labelledby="timeline">
      <div class="heading">
        <h2 id="timeline">Where each device was</h2>
        <div class="controls">
          <input
            type="search"
            placeholder="Find a device"
            aria-label="Find a device"
            onInput={(event) => setSearch(event.currentTarget.value)}
          />
          <select aria-label="Zoom" onChange={(event) => setZoom(Number(event.currentTarget.value))}>
            {ZOOMS.map((factor) => (
              <option value={factor}>{factor === 1 ? 'Whole run' : `Zoom ×${factor}`}</option>
            ))}
          </select>
        </div>
      </div>
      <ul class="legend">
        {domains.slice(0, LEGEND_DOMAINS).map((domain, index) => (
          <li>
            <i class={`connected ${hue(index)}`} />
            {domain}
          </li>
        ))}
        {domains.length > LEGEND_DOMAINS && <li>{domains.length - LEGEND_DOMAINS} more, in the same colours</li>}
        <li>
          <i class="unconnected" />
          not connected
        </li>
        <li>
          <i class="gap" />
          dead spot
        </li>
        <li>
          <i class="outage" />
          outage
        </li>
        <li>
          <i class="fault" />
          partition or fault
        </li>
      </ul>
      <div class="timeline">
        <div class="names">
          {lines.map(({ name, isSite }) => (
            <div class={isSite ? 'muted' : ''} title={name}>
              {name}
            </div>
          ))}
        </div>
        <div class="scroller" ref={ref} tabIndex={0} role="group" aria-label="Timeline">
          <div style={{ width: `${100 * zoom}%` }}>
            <div class="axis">
              {ticks.map(({ atMs, label }) => (
                <span style={{ left: share(atMs) }}>{label}</span>
              ))}
            </div>
            {lines.map(({ name, bars }) => (
              <div class="track" key={name}>
                {bars.map(({ fromMs, toMs, text, title, class: look }) => {
                  const words = title && `${name}, ${moment(fromMs, 1)} to ${moment(toMs, 1)}: ${title}`;
                  const fits = ((toMs - fromMs) / endMs) * zoom * width > 6 + LETTER_PIXELS * text.length;
                  return (
                    <div
                      class={look}
                      style={{ left: share(fromMs), width: share(toMs - fromMs) }}
                      title={words}
                      onPointerEnter={() => setPointedAt(words)}
                    >
                      {fits && text !== '' && <span>{text}</span>}
                    </div>
                  );
                })}
              </div>
            ))}
          </div>
        </div>
      </div>
      <p class="note">
        <span>
          {found.length === 0
            ? 'No device here has that name.'
            : pointedAt || 'Point at a bar, or tap it, for its times.'}
        </span>
        {found.length > rows && (
          <button onClick={() => setRows(rows + 5 * ROWS_PER_PAGE)}>
            Show more ({count(found.length - rows)} left)
          </button>
        )}
      </p>
      {tracks.length < report.deviceCount && (
        <p class="note">
          These are {count(tracks.length)} of the {some(report.deviceCount, 'device')}, taken evenly from the fleet.
        </p>
      )}
    </section>
  );
}

function barOf({ kind, label, area = '', fromMs, toMs }: Trouble, height: 'whole' | 'strip'): Bar {
  return {
    fromMs,
    toMs,
    class: `${kind} ${height}`,
    text: height === 'whole' && kind !== 'gap' ? label : area,
    title: label,
  };
}

/** Later bars lie on top of earlier ones. */
function barsOf({ connections, areas, troubles, cutAtMs }: Track, { domains, endMs }: Report): Bar[] {
  const stays = connections.flatMap(({ domain, fromMs, toMs }) => {
    const look = `connected ${hue(domains.indexOf(domain))}`;
    const within = areas.filter((area) => area.fromMs < toMs && area.toMs > fromMs);
    return [
      { fromMs, toMs, class: look, text: within.length > 0 ? '' : domain, title: `connected in ${domain}` },
      ...within.map(({ area, ...period }) => ({
        fromMs: Math.max(fromMs, period.fromMs),
        toMs: Math.min(toMs, period.toMs),
        class: look,
        text: area,
        title: `in ${area}, connected in ${domain}`,
      })),
    ];
  });
  return [
    { fromMs: 0, toMs: endMs, class: 'unconnected', text: '', title: '' },
    ...stays,
    ...troubles.map((trouble) => barOf(trouble, trouble.kind === 'gap' ? 'whole' : 'strip')),
    ...(cutAtMs === null
      ? []
      : [{ fromMs: cutAtMs, toMs: endMs, class: 'running', text: 'too much to show', title: 'not shown' }]),
  ];
}
