import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Command } from 'commander';
import { EsperantoError, messageOf, quote } from '../../shared/base/errors.js';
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
  { seed, json = false, live = false, quiet = false, report }: SimFlags,
): Promise<void> {
  const { loadScenario } = await import('../sim/scenario/load.js');
  const plan = await loadScenario(file, seed === undefined ? undefined : parseSeed(seed));
  const recorder = report === undefined ? undefined : await prepareReport(report, plan);
  const verdict = await play(plan, { live, quiet }, recorder);
  const { summarize } = await import('../sim/summary.js');
  const facts = { seed: plan.seed, live, durationMs: plan.durationMs, graceMs: plan.graceMs };
  process.stdout.write(`${json ? JSON.stringify({ ...facts, ...verdict }) : summarize(plan, verdict, live)}\n`);
  if (!verdict.ok) process.exitCode = EXIT_PROMISE_BROKEN;
  if (report !== undefined && recorder !== undefined)
    await writeReport(report, recorder.report(basename(file), verdict), summarize(plan, verdict, live));
}

async function prepareReport(path: string, plan: Plan): Promise<Recorder> {
  const { checkReportPath } = await import('../sim/report/html.js');
  await checkReportPath(path);
  const { Recorder } = await import('../sim/report/recorder.js');
  return new Recorder(plan);
}

async function writeReport(path: string, report: Report, summary: string): Promise<void> {
  const { renderReport } = await import('../sim/report/html.js');
  await writeFile(path, await renderReport(report, summary)).catch((cause: unknown) => {
    const remedy = `Mend that, and run again with --seed ${report.seed}.`;
    throw new EsperantoError('unavailable', `The report was not written: ${messageOf(cause)}. ${remedy}`, { cause });
  });
  process.stderr.write(`Wrote the report to ${printable(path)}\n`);
}

async function play(plan: Plan, { live, quiet }: SimFlags, recorder: Recorder | undefined): Promise<Verdict> {
  const { printLog } = await import('../sim/run/schedule.js');
  const progress = new SimProgress(plan, process.stderr);
  const options: RunOptions = {
    onObservation(observation) {
      progress.observe(observation);
      recorder?.observe(observation);
    },
    onBreach: recorder?.onBreach,
    onLog(line) {
      if (quiet) return;
      progress.clearLine();
      printLog(line);
    },
  };
  try {
    return await (live ? playLive(plan, options) : playVirtual(plan, options, recorder?.watcher));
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
