import type { JSX } from 'preact';
import type { Report, WorkloadFigures } from '../data.js';
import { count, span } from './format.js';
import { Link } from './link.js';

type Column = readonly [heading: string, cell: (figures: WorkloadFigures, workload: string) => JSX.Element | string];

const time = (ms: number | undefined): string => (ms === undefined ? '–' : span(ms));

function calls(text: string, view: string, workload: string): JSX.Element {
  return (
    <Link section="calls" place={{ view, workload }}>
      {text}
    </Link>
  );
}

const REPLACED: Column = ['Replaced', ({ replaced }) => (replaced === null ? '–' : count(replaced))];
const COLUMNS: readonly Column[] = [
  ['Calls', ({ sent }, workload) => (sent === 0 ? '0' : calls(count(sent), 'all', workload))],
  ['Handlers ran', ({ ran }) => count(ran)],
  REPLACED,
  [
    'Failed',
    ({ failed }, workload) =>
      failed === 0 ? '0' : <span class="bad">{calls(count(failed), 'failed', workload)}</span>,
  ],
  ['Start, median', ({ toHandler }) => time(toHandler?.median)],
  ['Start, 99th pct.', ({ toHandler }) => time(toHandler?.p99)],
  ['Start, slowest', ({ toHandler }) => time(toHandler?.max)],
  ['Answer, median', ({ toAnswer }) => time(toAnswer?.median)],
  ['Answer, 99th pct.', ({ toAnswer }) => time(toAnswer?.p99)],
  ['Answer, slowest', ({ toAnswer }) => time(toAnswer?.max)],
];

export function Workloads({ report: { workloads } }: { report: Report }): JSX.Element {
  const replaces = workloads.some(({ replaced }) => replaced !== null);
  const columns = COLUMNS.filter((column) => column !== REPLACED || replaces);
  return (
    <section class="card" aria-labelledby="workloads">
      <h2 id="workloads">By workload and method</h2>
      <div class="scroller" tabIndex={0} role="group" aria-label="Figures">
        <table class="workloads">
          <thead>
            <tr>
              <th>Workload</th>
              {columns.map(([heading]) => (
                <th>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {workloads.map((figures, index) => (
              <tr>
                <th scope="row">
                  {figures.method !== '' && <span class="badge">{figures.method}</span>} {figures.name}
                </th>
                {columns.map(([heading, cell]) => {
                  const content = cell(figures, `${index}`);
                  return (
                    <td data-heading={heading} class={content === '–' ? 'none' : ''}>
                      {content}
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="note">
        Times are from a call until its handler starts, and until its answer is back. A call to many runs a handler at
        each.
        {replaces &&
          ' “Replaced” counts the handlers that did not run because a newer value took the place of the call, which is no failure.'}
      </p>
    </section>
  );
}
