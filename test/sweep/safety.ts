// What must never happen, whatever the faults.
import {
  earliestTimeoutOf,
  hadBadDisk,
  hasDiedOfItself,
  hasForgotten,
  hasLost,
  latestEndOf,
  leaseEndOf,
  mayBePurged,
  mayBeRefused,
  mayBeReplaced,
  mayBeUnmarked,
  mayHaveMissedSubscriber,
  successorsInSlot,
  wipesOf,
} from './allowed-losses.js';
import { nameOf, type Breach, type History, type Made, type Outcome, type Start } from './history.js';
import { crossingDueAtMs } from './paths.js';
import { isDirect, levelOf } from './schedule.js';

/** Leases are whole milliseconds. */
const LEASE_TOLERANCE_MS = 1;
/** Within a haven a call takes two short hops, a few commits and perhaps a wait for a cancelled predecessor. */
const HAVEN_MS = 1_000;

type Check = (history: History, made: Made) => Iterable<Breach>;

const takesOf = (history: History, put: Made): Made[] =>
  [...history.calls.values()].filter(
    ({ style, outcome }) => style === 'take' && outcome?.ok && outcome.value === put.n,
  );

const once: Check = function* (history, made) {
  for (const [index, start] of made.starts.entries()) {
    const { life, atMs } = start;
    const earlier = made.starts
      .slice(0, index)
      .filter((other) => other.life.host === life.host && other.handler === start.handler);
    const what = `${life.name} started ${nameOf(made)}`;
    if (start.id !== made.starts[0]?.id) yield { rule: 'wrong result', detail: `${what} under another id` };
    if (earlier.some((other) => other.life === life && other.run === start.run))
      yield { rule: 'repeated', detail: `${what} twice` };
    else if (
      !start.redelivered &&
      earlier.some((other) => other.life === life || !mayBeUnmarked(history, made, other, start))
    ) {
      yield { rule: 'unmarked rerun', detail: `${what} again, and not as redelivered` };
    }
    const isAnswered =
      made.outcome?.ok && made.outcome.atMs < atMs && (made.style === 'reqres' || made.until === 'consumed');
    if (
      isDirect(made) &&
      isAnswered &&
      history.hasState(life.host) &&
      earlier.some(({ endedAtMs }) => endedAtMs !== undefined && !hasForgotten(history, life.host, endedAtMs, atMs))
    ) {
      yield { rule: 'rerun after answer', detail: `${what}, which its state file should show as consumed` };
    }
  }
};

const withinLease: Check = function* (history, made) {
  const endMs = leaseEndOf(history, made) + LEASE_TOLERANCE_MS;
  const uses = made.style === 'put' ? takesOf(history, made) : made.starts;
  for (const { life, atMs } of uses.filter(({ atMs }) => atMs > endMs)) {
    yield {
      rule: 'started after lease',
      detail: `${life.name} got ${nameOf(made)} ${(atMs - endMs).toFixed(1)} ms after its lease`,
    };
  }
};

const byDeadline: Check = function* (history, made) {
  const overMs = (made.outcome?.atMs ?? made.life.diedAtMs ?? history.now()) - latestEndOf(history, made);
  if (overMs > 0)
    yield {
      rule: 'past deadline',
      detail: `${nameOf(made)} was still open ${overMs.toFixed(1)} ms after its deadline`,
    };
};

const truthfulErrors: Check = function* (history, made) {
  const hasRun = made.starts.length > 0 || (made.style === 'put' && takesOf(history, made).length > 0);
  for (const outcome of [made.outcome, ...made.laterOutcomes, ...made.recalls]) {
    // A copy of the sender's file from before it gave the call up sends it after all.
    const isRevived =
      outcome !== undefined && wipesOf(history, made.from, outcome.atMs).some(({ backToMs }) => backToMs >= made.atMs);
    if (outcome?.ok === false && !outcome.mayHaveRun && hasRun && !isRevived) {
      yield {
        rule: 'wrong mayHaveRun',
        detail: `${nameOf(made)} failed with ${outcome.code} and mayHaveRun false, and ran`,
      };
    }
  }
  if (made.outcome?.ok !== false) return;
  const { code, atMs } = made.outcome;
  const hasCause =
    atMs >= (made.life.diedAtMs ?? Infinity) ||
    (code === 'cancelled' && made.isCancelled) ||
    (code === 'aborted' && (made.setAsideBy.length > 0 || mayBePurged(history, made))) ||
    (code === 'deadline_exceeded' && atMs >= earliestTimeoutOf(made)) ||
    mayBeRefused(history, made, code, atMs);
  if (!hasCause) yield { rule: 'wrong result', detail: `${nameOf(made)} failed with ${code} for no reason` };
};

