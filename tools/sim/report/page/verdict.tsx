import type { JSX } from 'preact';
import { type ExpectationReport, type Failure, FAILURES, type PromiseResult, type Report } from '../data.js';
import { failedOf, missedView } from './call-views.js';
import { count, moment, some, span } from './format.js';
import { Link } from './link.js';

const MEANINGS = new Map([
  ['Once', 'A call that can get through runs exactly once.'],
  ['In order', 'Calls start in the order in which they were made.'],
  ['Never silent', 'Every call ends by its deadline, with a truthful outcome.'],
  ['Local first', 'A domain keeps working while the others are out of reach.'],
]);

const FAILURE_LABELS: Readonly<Record<Failure, string>> = {
  error: 'ended with an error',
  threw: 'made a handler throw, unknown to the caller',
  undelivered: 'missed a receiver, with no error for the caller',
  unanswered: 'lacked an answer',
};

export function Verdict({ report }: { report: Report }): JSX.Element {
  const { promises, expectations, totals, latency, stopped } = report;
  const failed = failedOf(totals);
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
    [count(failed), failed === 1 ? 'call failed' : 'calls failed'],
    [count(totals.handovers), 'handovers'],
    [latency === null ? '–' : span(latency.median), 'median to a handler'],
    [latency === null ? '–' : span(latency.p99), '99th percentile'],
  ];
  return (
    <header>
      <p class="eyebrow">Esperanto Broker · simulation report</p>
      <h1>
        <Sign isGood={broken + missed === 0 && stopped === null} />
        {stopped === null ? headline : `An error stopped the run at ${moment(stopped.atMs, 1)}`}
      </h1>
      <p class="lead">
        <strong>{report.scenario}</strong>: {some(report.deviceCount, 'device')} in{' '}
        {some(report.domains.length, 'domain')}, for {span(report.durationMs)} of {report.live ? 'real' : 'virtual'}{' '}
        time, with seed {report.seed}
      </p>
      {stopped !== null && (
        <div class="card broken stopped" role="alert">
          <p class="bad">{stopped.error}</p>
          <p class="muted">
            All that follows is of the time until then. {report.live ? 'To try again' : 'To repeat it'}, run the
            scenario with <code>--seed {report.seed}</code>.
          </p>
        </div>
      )}
      <ul class="promises" aria-label="Promises">
        {promises.map((promise) => (
          <PromiseCard promise={promise} isStopped={stopped !== null} hasCalls={totals.broke > 0} />
        ))}
      </ul>
      {expectations.length > 0 && (
        <ul class="card expectations" aria-label="Expectations">
          {expectations.map((expectation, index) => (
            <ExpectationRow {...{ expectation, index }} isStopped={stopped !== null} />
          ))}
        </ul>
      )}
      <ul class="card tiles" aria-label="Totals">
        {tiles.map(([value, label]) => (
          <li>
            <strong>{value}</strong> {label}
          </li>
        ))}
        {failed > 0 && (
          <li class="failures">
            {FAILURES.filter((kind) => totals.failures[kind] > 0)
              .map((kind) => `${count(totals.failures[kind])} ${FAILURE_LABELS[kind]}. `)
              .join('')}
            <Link section="calls" place={{ view: 'failed' }}>
              Show the failed calls
            </Link>
          </li>
        )}
      </ul>
    </header>
  );
}

function ExpectationRow({
  expectation,
  index,
  isStopped,
}: {
  expectation: ExpectationReport;
  index: number;
  isStopped: boolean;
}): JSX.Element {
  const { description, measured, met, missCount, device } = expectation;
  return (
    <li>
      <span class={met ? 'badge good' : 'badge bad'}>{met ? (isStopped ? 'Met so far' : 'Met') : 'Missed'}</span>
      <span>{description}</span>
      <span class="muted">
        {measured}
        {isStopped && ' so far'}{' '}
        {missCount > 0 && (
          <Link section="calls" place={{ view: missedView(index) }}>
            Show {some(missCount, 'call')}
          </Link>
        )}
        {device !== null && (
          <Link section="calls" place={{ view: 'all', find: device }}>
            Show its calls
          </Link>
        )}
      </span>
    </li>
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

function PromiseCard({
  promise: { name, held, breaches, examples },
  isStopped,
  hasCalls,
}: {
  promise: PromiseResult;
  isStopped: boolean;
  hasCalls: boolean;
}): JSX.Element {
  return (
    <li class={held ? 'card' : 'card broken'}>
      <h3>
        {name}{' '}
        <span class={held ? 'badge good' : 'badge bad'}>{held ? (isStopped ? 'Held so far' : 'Held') : 'Broken'}</span>
      </h3>
      <p class="muted">{MEANINGS.get(name)}</p>
      {breaches
        .filter((breach) => breach.count > 0)
        .map((breach) => (
          <p class="bad">
            <strong>{count(breach.count)}</strong> {breach.label}
          </p>
        ))}
      {!held && hasCalls && (
        <p>
          <Link section="calls" place={{ view: 'broke' }}>
            Show the calls
          </Link>
        </p>
      )}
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
