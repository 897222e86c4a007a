// The documented limits of the promises. Each excuses only a tuple that a fault can have touched: on the host that the
// fault befell, and while it did. Whatever is not named here excuses nothing.
import type { History, Life, Made, Start, Step, Wipe } from './history.js';
import { isDirect, isEvent, levelOf, LONG_MS, STRICT, type Fault } from './schedule.js';

/** A step of the wall clock is noticed and written down within this, if the host is well. */
const ANCHORING_MS = 2_000;
/** A change that nobody waits for is committed within this, on a sound disk. */
const COMMIT_MS = 500;
/** A disk that has failed is tried again, and its refusals have reached their senders, within this. */
const DISK_RETRY_MS = 3_000;
/** A mediator that joins nobody is alone after a wipe, until another dials it. */
const RELINKING_MS = 3_000;
/** Timers are rounded up, and an outcome may wait for two commits of a state file. */
const DEADLINE_TOLERANCE_MS = 12;
/** An event looks older than it is by the delay of each hop, and this covers those of a path without faults. */
const AGE_ERROR_MS = 1_000;
/** The default of `causalWaitMs`, as documented. */
const CAUSAL_WAIT_MS = 2_000;
/** After a fault, mediators may take this long to dial each other again, and devices to send their events again. */
const AFTEREFFECT_MS = 15_000;
/** An event that is waited for may meet a slow link, disk or timer this many times. */
const STEPS_OF_A_WAIT = 4;

const isMediator = (host: string): boolean => !host.includes('@');
const overlaps = ({ atMs, forMs }: Fault, fromMs: number, untilMs: number): boolean =>
  atMs <= untilMs && atMs + forMs >= fromMs;

function isHampered(history: History, host: string, fromMs: number, untilMs: number): boolean {
  const faults = history.faultsOf(host, 'disk', 'suspend', 'throttle');
  return faults.some((fault) => overlaps(fault, fromMs - DISK_RETRY_MS, untilMs));
}

/** Whether the host's disk was full, or failing, at about that time. */
export function hadBadDisk(history: History, host: string, atMs: number, how?: 'isFull' | 'isFailing'): boolean {
  return history.faultsOf(host, 'disk').some((fault) => {
    if (fault.kind !== 'disk' || !overlaps(fault, atMs - DISK_RETRY_MS, atMs)) return false;
    return how === undefined ? fault.drive.isFull || fault.drive.isFailing : fault.drive[how];
  });
}

/** Whether what the host did at `atMs` may not have been on its disk yet at `byMs`. */
export function mayBeUncommitted(history: History, host: string, atMs: number, byMs: number): boolean {
  return byMs - atMs < COMMIT_MS || isHampered(history, host, atMs, atMs + COMMIT_MS);
}

/** The wipes and restores of the host, up to `untilMs`, that took from its disk what it did at `atMs`. */
export function wipesOf(history: History, host: string, atMs: number, untilMs = Infinity): Wipe[] {
  return history.wipes.filter(
    (wipe) =>
      wipe.host === host &&
      wipe.atMs >= atMs &&
      wipe.atMs <= untilMs &&
      mayBeUncommitted(history, host, atMs, wipe.backToMs),
  );
}

export function hasForgotten(history: History, host: string, atMs: number, untilMs = Infinity): boolean {
  return wipesOf(history, host, atMs, untilMs).length > 0;
}

/** Whether the process found its clock ahead by a step that none before it had written down. It takes that for time off. */
function hasJumped(history: History, { host, bornAtMs }: Life): boolean {
  return history.faultsOf(host, 'step clock').some((step) => {
    if (step.kind !== 'step clock' || step.byMs < 0 || step.atMs > bornAtMs) return false;
    const isUndone = history.wipes.some(
      (wipe) => wipe.host === host && wipe.atMs <= bornAtMs && wipe.backToMs < step.atMs + ANCHORING_MS,
    );
    const wasNoticed = history.livesOf(host).some((life) => {
      const untilMs = Math.max(step.atMs, life.bornAtMs) + ANCHORING_MS;
      return untilMs < Math.min(life.diedAtMs ?? Infinity, bornAtMs) && !isHampered(history, host, step.atMs, untilMs);
    });
    return isUndone || !wasNoticed;
  });
}

