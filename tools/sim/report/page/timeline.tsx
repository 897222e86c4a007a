import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Period, Report, Track, Trouble } from '../data.js';
import { count, hue, moment, some, timeTicks } from './format.js';
import { useWidth } from './chart.js';
import { CopyLink, OtherRun, usePlace } from './link.js';
import { namesOf, patternsOf } from './search.js';

const ROWS_PER_PAGE = 20;
const ZOOMS = [1, 4, 16, 64];
const LEGEND_DOMAINS = 8;
const TICK_PIXELS = 70;
/** A bar is labelled if it has this much room for each letter. */
const LETTER_PIXELS = 6.2;

interface Bar extends Period {
  readonly class: string;
  readonly text: string;
  readonly title: string;
}

export function Timeline({ report }: { report: Report }): JSX.Element {
  const { domains, endMs, sites, tracks } = report;
  const [place, go] = usePlace('timeline');
  const [rows, setRows] = useState(ROWS_PER_PAGE);
  const [pointedAt, setPointedAt] = useState('');
  const [ref, width] = useWidth();
  const { find = '' } = place;
  const zoom = ZOOMS.find((factor) => factor === Number(place.zoom)) ?? 1;
  const momentOf = (text = ''): number | undefined =>
    text !== '' && Number(text) >= 0 ? Math.min(Number(text), endMs) : undefined;
  const markedMs = momentOf(place.at);
  const centreMs = momentOf(place.centre) ?? markedMs ?? endMs / 2;
  /** Where the place last put the view, which tells that scrolling from the reader's. */
  const placedAt = useRef(0);
  useLayoutEffect(() => {
    const box = ref.current;
    if (box === null) return;
    const left = (centreMs / endMs) * zoom * width - width / 2;
    // Setting it where the reader has just scrolled to would stop a swipe.
    if (Math.abs(left - placedAt.current) > 1) box.scrollLeft = left;
    placedAt.current = box.scrollLeft;
  }, [ref, centreMs, endMs, zoom, width]);
  const momentAt = (pixels: number): string => `${Number(((pixels / (zoom * width)) * endMs).toFixed(2))}`;
  const scrolled = ({ scrollLeft, clientWidth }: HTMLElement): void => {
    if (scrollLeft === placedAt.current || clientWidth !== width) return;
    placedAt.current = scrollLeft;
    go({ centre: momentAt(scrollLeft + width / 2) });
  };
  const zoomTo = (factor: string): void => {
    const isMarkInView = markedMs !== undefined && Math.abs(markedMs - centreMs) <= endMs / zoom / 2;
    go({ zoom: factor, ...(isMarkInView && { centre: '' }) });
  };
  const mark = (box: HTMLElement, clientX: number): void =>
    go({ at: momentAt(clientX - box.getBoundingClientRect().left), centre: zoom === 1 ? '' : `${centreMs}` });
  const names = useMemo(() => namesOf(tracks.map(({ device }) => device)), [tracks]);
  const patterns = patternsOf(find, names);
  const found = tracks.filter(({ device }) => patterns.every((pattern) => pattern.test(device)));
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
    ({ atMs, label }) => (1 - atMs / endMs) * zoom * width > 6 + 7 * label.length,
  );
  return (
    <section class="card" aria-labelledby="timeline">
      <div class="heading">
        <h2 id="timeline">Where each device was</h2>
        <div class="controls">
          <CopyLink section="timeline" place={place}>
            Copy link
          </CopyLink>
          <input
            type="search"
            placeholder="Find a device"
            aria-label="Find a device"
            value={find}
            onInput={(event) => go({ find: event.currentTarget.value })}
          />
          <select aria-label="Zoom" value={zoom} onChange={(event) => zoomTo(event.currentTarget.value)}>
            {ZOOMS.map((factor) => (
              <option value={factor}>{factor === 1 ? 'Whole run' : `Zoom ×${factor}`}</option>
            ))}
          </select>
        </div>
      </div>
      <OtherRun run={place.run} />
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
        <div
          class="scroller"
          ref={ref}
          tabIndex={0}
          role="group"
          aria-label="Timeline"
          onScroll={(event) => scrolled(event.currentTarget)}
        >
          <div
            class="tracks"
            style={{ width: `${100 * zoom}%` }}
            onClick={(event) => mark(event.currentTarget, event.clientX)}
          >
            {markedMs !== undefined && <div class="mark" style={{ left: `min(${share(markedMs)}, 100% - 2px)` }} />}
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
            ? `No device ${tracks.length < report.deviceCount ? 'in this sample' : 'here'} has that name.`
            : pointedAt || 'Point at a bar for its times. Click or tap to mark a moment to zoom in on.'}
          {markedMs !== undefined && ` · Marked: ${moment(markedMs, 1)}`}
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
