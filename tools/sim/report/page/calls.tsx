import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Report } from '../data.js';
import { type Entry, failedOf, filtersOf, idOf, viewsOf } from './call-views.js';
import { count, moment, some, span } from './format.js';
import { CopyLink, OtherRun, usePlace } from './link.js';
import { Story } from './story.js';

const CALLS_PER_PAGE = 100;

export function Calls({ report }: { report: Report }): JSX.Element {
  const [place, go] = usePlace('calls');
  const { find = '' } = place;
  const workload = report.workloads[Number(place.workload || NaN)];
  const [views, filterOf] = useMemo(() => [viewsOf(report), filtersOf(report)] as const, [report]);
  const [filter, found] = useMemo(() => {
    const filter = filterOf(find, workload && report.workloads.indexOf(workload));
    return [
      filter,
      views.map((view) => ({ view, entries: view.entries.filter(({ call }) => filter.has(call)) })),
    ] as const;
  }, [report, views, filterOf, find, workload]);

  // A filter never changes the place. What it hides gives way for a while, and is back when the filter is gone.
  const wanted = views.find(({ name }) => name === place.view) ?? views.find(({ entries }) => entries.length > 0);
  const { view, entries = [] } =
    found.find((one) => one.view === wanted && one.entries.length > 0) ?? found.at(-1) ?? {};
  const index = Math.max(
    0,
    entries.findIndex(({ call }) => idOf(call) === place.call),
  );
  const chosen = entries[index];
  const here = { ...place, view: view?.name, call: chosen && idOf(chosen.call) };
  const isChosenAsked = here.call === place.call;
  const pick = ({ call }: Entry): void => go({ view: here.view, call: idOf(call), to: '' });
  const isFiltered = find.trim() !== '' || workload !== undefined;
  const isMissing = useMemo(
    () => !!place.call && !report.calls.some((call) => idOf(call) === place.call),
    [report, place.call],
  );
  return (
    <section class="card calls" aria-labelledby="calls">
      <div class="heading">
        <h2 id="calls">Follow a call</h2>
        <div class="controls">
          <CopyLink section="calls" place={here}>
            Copy link
          </CopyLink>
          <input
            type="search"
            placeholder="Device, method or error"
            aria-label="Find a call"
            value={find}
            onInput={(event) => go({ find: event.currentTarget.value, call: place.call || here.call })}
          />
        </div>
      </div>
      <OtherRun run={place.run} />
      {isMissing && <p class="note bad">The call that the link names is not on this page.</p>}
      <div class="views" role="group" aria-label="Which calls">
        {found.map(({ view: { name, label }, entries: { length } }) => (
          <button
            aria-pressed={name === here.view}
            disabled={name !== here.view && length === 0}
            onClick={() => go({ view: name })}
          >
            {label} <span>({count(length)})</span>
          </button>
        ))}
        {workload !== undefined && (
          <button class="chip" title="Show all workloads" onClick={() => go({ workload: '', call: here.call })}>
            Only {workload.method} {workload.name} ×
          </button>
        )}
      </div>
      <p class="note explanation">
        {view?.explanation}
        {view?.total !== undefined &&
          view.total > view.entries.length &&
          ` The page lists ${count(view.entries.length)} of these ${count(view.total)}.`}
        {isFiltered &&
          view?.total !== view?.entries.length &&
          filter.unlisted > 0 &&
          ` This is a sample: up to ${some(filter.unlisted, 'more call')} of any kind match the filter, but are not on the page.`}
      </p>
      {chosen === undefined ? (
        <p class="note">No call here matches.</p>
      ) : (
        <div class="explorer">
          <CallList {...{ report, entries, index, pick }} />
          <Story
            report={report}
            call={chosen.call}
            receiver={(isChosenAsked && place.to) || chosen.receiver}
            onReceiver={(to) => go({ view: here.view, call: here.call, to })}
          />
        </div>
      )}
      <Holdings report={report} />
    </section>
  );
}

interface CallListProps {
  readonly report: Report;
  readonly entries: readonly Entry[];
  /** Of the chosen call. The list shows the page that has it. */
  readonly index: number;
  readonly pick: (entry: Entry) => void;
}

function CallList({ report, entries, index, pick }: CallListProps): JSX.Element {
  const list = useRef<HTMLUListElement>(null);
  const first = index - (index % CALLS_PER_PAGE);
  const page = entries.slice(first, first + CALLS_PER_PAGE);
  // `scrollIntoView` would move the whole page too.
  useLayoutEffect(() => {
    const [box, row] = [list.current, list.current?.children[index - first]];
    if (box === null || !(row instanceof HTMLElement)) return;
    const above = row.offsetTop - box.scrollTop;
    if (above + row.offsetHeight <= 0 || above >= box.clientHeight)
      box.scrollTop = row.offsetTop - (box.clientHeight - row.offsetHeight) / 2;
  }, [entries, index, first]);
  const turn = (label: string, to: Entry | undefined): JSX.Element => (
    <button disabled={to === undefined} onClick={() => to && pick(to)}>
      {label}
    </button>
  );
  return (
    <div class="listing">
      <ul class="call-list" aria-label="Calls" ref={list}>
        {page.map((entry) => {
          const { call, ms } = entry;
          const series = report.series[call.flow];
          const hasFailed = call.marks.includes('failed');
          return (
            <li key={idOf(call)}>
              <button aria-pressed={entry === entries[index]} onClick={() => pick(entry)}>
                <span>{series?.sender}</span>
                <strong class={hasFailed || call.marks.includes('broke') ? 'bad' : ''}>
                  {ms !== null ? span(ms) : hasFailed ? 'never ran' : '–'}
                </strong>
                <span class="muted">
                  {series?.method} #{call.n}
                </span>
                <span class="muted">at {moment(call.sentAtMs, 1)}</span>
              </button>
            </li>
          );
        })}
      </ul>
      {entries.length > CALLS_PER_PAGE && (
        <p class="note pager">
          {turn('Back', entries[first - 1])}
          {count(first + 1)}–{count(first + page.length)}
          {turn('Next', entries[first + CALLS_PER_PAGE])}
        </p>
      )}
    </div>
  );
}

/** What the page has of the run's calls, and what it has not. */
function Holdings({ report: { calls, totals } }: { report: Report }): JSX.Element {
  const [drawn, failed] = useMemo(
    () => [
      calls.filter(({ story }) => story !== undefined).length,
      calls.filter(({ marks }) => marks.includes('failed')).length,
    ],
    [calls],
  );
  const failures =
    failed === failedOf(totals) ? 'every failure' : `${count(failed)} of the ${count(failedOf(totals))} failures`;
  return (
    <p class="note holdings">
      {calls.length < totals.sent
        ? `This page lists ${count(calls.length)} of the ${some(totals.sent, 'call')}: ${failures}, the slowest, and an even sample of the rest. ${count(totals.sent - calls.length)} were left out.`
        : `This page lists all ${some(totals.sent, 'call')}.`}
      {drawn < calls.length &&
        ` ${count(drawn)} have a diagram: failures, the slowest of each kind, and an even sample.`}
    </p>
  );
}
