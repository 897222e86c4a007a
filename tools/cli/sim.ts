import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Command } from 'commander';
import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import { suggest } from '../../shared/base/spelling.js';
import type { Verdict } from '../sim/check/verdict.js';
import type { Plan } from '../sim/plan.js';
import type { RunOptions } from '../sim/run/schedule.js';
import type { Report } from '../sim/report/data.js';
import type { Recorder } from '../sim/report/recorder.js';
import type { RunWatcher } from '../sim/virtual/watcher.js';
import { SimProgress } from './sim-progress.js';
import { printable } from './terminal.js';

const EXIT_PROMISE_BROKEN = 1;
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'];

interface SimFlags {
  seed?: string;
  json?: boolean;
  live?: boolean;
  quiet?: boolean;
  report?: string;
  follow?: string;
}

export function addSimCommand(program: Command): void {
  program
    .command('sim')
    .description('roam a fleet and check the promises; exit 1 if one broke')
    .argument('<scenario>', 'a YAML file of domains, devices, movement, outages and workload')
    .option('--seed <n>', "the seed of every random choice (default: the scenario's)")
    .option('--json', 'print the verdict as one JSON object')
    .option('--quiet', "leave out the apps' log lines")
    .option('--live', 'run in real time, on real sockets and processes')
    .option('--report <file.html>', 'also write a page with the verdict, a timeline, charts and the path of calls')
    .option(
      '--follow <device>',
      "draw this device's calls in the report, of which a large run would keep only a sample",
    )
    .addHelpText(
      'after',
      `
Examples:
  esperanto sim scenario.yaml
  esperanto sim scenario.yaml --report report.html    # one file, to open or pass on
  esperanto sim scenario.yaml --seed 42 --json        # another run, for a script
  esperanto sim scenario.yaml --live

Exit codes:
  0  every promise held, and every expectation was met
  1  one did not, or the run failed
  2  a mistake in the command or the scenario`,
    )
    .action(runSim);
}

async function runSim(
  file: string,
  { seed, json = false, live = false, quiet = false, report, follow }: SimFlags,
): Promise<void> {
  const { loadScenario } = await import('../sim/scenario/load.js');
  const plan = await loadScenario(file, seed === undefined ? undefined : parseSeed(seed));
  if (follow !== undefined && report === undefined)
    throw invalid('--follow chooses what a report keeps. Add --report report.html, or leave it out.');
  const recorder = report === undefined ? undefined : await prepareReport(report, plan, follow);
  const { verdict, thrown } = await play(plan, { live, quiet }, recorder);
  const { summarize } = await import('../sim/summary.js');
  const facts = { seed: plan.seed, live, durationMs: plan.durationMs, graceMs: plan.graceMs };
  const summary = summarize(plan, verdict, live);
  process.stdout.write(`${json ? JSON.stringify({ ...facts, ...verdict }) : summary}\n`);
  if (!verdict.ok) process.exitCode = EXIT_PROMISE_BROKEN;
  if (report !== undefined && recorder !== undefined)
    await writeReport(
      report,
      recorder.report(basename(file), verdict),
      `${summary}\n\n${verdict.stopped?.error ?? ''}`.trim(),
    );
  if (verdict.stopped !== undefined) throw thrown;
}

async function prepareReport(path: string, plan: Plan, follow: string | undefined): Promise<Recorder> {
  const { checkReportPath } = await import('../sim/report/html.js');
  await checkReportPath(path);
  const { Recorder } = await import('../sim/report/recorder.js');
  const ids = plan.devices.map(({ id }) => id);
  if (follow !== undefined && !ids.includes(follow))
    throw invalid(`--follow is ${quote(follow)}, but the scenario has no such device. ${suggest(follow, ids)}`);
  return new Recorder(plan, follow);
}

async function writeReport(path: string, report: Report, summary: string): Promise<void> {
  const { renderReport } = await import('../sim/report/html.js');
  await writeFile(path, await renderReport(report, summary)).catch((cause: unknown) => {
    const remedy = `Mend that, and run again with --seed ${report.seed}.`;
    throw new EsperantoError('unavailable', `The report was not written: ${messageOf(cause)}. ${remedy}`, { cause });
  });
  process.stderr.write(`Wrote the report to ${printable(path)}\n`);
}

/** A run that was stopped once it had begun gives its verdict so far, and what was thrown. */
async function play(
  plan: Plan,
  { live, quiet }: SimFlags,
  recorder: Recorder | undefined,
): Promise<{ verdict: Verdict; thrown?: unknown }> {
  const { printLog } = await import('../sim/run/schedule.js');
  const progress = new SimProgress(plan, process.stderr);
  let soFar: Verdict | undefined;
  const options: RunOptions = {
    onObservation(observation) {
      progress.observe(observation);
      recorder?.observe(observation);
    },
    onFinding: recorder?.onFinding,
    onStopped: (verdict) => void (soFar = verdict),
    onLog(line) {
      if (quiet) return;
      progress.clearLine();
      printLog(line);
    },
  };
  try {
    return { verdict: await (live ? playLive(plan, options) : playVirtual(plan, options, recorder?.watcher)) };
  } catch (thrown) {
    if (soFar === undefined) throw thrown;
    return { verdict: soFar, thrown };
  } finally {
    progress.stop();
  }
}

function parseSeed(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new EsperantoError('invalid_argument', `--seed is ${quote(text)}. Give a whole number below 2^53, like 42.`);
}

async function playVirtual(plan: Plan, options: RunOptions, watcher: RunWatcher | undefined): Promise<Verdict> {
  const { runVirtual } = await import('../sim/virtual/run-virtual.js');
  return runVirtual(plan, { ...options, watcher });
}

async function playLive(plan: Plan, options: RunOptions): Promise<Verdict> {
  const { runLive } = await import('../sim/live/run-live.js');
  const interruption = new AbortController();
  const interrupt = (): void => interruption.abort();
  for (const signal of STOP_SIGNALS) process.once(signal, interrupt);
  try {
    return await runLive(plan, { ...options, signal: interruption.signal });
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}