/** Whether the tuple, or its reply, may have been on the disk that the process started with. */
function foundOnDisk(history: History, life: Life, made: Made): boolean {
  if (isMediator(life.host) && life.stored.has(made.id)) return true;
  const isKeeper = isMediator(life.host) ? made.style === 'put' && made.to === life.host : history.hasState(life.host);
  const hasHandled = life.host === made.from || made.starts.some((start) => start.life.host === life.host);
  return isKeeper && made.atMs < life.bornAtMs && (isMediator(life.host) || hasHandled);
}

/** Whether the host had the tuple, or its reply, on its disk and lost it: to a wipe, or to a clock that jumped ahead. */
export function hasLost(history: History, host: string, made: Made): boolean {
  const isKeeper = isMediator(host) ? made.style === 'put' && made.to === host : history.hasState(host);
  const hadSinceMs = host === made.from ? made.atMs : arrivalsOf(made, host).at(0)?.atMs;
  const isWiped = (wipe: Wipe): boolean =>
    wipe.stored.has(made.id) || (isKeeper && hadSinceMs !== undefined && hadSinceMs <= wipe.atMs);
  return (
    history.wipes.some((wipe) => wipe.host === host && isWiped(wipe)) ||
    history.livesOf(host).some((life) => foundOnDisk(history, life, made) && hasJumped(history, life))
  );
}

export function hasMediatorLost(history: History, made: Made): boolean {
  return history.schedule.domains.some((domain) => hasLost(history, domain, made));
}

const DEATHS: readonly Fault['kind'][] = [
  'crash',
  'power cut',
  'wipe',
  'restore',
  'close',
  'program dies',
  'reboot into 1970',
  'reboot with the date',
];

/** Whether a process of the host ended since then, or was closing, by no call's doing. */
export function hasDiedOfItself(history: History, host: string, sinceMs: number): boolean {
  return history.faults.some(
    (fault) =>
      fault.host === host &&
      DEATHS.includes(fault.kind) &&
      overlaps(fault, sinceMs, Infinity) &&
      !history.killings.has(fault),
  );
}

/** A letter is on the disk of a mediator that the call, or a report of it, has reached. While that is full it is in memory. */
export function mayHaveLostLetter(history: History, made: Made): boolean {
  const visited = [made.from, made.to].flatMap((id) => history.livesOf(id)).flatMap(({ domains }) => domains);
  return history.schedule.domains.some((domain) => {
    if (!visited.includes(domain) && arrivalsOf(made, domain).length === 0) return false;
    const later = history.livesOf(domain).filter(({ bornAtMs }) => bornAtMs > made.atMs);
    const wasFull = history.faultsOf(domain, 'disk').some((fault) => fault.kind === 'disk' && fault.drive.isFull);
    const isWiped = history.wipes.some(({ host, atMs }) => host === domain && atMs >= made.atMs);
    return isWiped || (wasFull && later.length > 0);
  });
}

/** A call looks older than it is, so a purge can also take one that was made just after it. */
export function mayBePurged({ schedule: { purge } }: History, made: Made): boolean {
  return purge !== undefined && isDirect(made) && made.to === purge.device && made.atMs <= purge.atMs + AGE_ERROR_MS;
}

export function arrivalsOf({ trail }: Made, host: string): Step[] {
  return trail.filter((step) => step.what === 'arrived' && step.host === host && !step.isReply);
}

/** Whether, at some time, no disk could tell of a device's process: none was left, or a wiped mediator knew of no other. */
function isLifeForgotten(history: History, { host, bornAtMs }: Life, atMs: number): boolean {
  const isWiped = (witness: string, sinceMs: number): boolean =>
    wipesOf(history, witness, sinceMs, atMs).some(({ backToMs }) => !isMediator(witness) || backToMs === -Infinity);
  const isFounderAlone = history.schedule.topology.some(
    ({ name, join }) =>
      join.length === 0 &&
      isWiped(name, bornAtMs) &&
      history.livesOf(name).some((life) => life.bornAtMs <= atMs && life.bornAtMs >= atMs - RELINKING_MS),
  );
  const isFileGone = !history.hasState(host) || isWiped(host, bornAtMs);
  return isFileGone && (isFounderAlone || history.schedule.domains.every((domain) => isWiped(domain, bornAtMs)));
}