const truthfulResults: Check = function* (history, made) {
  const wrong = (what: string): Breach => ({ rule: 'wrong result', detail: `${nameOf(made)} ${what}` });
  const isAnswerOf = (host: string, value: number | undefined): boolean =>
    made.starts.some(
      ({ serial, life, endedAtMs }) => serial === value && life.host === host && endedAtMs !== undefined,
    );
  for (const outcome of [made.outcome, ...made.laterOutcomes]) {
    if (outcome?.ok !== true) continue;
    if (made.style === 'reqres' && !isAnswerOf(made.to, outcome.value))
      yield wrong('got an answer that no handler gave');
    if (
      made.style === 'oneway' &&
      made.until === 'consumed' &&
      !mayBeReplaced(history, made) &&
      // A copy of the sender's file from before it cancelled the call takes the withdrawal's receipt for the call's.
      !(made.isCancelled && hasLost(history, made.from, made)) &&
      !made.starts.some(({ endedAtMs = Infinity }) => endedAtMs <= outcome.atMs)
    ) {
      yield wrong('was said to be consumed before any handler had ended');
    }
    if (made.style === 'take' && outcome.value !== undefined && history.calls.get(outcome.value)?.style !== 'put') {
      yield wrong('took a tuple that nobody wrote');
    }
  }
  for (const [index, { from, value }] of made.answers.entries()) {
    if (value !== undefined && !isAnswerOf(from, value)) yield wrong(`got an answer that ${from} did not give`);
    if (made.answers.findIndex((other) => other.from === from) < index) yield wrong(`got two answers from ${from}`);
  }
  if (made.isComplete === true) {
    for (const { host, bornAtMs, diedAtMs } of history.lives) {
      const wasThere = (bornAtMs < 0 || made.isEpilogue) && diedAtMs === undefined;
      const isListening = host.includes('@') && wasThere && !mayHaveMissedSubscriber(history, made);
      if (isListening && !made.answers.some(({ from }) => from === host)) yield wrong(`was complete without ${host}`);
    }
  }
};

const keptKeys: Check = function* (history, made) {
  const { from, outcome } = made;
  // A clock that jumps ahead can end a call's lease, but not yet the week for which its key is kept.
  const forgetful = made.forgottenBy.filter(({ bornAtMs }) => !hasForgotten(history, from, made.atMs, bornAtMs));
  if (forgetful.length > 0 && (made.starts.length > 0 || outcome?.ok)) {
    yield { rule: 'repeated', detail: `the key of ${nameOf(made)} was forgotten, so using it again would call again` };
  }
  if (outcome?.ok !== true || hadBadDisk(history, from, outcome.atMs) || hasLost(history, from, made)) return;
  // A write may resolve before it is consumed, and its key turns to failed if it then expires or is refused.
  const hasExpired = (later: Outcome): boolean =>
    (made.until === 'queued' || made.until === 'stored') &&
    !later.ok &&
    (made.isRefused ||
      (later.code === 'cancelled' && made.isCancelled) ||
      (later.code === 'aborted' && (made.setAsideBy.length > 0 || mayBePurged(history, made))) ||
      (later.code === 'deadline_exceeded' && later.atMs >= made.atMs + made.leaseMs));
  if (made.laterOutcomes.some((later) => (later.ok ? later.value !== outcome.value : !hasExpired(later)))) {
    yield { rule: 'wrong result', detail: `the key of ${nameOf(made)} gave another outcome after a restart` };
  }
};

const oneTaker: Check = function* (history, made) {
  const takes = made.style === 'put' ? takesOf(history, made) : [];
  const takenAtMs = takes.map(({ outcome }) => outcome?.atMs ?? 0);
  const isTakeForgotten = history.wipes.some(
    ({ host, atMs, backToMs }) =>
      host === made.to && atMs >= made.atMs && backToMs <= Math.min(...takenAtMs) && atMs <= Math.max(...takenAtMs),
  );
  if (takes.length > 1 && !isTakeForgotten) {
    yield { rule: 'two takers', detail: `the tuple of ${nameOf(made)} went to ${takes.map(nameOf).join(' and ')}` };
  }
};

