import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { formatDuration, parseDuration } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { AdminClient, type AdminFlags } from './admin-client.js';
import { counted, printable, printResult } from './terminal.js';

export interface DrainFlags extends AdminFlags {
  to?: string;
  timeout: string;
  cancel?: boolean;
}

const POLL_MS = 100;
const PROGRESS_MS = 1_000;
const STILL_DRAINING = 'The mediator goes on draining; "esperanto drain --cancel" ends that.';

const reportShape = z.object({
  domain: z.string(),
  state: z.string(),
  left: z.object({ devices: z.number(), absentDevices: z.number(), tuples: z.number(), deadLetters: z.number() }),
  stays: z.object({ spaceTuples: z.number(), retainedEvents: z.number() }),
  obstacles: z.array(
    z.object({ cause: z.string(), count: z.number(), names: z.array(z.string()), message: z.string() }),
  ),
  separates: z.array(z.array(z.string())),
  standbys: z.number(),
});

type Report = z.infer<typeof reportShape>;

export async function drain(flags: DrainFlags): Promise<void> {
  const client = AdminClient.for(flags);
  const timeoutMs = parseDuration(flags.timeout, '--timeout');
  if (flags.cancel === true) {
    const report = await client.json('/drain/cancel', reportShape, '');
    return printResult(flags, report, [
      `${report.domain} takes devices again. Those that have left stay where they are.`,
    ]);
  }
  const query = flags.to === undefined ? '' : `?${new URLSearchParams({ to: flags.to.trim() }).toString()}`;
  let report = await client.json(`/drain${query}`, reportShape, '');
  const untilMs = performance.now() + timeoutMs;
  for (let shown = { text: '', atMs: -Infinity }; report.state === 'draining' && performance.now() < untilMs;) {
    const text = `Draining ${report.domain}: ${describeLeft(report)} left.`;
    if (flags.json !== true && text !== shown.text && performance.now() >= shown.atMs + PROGRESS_MS) {
      process.stderr.write(`${printable(text)}\n`);
      shown = { text, atMs: performance.now() };
    }
    await sleep(POLL_MS);
    report = await client.json('/drain', reportShape);
  }
  printResult(flags, report, describe(report));
  if (report.state === 'drained') return;
  if (report.state === 'serving')
    throw new EsperantoError('cancelled', 'The drain was cancelled, or the mediator restarted. Run it again.');
  throw report.state === 'blocked'
    ? new EsperantoError('failed_precondition', `Not everything could leave. ${STILL_DRAINING}`)
    : new EsperantoError('deadline_exceeded', `Not drained after ${formatDuration(timeoutMs)}. ${STILL_DRAINING}`);
}

function describe(report: Report): string[] {
  const { domain, state, stays, obstacles, separates, standbys } = report;
  const lines = [
    state === 'drained' ? `${domain} is drained, and can be stopped.` : `${domain} still has ${describeLeft(report)}.`,
    ...obstacles.map(({ count, names, message }) => {
      const more = count > names.length ? ` and ${count - names.length} more` : '';
      return `${names.join(', ')}${more}: ${message}`;
    }),
  ];
  if (stays.spaceTuples + stays.retainedEvents > 0) {
    const kept = `${counted(stays.spaceTuples, 'tuple')} in its shared space and ${counted(stays.retainedEvents, 'retained event')}`;
    lines.push(`${kept} stay with the domain, and are out of reach while no mediator serves it.`);
  }
  if (separates.length > 0) {
    const groups = separates.map((group) => group.join(', ')).join(' | ');
    lines.push(`These reach each other only through ${domain}, and are apart while no mediator serves it: ${groups}`);
  }
  if (standbys > 0) lines.push('When it stops, a standby takes over the domain with all that is left.');
  return lines;
}

function describeLeft({ left: { devices, absentDevices, tuples, deadLetters } }: Report): string {
  const letters = deadLetters > 0 ? `, ${counted(deadLetters, 'dead letter')}` : '';
  return `${counted(devices, 'connected device')}, ${counted(absentDevices, 'absent device')}${letters} and ${counted(tuples, 'tuple')}`;
}
