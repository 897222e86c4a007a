import { render } from 'preact';
import type { Report } from '../data.js';
import { About } from './about.js';
import { Calls } from './calls.js';
import { Charts } from './charts.js';
import { Timeline } from './timeline.js';
import { Verdict } from './verdict.js';
import { Workloads } from './workloads.js';

/** The program that wrote this script wrote the data too. */
const parse: (json: string) => Report = JSON.parse;

async function unpack(base64: string): Promise<Report> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return parse(await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).text());
}

void unpack(document.getElementById('data')?.textContent ?? '').then((report) => {
  const page = (
    <main>
      <Verdict report={report} />
      <Timeline report={report} />
      <Charts report={report} />
      <Workloads report={report} />
      <Calls report={report} />
      <About report={report} />
    </main>
  );
  document.body.replaceChildren();
  render(page, document.body);
});