/** A file from before a start knows of it only through a mediator that heard of it, kept it and could be reached. */
function isStartForgotten(history: History, made: Made, earlier: Start, rerun: Start): boolean {
  const { host } = earlier.life;
  const isRolledBack = wipesOf(history, host, earlier.atMs, rerun.atMs).some(({ backToMs }) => backToMs > -Infinity);
  const witnesses = made.trail.filter(
    ({ what, peer, atMs }) => what === 'heard started' && peer === host && atMs < rerun.life.bornAtMs,
  );
  const isOutOfReach = (witness: Step): boolean =>
    history.faults.some(
      (fault) =>
        holdUpOf(fault) > 0 &&
        (fault.host === witness.host || !rerun.life.domains.every((domain) => domain === witness.host)) &&
        overlaps(fault, Math.min(witness.atMs, rerun.atMs - AFTEREFFECT_MS), rerun.atMs),
    );
  return isRolledBack && witnesses.every(isOutOfReach);
}

export function mayBeUnmarked(history: History, made: Made, earlier: Start, rerun: Start): boolean {
  return isLifeForgotten(history, earlier.life, rerun.atMs) || isStartForgotten(history, made, earlier, rerun);
}

/** A host that restarts with a clock that has been set back cannot know how long it was down, and counts that as none. */
export function leaseEndOf(history: History, made: Made): number {
  const isInDoubt = ({ host, bornAtMs }: Life): boolean =>
    history
      .faultsOf(host, 'step clock', 'reboot into 1970')
      .some((fault) => fault.atMs <= bornAtMs && (fault.kind !== 'step clock' || fault.byMs < 0));
  const restarts = history.lives.filter((life) => isInDoubt(life) && foundOnDisk(history, life, made));
  return Math.max(made.atMs, ...restarts.map(({ bornAtMs }) => bornAtMs)) + made.leaseMs;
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

/** Whether the sender had let go of its copy, or could not have sent it again. */
function hasNoCopy(history: History, made: Made): boolean {
  const { from, life, style } = made;
  const isGone = history.hasState(from) ? hasLost(history, from, made) : life.diedAtMs !== undefined;
  // Only a later write into a full outbox evicts, and then only what its caller does not wait for.
  const limit = history.limitsOf(from).outboxTuples ?? Infinity;
  const mayBeEvicted =
    limit < Infinity && (life.diedAtMs !== undefined || (style !== 'reqres' && made.until !== 'consumed'));
  return isGone || mayBeEvicted || isEvent(made) || cannotBeSentAgain(history, made);
}

/** The writes that were made after this one, by the same device to the same address under the same key. */
export function successorsInSlot(history: History, made: Made): Made[] {
  if (made.replace === undefined) return [];
  return [...history.calls.values()].filter(
    ({ serial, id, from, style, to, replace }) =>
      serial > made.serial &&
      id !== '' &&
      from === made.from &&
      style === made.style &&
      to === made.to &&
      replace === made.replace,
  );
}

/** A write that its sender knew to be stored gives way only to one that has left the device too. */
export function mayBeReplaced(history: History, made: Made): boolean {
  const isStoredBefore = ({ atMs }: Made): boolean =>
    made.until === 'stored' && made.outcome?.ok === true && made.outcome.atMs < atMs;
  return successorsInSlot(history, made).some(
    (newer) => !isStoredBefore(newer) || newer.trail.some(({ what }) => what === 'arrived'),
  );
}

/** Whether a disk that may have held the only copy was lost. */
export function mayHaveLostOnlyCopy(history: History, made: Made): boolean {
  const isStored = made.outcome?.ok === true && made.until !== 'queued';
  if (!isStored && hasLost(history, made.from, made)) return true;
  if (made.style === 'put' && hasLost(history, made.to, made)) return true;
  return hasNoCopy(history, made) && hasMediatorLost(history, made);
}

/**
 * Whether the event was matched by a mediator that had lost its disk, and may not yet have heard again who subscribes.
 */
export function mayHaveMissedSubscriber(history: History, event: Made): boolean {
  return event.trail.some(({ what, host, peer, isReply, atMs }) => {
    if (what !== 'arrived' || isReply || peer !== event.from || event.isEpilogue) return false;
    const wipedAtMs = history.wipes.findLast((wipe) => wipe.host === host && wipe.atMs <= atMs)?.atMs;
    if (wipedAtMs === undefined) return false;
    return !history.wellAtMs.some((wellMs) => wellMs > wipedAtMs && wellMs + RELINKING_MS < atMs);
  });
}

/** A mediator whose clock jumps ahead ends the subscriptions of a device that is away, until that device is back. */
export function mayHaveLapsed(history: History, event: Made, device: string): boolean {
  const matchedAtMs = event.trail.find(({ what, peer }) => what === 'arrived' && peer === event.from)?.atMs ?? Infinity;
  return history.lives.some(
    (life) =>
      isMediator(life.host) &&
      life.bornAtMs <= matchedAtMs &&
      hasJumped(history, life) &&
      history.livesOf(device).some(({ domains }) => domains.includes(life.host)) &&
      !history.wellAtMs.some((wellMs) => wellMs > life.bornAtMs && wellMs + RELINKING_MS < matchedAtMs),
  );
}

/** A sender hears what became of a stored call by sending it again, which a stricter mediator does not let it. */
export function cannotBeSentAgain(history: History, made: Made): boolean {
  return made.trail.some((step) => isRefusedAsTooMuch(history, made, step));
}

function isRefusedAsTooMuch(history: History, made: Made, { what, peer, isReply }: Step): boolean {
  return what === 'heard refused' && !isReply && peer === history.schedule.strict?.domain && isTooMuch(history, made);
}

function isTooMuch({ schedule: { strict } }: History, { leaseMs, bytes = 0, isRestricted }: Made): boolean {
  if (strict?.about === 'size') return bytes >= STRICT.tupleBytes;
  return strict?.about === 'lease' ? leaseMs > STRICT.leaseMs : isRestricted === true;
}

/** Whether so many other tuples for the same receiver had come to the mediator that they can have filled a mailbox. */
function mayHaveFilledMailbox(history: History, made: Made, domain: string, atMs: number): boolean {
  const limit = history.schedule.limits.mailboxTuples ?? Infinity;
  const rivals = [...history.calls.values()].filter(
    (other) =>
      other.to === made.to &&
      levelOf(other) <= levelOf(made) &&
      arrivalsOf(other, domain).some((step) => step.atMs <= atMs),
  );
  // A take is up to three calls to its space. A copy that is sent again counts beside the stored one for a moment.
  const copiesOf = (other: Made): number => Math.min(2, arrivalsOf(other, domain).length) - Number(other === made);
  // A sender that has nothing there has a quarter more room.
  const hasOwn = made.style === 'take' || rivals.some((other) => other.from === made.from && copiesOf(other) > 0);
  const room = hasOwn ? limit : 1.25 * limit;
  return rivals.reduce((sum, other) => sum + (other.style === 'take' ? 3 : 1) * copiesOf(other), 0) >= room;
}

/** Whether some host had a reason, at the time, to turn this very tuple down with that code. */
export function mayBeRefused(history: History, made: Made, code: string, atMs: number): boolean {
  const { strict } = history.schedule;
  const { from, life, style } = made;
  const how = code === 'resource_exhausted' ? 'isFull' : code === 'unavailable' ? 'isFailing' : undefined;
  const writtenAtMs = style === 'take' ? atMs : made.atMs;
  if (how !== undefined && history.hasState(from)) {
    if ([writtenAtMs, atMs].some((momentMs) => hadBadDisk(history, from, momentMs, how))) return true;
  }
  if (code === 'resource_exhausted') {
    const limit = history.limitsOf(from).outboxTuples ?? Infinity;
    // A device that is slowed down refuses a call that has little time.
    const isPressed = Math.min(made.leaseMs, made.timeoutMs ?? LONG_MS) < LONG_MS && made.replace === undefined;
    if (made.id === '' && isPressed && history.schedule.overload !== undefined) return true;
    if (made.id === '' ? made.outboxLoad >= limit : style === 'take' && limit < Infinity) return true;
    // A device goes by the size limit of the mediator that last welcomed it.
    if (made.id === '' && strict?.about === 'size' && made.domain === strict.domain && isTooMuch(history, made))
      return true;
  }
  const strictCode = strict?.about === 'policy' ? 'permission_denied' : 'resource_exhausted';
  // The second call of a take has no trail of its own.
  const refusals =
    style === 'take'
      ? [made.to, ...life.domains].map((peer): Step => ({
          what: 'heard refused',
          host: from,
          peer,
          isReply: false,
          atMs,
        }))
      : made.trail;
  return refusals.some((step) => {
    const { what, peer, isReply } = step;
    if (what !== 'heard refused' || isReply || peer === undefined || step.atMs > atMs) return false;
    // A refusal that a device hears on waking was given as it fell asleep.
    const sleep = history.faultsOf(step.host, 'suspend').find((fault) => overlaps(fault, step.atMs - 1, step.atMs));
    const givenAtMs = sleep === undefined ? [step.atMs] : [step.atMs, sleep.atMs];
    return (
      (code === strictCode && isRefusedAsTooMuch(history, made, step)) ||
      (how !== undefined && givenAtMs.some((momentMs) => hadBadDisk(history, peer, momentMs, how))) ||
      (code === 'resource_exhausted' && mayHaveFilledMailbox(history, made, peer, step.atMs))
    );
  });
}

/** When a call may first say that its time is up. Only a write without a timeout has none but its lease. */
export function earliestTimeoutOf({ atMs, leaseMs, timeoutMs = LONG_MS }: Made): number {
  return atMs + Math.min(leaseMs, timeoutMs) - 1;
}

/** For how long a fault can keep an event from one subscriber while others have it. No fault of a device can. */
function holdUpOf(fault: Fault): number {
  if (fault.host.includes('@')) return 0;
  switch (fault.kind) {
    case 'crash':
    case 'power cut':
    case 'wipe':
    case 'restore':
    case 'reboot into 1970':
    case 'reboot with the date':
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

export function hasMediatorSuffered({ faults }: History, fromMs: number, untilMs: number): boolean {
  return faults.some((fault) => holdUpOf(fault) > 0 && overlaps(fault, fromMs - AFTEREFFECT_MS, untilMs));
}

/**
 * Whether the faults that an event met on its way add up to about `causalWaitMs`. The links' own delays may make up the
 * other half. An endless wait ends only for what a mediator lost when it stopped.
 */
export function canExplainOvertaking({ faults, schedule }: History, fromMs: number, untilMs: number): boolean {
  const met = faults.filter((fault) => overlaps(fault, fromMs - AFTEREFFECT_MS, untilMs));
  return met.reduce((sum, fault) => sum + holdUpOf(fault), 0) >= (schedule.limits.causalWaitMs ?? CAUSAL_WAIT_MS) / 2;
}

/**
 * A publisher sends an event again after a break. It may then reach a subscriber that was not there or had no room before,
 * or whose first copy ran out of a very short lease on a slower path.
 */
export function mayBeSentAnew(event: Made, { life, atMs }: Start): boolean {
  const hasOverflowed = life.drops.some(
    (drop) => drop.reason === 'overflow' && drop.atMs >= event.atMs - AGE_ERROR_MS && drop.atMs <= atMs,
  );
  const isResent =
    event.trail.filter(({ what, peer, isReply }) => what === 'arrived' && peer === event.from && !isReply).length > 1;
  return (
    (life.connectedAtMs ?? life.bornAtMs) > event.atMs || hasOverflowed || (isResent && event.leaseMs < AGE_ERROR_MS)
  );
}
