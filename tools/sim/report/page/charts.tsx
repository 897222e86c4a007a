import type { JSX } from 'preact';
import type { Backlog, Report } from '../data.js';
import { Chart, type Line } from './chart.js';
import { count, hue, some, span } from './format.js';

const MOST_MEDIATOR_LINES = 8;
const MOST_SHADES = 200;

export function Charts({ report }: { report: Report }): JSX.Element {
  const { periods, backlog, endMs, periodMs, sites } = report;
  const troubles = sites.flatMap((site) => site.troubles);
  const shaded = [...new Map(troubles.map((trouble) => [`${trouble.fromMs} ${trouble.toMs}`, trouble])).values()].slice(
    0,
    MOST_SHADES,
  );
  const shading = shaded.length > 0 ? ' Shaded: a mediator was down, cut off or faulty.' : '';
  const latency = (name: string, key: 'median' | 'p99' | 'max', look: string): Line => ({
    name,
    hue: look,
    values: periods.map(({ toHandler }) => toHandler?.[key] ?? null),
  });
  const answers = periods.map(({ slowestAnswerMs }) => slowestAnswerMs);
  return (
    <section class="charts" aria-label="Charts">
      <Chart
        title="Latency"
        note={`From a call until its handler starts or its answer is back, for the calls made in each ${span(periodMs)}. A line breaks off where none of them ran.${shading}`}
        lines={[
          latency('slowest start', 'max', 'hue-faint'),
          ...(answers.some((ms) => ms !== null) ? [{ name: 'slowest answer', hue: hue(1), values: answers }] : []),
          latency('99th percentile', 'p99', hue(2)),
          latency('median', 'median', hue(0)),
        ]}
        {...{ periodMs, endMs, shaded }}
        failures={periods.map(({ failed }) => failed)}
        format={span}
        isLogarithmic
      />
      {backlog === null ? (
        <p class="card note wide">A live run does not measure the backlog. Leave out --live to see it.</p>
      ) : (
        <>
          <Chart
            title="Backlog on devices"
            note={`Calls and replies that their senders still hold.${backlog.peak.tuples > 0 ? ` The fullest outbox was that of ${backlog.peak.device}, with ${count(backlog.peak.tuples)}.` : ''}`}
            lines={[
              { name: 'all outboxes', hue: hue(0), values: backlog.outboxes },
              { name: 'the fullest', hue: hue(2), values: backlog.fullestOutbox },
            ]}
            {...{ periodMs: backlog.periodMs, endMs, shaded }}
            format={count}
          />
          <Chart
            title="Backlog at mediators"
            note="Calls and replies stored on each mediator's disk, for receivers that are away or slow."
            lines={mediatorLines(backlog, report.domains)}
            {...{ periodMs: backlog.periodMs, endMs, shaded }}
            format={count}
          />
        </>
      )}
    </section>
  );
}

/** Of many mediators, those with the highest peaks get a line each, and the rest share one. */
function mediatorLines({ mediators, outboxes }: Backlog, domains: readonly string[]): Line[] {
  const lines = mediators.map((values, index) => ({ name: domains[index] ?? '', hue: hue(index), values }));
  if (lines.length <= MOST_MEDIATOR_LINES) return lines;
  const ranked = lines.toSorted((a, b) => Math.max(...b.values) - Math.max(...a.values));
  const rest = ranked.splice(MOST_MEDIATOR_LINES - 1);
  const highest = outboxes.map((_, point) => Math.max(...rest.map(({ values }) => values[point] ?? 0)));
  return [
    ...ranked.map((line, place) => ({ ...line, hue: hue(place) })),
    { name: `the fullest of ${some(rest.length, 'other')}`, hue: 'hue-faint', values: highest },
  ];
}