const whileOthersSuffer: Check = function* (history, made) {
  const { haven, devices } = history.schedule;
  if (!isDirect(made) || made.isCancelled || !haven.includes(made.from) || !haven.includes(made.to)) return;
  if (mayBeReplaced(history, made)) return;
  const [from = '', to = ''] = [made.from, made.to].map((id) => devices.find((one) => one.id === id)?.domains[0]);
  const dueAtMs = from === to ? made.atMs + HAVEN_MS : crossingDueAtMs(history, from, to, made.atMs);
  const isPatient = made.atMs + Math.min(made.leaseMs, made.timeoutMs ?? Infinity) > dueAtMs;
  if (!isPatient || made.starts.some(({ atMs }) => atMs <= dueAtMs)) return;
  const what = `${nameOf(made)} did not start within ${(dueAtMs - made.atMs).toFixed(0)} ms`;
  yield from === to
    ? { rule: 'stalled locally', detail: `${what}, though its domain was well` }
    : { rule: 'stalled on a path', detail: `${what}, though a path led from ${from} to ${to}` };
};

/** Whether neither the receiver nor its mediator can know that the call was purged: one restarted, and the other lost its disk. */
function isPurgeForgotten(history: History, made: Made, successor: Start, { life, atMs }: Start): boolean {
  const { domains, purge } = history.schedule;
  const isRemembered = history.hasState(life.host) && !hasForgotten(history, life.host, successor.atMs, atMs);
  if (!mayBePurged(history, made) || life === successor.life || isRemembered) return false;
  return domains.some((domain) => wipesOf(history, domain, purge?.atMs ?? Infinity, atMs).length > 0);
}

const inOrder: Check = function* (history, made) {
  const firstAt = ({ starts }: Made, host: string): Start | undefined => starts.find(({ life }) => life.host === host);
  for (const later of history.calls.values()) {
    if (later.serial <= made.serial || later.from !== made.from || levelOf(later) !== levelOf(made)) continue;
    // A state file makes one sender of all the processes that use it.
    const isOneSender = later.life === made.life || (history.hasState(made.from) && !hasLost(history, made.from, made));
    if (isDirect(made) && isDirect(later) && made.to === later.to && isOneSender) {
      const [first, second] = [firstAt(made, made.to), firstAt(later, made.to)];
      // A receiver that skipped a cancelled or replaced call, and then crashed, may be given a copy from before that.
      const isSkipped = made.isCancelled || successorsInSlot(history, made).some(({ life }) => life === made.life);
      const isRevived = isSkipped && first?.redelivered === true && first.life !== second?.life;
      const isOutOfOrder = first !== undefined && second !== undefined && first.serial > second.serial;
      if (isOutOfOrder && !isRevived && !isPurgeForgotten(history, made, second, first)) {
        yield { rule: 'out of order', detail: `${nameOf(made)} first started after call ${later.n}` };
      }
    }
  }
};

/** Whatever their priorities, a process never starts a value after a newer one from the same process. */
const newestLast: Check = function* (history, made) {
  for (const newer of successorsInSlot(history, made).filter(({ life }) => life === made.life)) {
    // An agent sends the two in order, but does not hold one priority back until another has started.
    const isStale = ({ life, serial, atMs }: Start): boolean =>
      newer.starts.some((start) => {
        const isRace = history.hasProgram(life.host) && levelOf(newer) !== levelOf(made) && start.atMs >= atMs;
        return start.life === life && start.serial < serial && !isRace;
      });
    const stale = made.starts.find(isStale);
    if (stale !== undefined)
      yield {
        rule: 'out of order',
        detail: `${stale.life.name} started ${nameOf(made)} after call ${newer.n}, which replaces it`,
      };
  }
};

/** A call that is alone when its receiver dies of something else cannot be told from one that kills. */
const onlyTheCulprit: Check = function* (history, made) {
  if (made.killsAfterMs !== undefined) return;
  for (const { host, name } of made.setAsideBy) {
    if (!hasDiedOfItself(history, host, made.atMs))
      yield { rule: 'wrong letter', detail: `${name} set ${nameOf(made)} aside, which has killed nobody` };
  }
};

const CHECKS = [
  onlyTheCulprit,
  once,
  inOrder,
  newestLast,
  withinLease,
  byDeadline,
  truthfulErrors,
  truthfulResults,
  keptKeys,
  oneTaker,
  whileOthersSuffer,
];

export function safetyBreaches(history: History): Breach[] {
  return CHECKS.flatMap((check) => [...history.calls.values()].flatMap((made) => [...check(history, made)]));
}
