// What must happen once the faults have stopped.
import { addressOf } from './application.js';
import { hasAnyMediatorForgotten, hasForgotten, mayHaveLostOnlyCopy } from './excuses.js';
import { nameOf, type History, type Life, type Made, type Start } from './history.js';
import { isDirect, isEvent, isWrite, LONG_MS, wants } from './schedule.js';

const isLive = ({ diedAtMs }: Life): boolean => diedAtMs === undefined;
const hasEnded = ({ starts }: Made): boolean => starts.some(({ endedAtMs }) => endedAtMs !== undefined);

/** A tuple is owed if its lease lasts, and it was acknowledged or its sender is still there to send it. */
function isOwed(history: History, made: Made): boolean {
  const { outcome, laterOutcomes, life } = made;
  if (made.leaseMs < LONG_MS || made.isCancelled || outcome?.ok === false) return false;
  if (isLive(life)) return true;
  const isAcknowledged = [outcome, ...laterOutcomes].some((one) => one?.ok);
  return isAcknowledged && (made.until !== 'queued' || history.hasState(made.from));
}

/** Whether a tuple went with a lost disk, or must wait for one that did. */
function isCasualty(history: History, made: Made): boolean {
  return [...history.calls.values()].some(
    (other) =>
      other.serial <= made.serial &&
      other.from === made.from &&
      other.to === made.to &&
      (other.life === made.life || history.hasState(made.from)) &&
      mayHaveLostOnlyCopy(history, other),
  );
}

/** A write that resolved as `queued` may yet be refused, if the `expired` event says so. */
function withoutRefused(history: History, missing: readonly Made[]): Made[] {
  const refusals = [...history.refusals];
  return missing.filter((made) => {
    const index = refusals.findIndex(({ from, to }) => from === made.from && to === addressOf(made));
    return made.until !== 'queued' || index < 0 || refusals.splice(index, 1).length === 0;
  });
}

function missingCalls(history: History, owed: readonly Made[]): string[] {
  const missing = owed.filter((made) => isDirect(made) && !hasEnded(made) && !isCasualty(history, made));
  return withoutRefused(history, missing).map((made) => `${nameOf(made)} never ran to its end`);
}

/** A subscription ends with its process unless it is named, and is sure to be in force only if it was made while all was well. */
function missingEvents(history: History, owed: readonly Made[]): string[] {
  const events = owed.filter(
    (made) =>
      isEvent(made) &&
      (made.isEpilogue || !hasAnyMediatorForgotten(history, -Infinity)) &&
      !mayHaveLostOnlyCopy(history, made),
  );
  return history.lives.flatMap((life) => {
    if (!life.host.includes('@') || !isLive(life)) return [];
    const subscriptions = history.subscriptionsOf(life.host);
    const isMissing = (made: Made): boolean => {
      const wasThere = life.bornAtMs < 0 || made.isEpilogue;
      if (made.style !== 'publish') return wasThere && !made.starts.some((start) => start.life === life);
      return subscriptions.some((subscription) => {
        const { label, isNamed } = subscription;
        const isHandledBy = (start: Start): boolean =>
          start.handler === label &&
          (start.life === life || (isNamed && start.life.host === life.host && start.endedAtMs !== undefined));
        return (wasThere || isNamed) && wants(subscription, made) && !made.starts.some(isHandledBy);
      });
    };
    const missing = withoutRefused(history, events.filter(isMissing));
    const told = subscriptions.some(({ isNamed }) => isNamed) ? history.livesOf(life.host) : [life];
    const dropped = told.reduce((sum, one) => sum + one.dropped, 0);
    if (missing.length <= dropped) return [];
    return [`${life.name} was told of ${dropped} dropped events, and missed ${missing.map(nameOf).join(', ')}`];
  });
}

/** The tuples that should still be in the shared space, unless a take whose answer nobody saw removed them. */
export function untakenTuples(history: History): Made[] {
  const calls = [...history.calls.values()];
  const taken = new Set(calls.map(({ style, outcome }) => style === 'take' && outcome?.ok && outcome.value));
  const puts = calls.filter((made) => made.style === 'put' && isOwed(history, made) && !taken.has(made.n));
  return withoutRefused(
    history,
    puts.filter((made) => !isCasualty(history, made)),
  );
}

function missingTuples(history: History): string[] {
  const untaken = untakenTuples(history);
  const blindTakes = [...history.calls.values()].filter(
    ({ style, outcome, life }) =>
      style === 'take' && (outcome === undefined ? !isLive(life) : !outcome.ok && outcome.mayHaveRun),
  );
  return untaken.length > blindTakes.length ? [`no take found ${untaken.map(nameOf).join(', ')}`] : [];
}

/** A reply or a receipt may die with a receiver that has no state file, and the caller then waits until its deadline. */
function missingOutcomes(history: History, owed: readonly Made[]): string[] {
  const mayStayOpen = (made: Made): boolean => {
    if (isWrite(made) && made.until !== 'consumed') return false;
    if (isCasualty(history, made) || isEvent(made)) return isEvent(made) ? history.faults.length > 0 : true;
    if (made.style !== 'reqres' || made.starts.every(({ life }) => isLive(life))) return false;
    return (
      !history.hasState(made.to) ||
      hasForgotten(history, made.to, made.atMs) ||
      hasAnyMediatorForgotten(history, made.atMs)
    );
  };
  return owed
    .filter((made) => made.outcome === undefined && isLive(made.life) && !mayStayOpen(made))
    .map((made) => `${nameOf(made)} never resolved`);
}

/** All that is owed and has not happened yet. */
export function debtsOf(history: History): string[] {
  const owed = [...history.calls.values()].filter((made) => isOwed(history, made));
  return [
    ...missingCalls(history, owed),
    ...missingEvents(history, owed),
    ...missingTuples(history),
    ...missingOutcomes(history, owed),
  ];
}
