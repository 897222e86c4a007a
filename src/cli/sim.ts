import type { Command } from 'commander';
import { EsperantoError, quote } from '../platform/errors.js';
import type { Verdict } from '../sim/check/verdict.js';
import type { Plan } from '../sim/plan.js';

const EXIT_PROMISE_BROKEN = 1;
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'];

interface SimFlags {
  seed?: string;
  json?: boolean;
  live?: boolean;
}

export function addSimCommand(program: Command): void {
  program
    .command('sim')
    .description('roam a fleet and check the promises; exit 1 if one broke')
    .argument('<scenario>', 'a YAML file of domains, devices, movement, outages and workload')
    .option('--seed <n>', "the seed of every random choice (default: the scenario's)")
    .option('--json', 'print the verdict as one JSON object')
    .option('--live', 'run in real time, on real sockets and processes')
    .addHelpText(
      'after',
      `
Examples:
  esperanto sim examples/scenarios/warehouse.yaml
  esperanto sim examples/scenarios/warehouse.yaml --seed 42 --json
  esperanto sim examples/scenarios/handover.yaml --live`,
    )
    .action(runSim);
}

async function runSim(file: string, { seed, json = false, live = false }: SimFlags): Promise<void> {
  const { loadScenario } = await import('../sim/scenario/load.js');
  const plan = await loadScenario(file, seed === undefined ? undefined : parseSeed(seed));
  const verdict = await (live ? playLive(plan) : playVirtual(plan));
  const { summarize } = await import('../sim/summary.js');
  const facts = { seed: plan.seed, live, durationMs: plan.durationMs, graceMs: plan.graceMs };
  process.stdout.write(`${json ? JSON.stringify({ ...facts, ...verdict }) : summarize(plan, verdict, live)}\n`);
  if (!verdict.ok) process.exitCode = EXIT_PROMISE_BROKEN;
}

function parseSeed(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new EsperantoError('invalid_argument', `--seed is ${quote(text)}. Give a whole number below 2^53, like 42.`);
}

async function playVirtual(plan: Plan): Promise<Verdict> {
  const { runVirtual } = await import('../sim/virtual/run-virtual.js');
  return runVirtual(plan);
}

async function playLive(plan: Plan): Promise<Verdict> {
  const { runLive } = await import('../sim/live/run-live.js');
  const interruption = new AbortController();
  const interrupt = (): void => interruption.abort();
  for (const signal of STOP_SIGNALS) process.once(signal, interrupt);
  try {
    return await runLive(plan, { signal: interruption.signal });
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}
