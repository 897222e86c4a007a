import { invalid } from '../../../shared/base/errors.js';
import { AppTranslator, type LogListener, type DeviceObservation } from '../apps/translator.js';
import type { Checker } from '../check/checker.js';
import { seconds } from '../check/judge.js';
import type { Observation } from '../check/trace.js';
import type { FindingListener, Verdict } from '../check/verdict.js';
import { diameterOf } from '../graph.js';
import type { LinkQuality } from '../link-quality.js';
import { complement, intersection, type MediatorDeath, type Plan, type Span, union, worstBackbone } from '../plan.js';

export interface RunOptions {
  /** Sees all that the checker sees. */
  readonly onObservation?: (observation: Observation) => void;
  readonly onFinding?: FindingListener;
  /** Gets the verdict so far of a run that an error stops once it has begun. The run then fails with that error. */
  readonly onStopped?: (verdict: Verdict) => void;
  /** Hears what apps log, which otherwise goes to stderr. */
  readonly onLog?: LogListener;
}

/** Where devices report to. */
export function observerFor(
  plan: Plan,
  checker: Checker,
  { onObservation, onLog = printLog }: RunOptions,
): (seen: DeviceObservation) => void {
  const observe = (observation: Observation): void => {
    checker.observe(observation);
    onObservation?.(observation);
  };
  const translator = new AppTranslator(plan, observe, onLog);
  return (seen) => translator.translate(seen);
}

export const printLog: LogListener = ({ atMs, device, text }) => {
  process.stderr.write(`${seconds(atMs).padStart(10)}  ${device}  ${text.replace(/\p{Cc}+/gu, ' ')}\n`);
};

/** How long mediators are given to find each other before devices register with them. */
export function meshingMs(plan: Plan): number {
  const { delayMs, jitterMs } = worstBackbone(plan);
  return 1_000 + 10 * (delayMs + jitterMs) * diameterOf(plan.domains);
}

/** A network and mediators that can be made to fail, virtual or real. All of it works until told otherwise. */
export interface FaultControls {
  /** The plan's time. */
  now(): number;
  until(atMs: number): Promise<void>;
  setAccess(device: string, domain: string, works: boolean): void;
  /** Without `link`, it is the domain's again. */
  setLink(device: string, domain: string, link: LinkQuality | undefined): void;
  setBackbone(domain: string, other: string, works: boolean): void;
  /** Crashes a mediator, or starts it again on its disk. */
  setMediator(domain: string, works: boolean, by?: MediatorDeath): void;
}

interface TimedChange {
  readonly atMs: number;
  readonly apply: () => void;
}

/** Coverage areas overlap, so that a handover can make the new connection before it breaks the old. */
const COVERAGE_BEFORE_MS = 100;
const COVERAGE_AFTER_MS = 1_000;
const POLL_MS = 100;
/** The longest wait for the deadlines of calls that show no sign of ending. */
const LONGEST_PATIENCE_MS = 120_000;

/** Gives each device the link of the area that it starts in. */
export function setFirstLinks({ devices }: Plan, controls: FaultControls): void {
  for (const { id, stays } of devices)
    if (stays[0]?.link !== undefined) controls.setLink(id, stays[0].domain, stays[0].link);
}

/** Runs the plan's outages and coverage from time 0, then waits until nothing more will happen. */
export async function runSchedule(plan: Plan, controls: FaultControls, checker: Checker): Promise<void> {
  const changes = [
    ...coverageChanges(plan, controls),
    ...linkChanges(plan, controls),
    ...outageChanges(plan, controls),
  ].sort((a, b) => a.atMs - b.atMs);
  for (const { atMs, apply } of changes) {
    if (atMs > plan.durationMs) break;
    if (atMs > controls.now()) await controls.until(atMs);
    apply();
  }
  await controls.until(plan.durationMs);

  while (checker.callsToEnd + checker.startsToCome + checker.apps.running.size > 0) {
    const patienceMs =
      plan.graceMs + (checker.callsToEnd > 0 ? Math.min(checker.longestWaitMs, LONGEST_PATIENCE_MS) : 0);
    if (controls.now() > Math.max(plan.durationMs, checker.lastProgressAtMs) + patienceMs) break;
    await controls.until(controls.now() + POLL_MS);
  }
  const stuck = plan.devices.find(({ id }) => checker.apps.running.has(id) && !checker.isWaiting(id));
  if (stuck !== undefined) {
    throw invalid(
      `The app ${stuck.app?.name} on ${stuck.id} has not returned, long after the run ended. Return once context.signal ` +
        'aborts, and await only the device and context.sleep: virtual time does not wait for timers, files or sockets.',
    );
  }
}

function changesFor(broken: Span, set: (works: boolean) => void): TimedChange[] {
  return [
    { atMs: broken.fromMs, apply: () => set(false) },
    { atMs: broken.toMs, apply: () => set(true) },
  ];
}

/** A device remembers the mediators that it has met, but reaches only the one whose coverage it is in. */
function coverageChanges({ devices, outages }: Plan, controls: FaultControls): TimedChange[] {
  const dark = new Map<string, Span[]>(devices.map(({ id }) => [id, []]));
  for (const outage of outages) if (outage.kind === 'device') dark.get(outage.device)?.push(outage);
  return devices.flatMap(({ id, stays }) =>
    [...new Set(stays.map(({ domain }) => domain))].flatMap((domain) => {
      const inRange = stays
        .filter((stay) => stay.domain === domain)
        .map(({ fromMs, toMs }) => ({ fromMs: fromMs - COVERAGE_BEFORE_MS, toMs: toMs + COVERAGE_AFTER_MS }));
      const covered = intersection(union(inRange), complement(dark.get(id) ?? []));
      return complement(covered).flatMap((gap) => changesFor(gap, (works) => controls.setAccess(id, domain, works)));
    }),
  );
}

/** A link changes just before its device arrives, so that the handshake crosses the new one. */
function linkChanges({ devices }: Plan, controls: FaultControls): TimedChange[] {
  return devices
    .filter(({ stays }) => stays.some(({ link }) => link !== undefined))
    .flatMap(({ id, stays }) =>
      stays.map(({ domain, link, fromMs }) => ({ atMs: fromMs - 1, apply: () => controls.setLink(id, domain, link) })),
    );
}

function outageChanges({ outages }: Plan, controls: FaultControls): TimedChange[] {
  return outages.flatMap((outage) => {
    if (outage.kind === 'device') return [];
    return changesFor(outage, (works) =>
      outage.kind === 'mediator'
        ? controls.setMediator(outage.domain, works, outage.by)
        : controls.setBackbone(outage.domain, outage.other, works),
    );
  });
}
