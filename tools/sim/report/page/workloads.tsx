import type { JSX } from 'preact';
import type { Report } from '../data.js';
import { count, span } from './format.js';

const COLUMNS = [
  'Calls',
  'Handlers ran',
  'Errors',
  'Median',
  '99th pct.',
  'Slowest',
  'Answer, median',
  'Answer, 99th pct.',
];

export function Workloads({ report }: { report: Report }): JSX.Element {
  return (
    <section class="card" aria-labelledby="workloads">
      <h2 id="workloads">By workload and method</h2>
      <div class="scroller" tabIndex={0} role="group" aria-label="Figures">
        <table>
          <thead>
            <tr>
              <th>Workload</th>
              {COLUMNS.map((column) => (
                <th>{column}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {report.workloads.map(({ name, method, sent, ran, failed, toHandler, toAnswer }) => (
              <tr>
                <th scope="row">
                  {method !== '' && <span class="badge">{method}</span>} {name}
                </th>
                <td>{count(sent)}</td>
                <td>{count(ran)}</td>
                <td class={failed > 0 ? 'bad' : ''}>{count(failed)}</td>
                {[toHandler?.median, toHandler?.p99, toHandler?.max, toAnswer?.median, toAnswer?.p99].map((ms) => (
                  <td>{ms === undefined ? '–' : span(ms)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="note">
        Times are from a call until its handler starts, and until its answer is back. A call to many runs a handler at
        each, and one that a newer value replaced runs none.
      </p>
    </section>
  );
}
