// The documented limits of the promises. Whatever is not named here excuses nothing.
import type { History, Life, Made, Start } from './history.js';
import type { Fault } from './schedule.js';

/** A step of the wall clock is noticed and written down within this, if the host is well. */
const ANCHORING_MS = 2_000;
/** A mediator that joins nobody is alone after a wipe, until another dials it. */
const RELINKING_MS = 3_000;
/** Timers are rounded up, and an outcome may wait for two commits of a state file. */
const DEADLINE_TOLERANCE_MS = 12;
/** The default of `causalWaitMs`, as documented. */
const CAUSAL_WAIT_MS = 2_000;
/** After a fault, mediators may take this long to dial each other again, and devices to send their events again. */
const AFTEREFFECT_MS = 15_000;
/** An event that is waited for may meet a slow link, disk or timer this many times. */
const STEPS_OF_A_WAIT = 4;

const keepsData = (history: History, host: string): boolean => !host.includes('@') || history.hasState(host);

/**
 * When a host started without what it had stored. Either its disk was wiped, or its clock had jumped ahead unnoticed,
 * which looks like a long time switched off.
 */
export function amnesiasOf(history: History, host: string): number[] {
  if (!keepsData(history, host)) return [];
  const lives = history.livesOf(host);
  const isHampered = history.faultsOf(host, 'disk', 'suspend', 'throttle').length > 0;
  const isUpAround = (atMs: number): boolean =>
    lives.some(({ bornAtMs, diedAtMs = Infinity }) => bornAtMs < atMs && diedAtMs > atMs + ANCHORING_MS);
  return history.faultsOf(host, 'wipe', 'step clock').flatMap((fault) => {
    const later = lives.map(({ bornAtMs }) => bornAtMs).filter((bornAtMs) => bornAtMs >= fault.atMs);
    if (fault.kind === 'step clock' && (fault.byMs < 0 || (!isHampered && isUpAround(fault.atMs)))) return [];
    return fault.kind === 'wipe' ? later.slice(0, 1) : later;
  });
}

export function hasForgotten(history: History, host: string, sinceMs: number, untilMs = Infinity): boolean {
  return amnesiasOf(history, host).some((atMs) => atMs >= sinceMs && atMs <= untilMs);
}

export function hasAnyMediatorForgotten(history: History, sinceMs: number): boolean {
  return history.schedule.domains.some((domain) => hasForgotten(history, domain, sinceMs));
}

/** Whether, at some time, no disk could tell of a device's process: none was left, or a wiped mediator knew of no other. */
export function isLifeForgotten(history: History, { host, bornAtMs }: Life, atMs: number): boolean {
  const witnesses = [...history.schedule.domains, ...(history.hasState(host) ? [host] : [])];
  const isFounderAlone = history.schedule.topology.some(
    ({ name, join }) => join.length === 0 && hasForgotten(history, name, Math.max(bornAtMs, atMs - RELINKING_MS), atMs),
  );
  return (
    (isFounderAlone && !history.hasState(host)) ||
    witnesses.every((witness) => hasForgotten(history, witness, bornAtMs, atMs))
  );
}

/** A store that restarts with its clock set back cannot know how long it was down, and counts that time as none. */
export function leaseEndOf(history: History, made: Made): number {
  const restartsMs = history.lives
    .filter(({ host, bornAtMs }) =>
      history
        .faultsOf(host, 'step clock', 'reboot into 1970')
        .some(
          (fault) =>
            keepsData(history, host) && fault.atMs <= bornAtMs && (fault.kind !== 'step clock' || fault.byMs < 0),
        ),
    )
    .map(({ bornAtMs }) => bornAtMs);
  return Math.max(made.atMs, ...restartsMs) + made.leaseMs;
}

