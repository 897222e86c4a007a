import { type JSX, render } from 'preact';
import type { Report } from '../data.js';
import { Calls } from './calls.js';
import { Charts } from './charts.js';
import { count, span } from './format.js';
import { Run } from './link.js';
import { Timeline } from './timeline.js';
import { Traffic } from './traffic.js';
import { Verdict } from './verdict.js';
import { Workloads } from './workloads.js';

const RUN_DIGITS = 6;

function About({ report: { live, seed, digest, graceMs, totals, backlog } }: { report: Report }): JSX.Element {
  return (
    <footer class="muted">
      <p>
        {live
          ? `Played in real time, on real sockets and processes, with seed ${seed}. Such a run records neither hops nor backlog, and no two are alike.`
          : `The real device and mediator code ran on a virtual clock, network and disk, so times show the links and the protocol's waits, and not a machine's speed. Seed ${seed} replays this run, with trace digest ${digest}.`}
      </p>
      <p>
        A call that cannot get through in time must say so, and its error breaks no promise. It counts as lost if a path
        to its receiver lasted {span(graceMs)} within its lease and it still did not arrive. Deliveries that had no such
        chance, or were refused, break no promise: there were {count(totals.undeliverable)}.
        {totals.replaced > 0 && ` Nor do the ${count(totals.replaced)} that a newer value replaced.`}
      </p>
      <p>
        The verdict, the totals, the latency chart and the table count every call.{' '}
        {backlog !== null &&
          `The backlog was read at intervals, and each point is the highest reading in ${span(backlog.periodMs)}.`}
      </p>
    </footer>
  );
}

/** The program that wrote this script wrote the data too. */
const parse: (json: string) => Report = JSON.parse;

async function unpack(base64: string): Promise<Report> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return parse(await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).text());
}

void unpack(document.getElementById('data')?.textContent ?? '').then((report) => {
  const page = (
    <Run.Provider value={report.digest.slice(0, RUN_DIGITS)}>
      <main>
        <Verdict report={report} />
        <Timeline report={report} />
        <Charts report={report} />
        <Workloads report={report} />
        <Traffic report={report} />
        <Calls report={report} />
        <About report={report} />
      </main>
    </Run.Provider>
  );
  document.body.replaceChildren();
  render(page, document.body);
});
