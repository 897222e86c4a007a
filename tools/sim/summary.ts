import { formatDuration } from '../../shared/base/duration.js';
import { formatTraffic } from '../../shared/base/sizes.js';
import type { Counts, Verdict } from './check/verdict.js';
import type { Plan } from './plan.js';

export const LABELS: readonly (readonly [keyof Counts, string])[] = [
  ['sent', 'calls sent'],
  ['ran', 'handlers ran'],
  ['undeliverable', 'could not be delivered within the lease'],
  ['replaced', 'were replaced by a newer value'],
  ['failed', 'calls ended with a coded error'],
  ['threw', 'handlers threw'],
  ['underWay', 'were under way when the run stopped'],
  ['late', 'arrived late after an outage, and said so'],
  ['localCalls', 'had to arrive with other mediators out of reach'],
  ['handovers', 'handovers'],
  ['lost', 'lost'],
  ['repeated', 'repeated'],
  ['outOfOrder', 'out of order'],
  ['startedAfterLease', 'started after the lease'],
  ['unanswered', 'unanswered by the deadline'],
  ['wrongMayHaveRun', 'ran in spite of mayHaveRun: false'],
  ['wrongResults', 'wrong results'],
  ['stalledLocally', 'stalled within a working domain'],
];

/** A verdict for people to read. */
export function summarize(plan: Plan, verdict: Verdict, live: boolean): string {
  const { counts, latencyMs: latency, stopped } = verdict;
  const [busiest] = verdict.traffic;
  const allBytes = verdict.traffic.reduce((sum, { sent, received }) => sum + sent + received, 0);
  const time = `${formatDuration(plan.durationMs)} of ${live ? 'real' : 'virtual'} time`;
  return [
    `${some(plan.devices.length, 'device')} in ${some(plan.domains.length, 'domain')}, ${time}, seed ${plan.seed}`,
    ...(stopped
      ? [`STOPPED after ${formatDuration(stopped.atMs)} by an error. What follows is of the time until then.`]
      : []),
    '',
    ...LABELS.filter(([key]) => key !== 'underWay' || stopped).map(
      ([key, label]) => `${counts[key].toLocaleString('en-US').padStart(10)}  ${label}`,
    ),
    '',
    ...(latency ? [`Call to handler: median ${latency.median} ms, p99 ${latency.p99} ms, max ${latency.max} ms`] : []),
    ...(busiest
      ? [
          `Bytes on the air: ${formatTraffic(allBytes)} in all, and the most at ${busiest.device}: ${formatTraffic(busiest.sent)} sent, ${formatTraffic(busiest.received)} received`,
        ]
      : []),
    ...(live ? [] : [`Trace digest: ${verdict.digest}`]),
    '',
    ...verdict.promises.map(({ name, held }, index) => `${index + 1}. ${name}: ${held ? 'held' : 'BROKEN'}`),
    ...paragraph(verdict.examples.map(({ text }) => `- ${text}`)),
    ...paragraph(
      verdict.expectations.map(
        ({ description, measured, met }) => `${met ? 'met   ' : 'MISSED'}  ${description}; measured: ${measured}`,
      ),
    ),
  ].join('\n');
}

function some(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

function paragraph(lines: string[]): string[] {
  return lines.length === 0 ? [] : ['', ...lines];
}