/** A caller hears nothing while it is frozen, while its timers are held back, or before its slow disk has answered. */
export function latestEndOf(history: History, made: Made): number {
  const { style, atMs, leaseMs, timeoutMs = leaseMs } = made;
  const waitMs = style === 'take' ? timeoutMs + 30_000 : timeoutMs;
  let endMs = atMs + waitMs + DEADLINE_TOLERANCE_MS;
  const faults = history.faultsOf(made.from, 'suspend', 'throttle', 'disk');
  // Faults overlap, so each is tried again after the others have had their effect.
  for (let left = [...faults], wasDelayed = true; wasDelayed;) {
    const before = left.length;
    left = left.filter((fault) => {
      const overMs = fault.atMs + fault.forMs;
      const lagMs =
        fault.kind === 'throttle'
          ? fault.periodMs
          : fault.kind === 'disk' && history.hasState(made.from)
            ? 2 * fault.drive.delayMs
            : 0;
      if (fault.atMs > endMs || overMs + lagMs < atMs + waitMs) return true;
      endMs = (fault.kind === 'suspend' ? Math.max(endMs, overMs) : endMs + lagMs) + DEADLINE_TOLERANCE_MS;
      return false;
    });
    wasDelayed = left.length < before;
  }
  return endMs;
}

/** Whether a disk that may have held the only copy was lost. A sender that lives keeps its own until it is consumed. */
export function mayHaveLostOnlyCopy(history: History, made: Made): boolean {
  const isSenderGone = made.life.diedAtMs !== undefined;
  const isStored = made.outcome?.ok === true && made.until !== 'queued';
  if (isSenderGone && !isStored && hasForgotten(history, made.from, made.atMs)) return true;
  if (made.style === 'put' && hasForgotten(history, made.to, made.atMs)) return true;
  const mayEvict = history.schedule.devices.some(({ id, limits }) => id === made.from && 'outboxTuples' in limits);
  return (isSenderGone || mayEvict) && hasAnyMediatorForgotten(history, made.atMs);
}

export function mayBeRefused({ schedule }: History): boolean {
  return (
    [schedule, ...schedule.devices].some(({ limits }) => Object.keys(limits).length > 0) ||
    schedule.faults.some((fault) => fault.kind === 'disk' && fault.drive.delayMs === 0)
  );
}

/** For how long a fault can keep an event from one subscriber while others have it. No fault of a device can. */
function holdUpOf(fault: Fault): number {
  if (fault.host.includes('@')) return 0;
  switch (fault.kind) {
    case 'crash':
    case 'power cut':
    case 'wipe':
    case 'reboot into 1970':
      return Infinity;
    case 'degrade':
      return STEPS_OF_A_WAIT * (fault.changes.delayMs ?? 0);
    case 'throttle':
      return STEPS_OF_A_WAIT * fault.periodMs;
    case 'disk':
      return fault.drive.delayMs === 0 ? fault.forMs : STEPS_OF_A_WAIT * fault.drive.delayMs;
    case 'step clock':
      return 0;
    default:
      return fault.forMs;
  }
}

export function hasMediatorSuffered({ faults }: History, untilMs: number): boolean {
  return faults.some((fault) => fault.atMs <= untilMs && holdUpOf(fault) > 0);
}

/**
 * Whether the faults that an event met on its way add up to about `causalWaitMs`. The links' own delays may make up the
 * other half. An endless wait ends only for what a mediator lost when it stopped.
 */
export function canExplainOvertaking({ faults, schedule }: History, fromMs: number, untilMs: number): boolean {
  const met = faults.filter(({ atMs, forMs }) => atMs <= untilMs && atMs + forMs + AFTEREFFECT_MS >= fromMs);
  return met.reduce((sum, fault) => sum + holdUpOf(fault), 0) >= (schedule.limits.causalWaitMs ?? CAUSAL_WAIT_MS) / 2;
}

/** A publisher sends an event again after a break. It may then reach a subscriber that was not there, or had no room, before. */
export function mayBeSentAnew(event: Made, { life }: Start): boolean {
  return (life.connectedAtMs ?? life.bornAtMs) > event.atMs || life.dropped > 0;
}
