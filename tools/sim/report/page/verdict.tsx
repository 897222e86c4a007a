import type { JSX } from 'preact';
import type { PromiseResult, Report } from '../data.js';
import { count, some, span } from './format.js';

const MEANINGS = new Map([
  ['Once', 'A call that can get through runs exactly once.'],
  ['In order', 'Calls start in the order in which they were made.'],
  ['Never silent', 'Every call ends by its deadline, with a truthful outcome.'],
  ['Local first', 'A domain keeps working while the others are out of reach.'],
]);

export function Verdict({ report }: { report: Report }): JSX.Element {
  const { promises, expectations, totals, latency } = report;
  const broken = promises.filter(({ held }) => !held).length;
  const missed = expectations.filter(({ met }) => !met).length;
  const headline = [
    broken === 0 ? 'Every promise held' : `${some(broken, 'promise')} broke`,
    ...(expectations.length === 0
      ? []
      : [
          missed === 0
            ? 'every expectation was met'
            : `${some(missed, 'expectation')} ${missed === 1 ? 'was' : 'were'} missed`,
        ]),
  ].join(broken === 0 && missed > 0 ? ', but ' : broken > 0 && missed === 0 ? ', though ' : ', and ');
  const tiles = [
    [count(totals.sent), 'calls made'],
    [count(totals.ran), 'handlers ran'],
    [count(totals.failed), 'ended with an error'],
    [count(totals.handovers), 'handovers'],
    [latency === null ? '–' : span(latency.median), 'median latency'],
    [latency === null ? '–' : span(latency.p99), '99th percentile'],
  ];
  return (
    <header>
      <p class="eyebrow">Esperanto Broker · simulation report</p>
      <h1>
        <Sign isGood={broken + missed === 0} />
        {headline}
      </h1>
      <p class="lead">
        <strong>{report.scenario}</strong>: {some(report.deviceCount, 'device')} in{' '}
        {some(report.domains.length, 'domain')}, for {span(report.durationMs)} of {report.live ? 'real' : 'virtual'}{' '}
        time
      </p>
      <ul class="promises" aria-label="Promises">
        {promises.map((promise) => (
          <PromiseCard promise={promise} />
        ))}
      </ul>
      {expectations.length > 0 && (
        <ul class="card expectations" aria-label="Expectations">
          {expectations.map(({ description, measured, met }) => (
            <li>
              <span class={met ? 'badge good' : 'badge bad'}>{met ? 'Met' : 'Missed'}</span>
              <span>{description}</span>
              <span class="muted">{measured}</span>
            </li>
          ))}
        </ul>
      )}
      <ul class="card tiles" aria-label="Totals">
        {tiles.map(([value, label]) => (
          <li>
            <strong>{value}</strong> {label}
          </li>
        ))}
      </ul>
    </header>
  );
}

function Sign({ isGood }: { isGood: boolean }): JSX.Element {
  return (
    <svg class={isGood ? 'sign good' : 'sign bad'} viewBox="0 0 24 24" aria-hidden="true">
      <circle cx="12" cy="12" r="12" />
      <path d={isGood ? 'M6.5 12.5l3.7 3.7 7.3-8' : 'M8 8l8 8M16 8l-8 8'} />
    </svg>
  );
}

function PromiseCard({ promise: { name, held, breaches, examples } }: { promise: PromiseResult }): JSX.Element {
  return (
    <li class={held ? 'card' : 'card broken'}>
      <h3>
        {name} <span class={held ? 'badge good' : 'badge bad'}>{held ? 'Held' : 'Broken'}</span>
      </h3>
      <p class="muted">{MEANINGS.get(name)}</p>
      {breaches
        .filter((breach) => breach.count > 0)
        .map((breach) => (
          <p class="bad">
            <strong>{count(breach.count)}</strong> {breach.label}
          </p>
        ))}
      {examples.length > 0 && (
        <details>
          <summary>Examples</summary>
          {examples.map((text) => (
            <p>{text}</p>
          ))}
        </details>
      )}
    </li>
  );
}
