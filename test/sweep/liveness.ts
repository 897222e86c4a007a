// What must happen once the faults have stopped.
import {
  arrivalsOf,
  cannotBeSentAgain,
  hasLost,
  hasMediatorLost,
  mayBePurged,
  mayBeReplaced,
  mayHaveLapsed,
  mayHaveLostLetter,
  mayHaveLostOnlyCopy,
  mayHaveMissedSubscriber,
} from './allowed-losses.js';
import { nameOf, type History, type Life, type Made, type Start } from './history.js';
import { isDirect, isEvent, isWrite, levelOf, LONG_MS, wants } from './schedule.js';

/** A process that is closing goes on for at most this long. */
const CLOSING_MS = 12_000;

const isLive = ({ diedAtMs }: Life): boolean => diedAtMs === undefined;
const hasEnded = ({ starts }: Made): boolean => starts.some(({ endedAtMs }) => endedAtMs !== undefined);

/** A tuple is owed if its lease lasts, and it was acknowledged or its sender is still there to send it. */
function isOwed(history: History, made: Made): boolean {
  const { outcome, life } = made;
  if (made.leaseMs < LONG_MS || made.isCancelled || outcome?.ok === false || mayBeReplaced(history, made)) return false;
  // A write that resolved as `queued` may yet be refused. One that was stored may not.
  if (made.isRefused && made.until === 'queued') return false;
  return isLive(life) || isAcknowledged(history, made);
}

function isAcknowledged(history: History, { outcome, laterOutcomes, until, from }: Made): boolean {
  return [outcome, ...laterOutcomes].some((one) => one?.ok) && (until !== 'queued' || history.hasState(from));
}

/** Whether a tuple went with a lost disk, or must wait for one that did. */
function isCasualty(history: History, made: Made): boolean {
  return [...history.calls.values()].some(
    (other) =>
      other.serial <= made.serial &&
      other.from === made.from &&
      other.to === made.to &&
      levelOf(other) === levelOf(made) &&
      (other.life === made.life || history.hasState(made.from)) &&
      mayHaveLostOnlyCopy(history, other),
  );
}

function missingCalls(history: History, owed: readonly Made[]): string[] {
  const isPurged = (made: Made): boolean =>
    mayBePurged(history, made) && (made.causesOfDeath.includes('purged') || mayHaveLostLetter(history, made));
  const missing = owed.filter(
    (made) =>
      isDirect(made) &&
      !hasEnded(made) &&
      made.setAsideBy.length === 0 &&
      !isCasualty(history, made) &&
      !isPurged(made),
  );
  return missing.map((made) => `${nameOf(made)} never ran to its end`);
}

/** The handlers of a device that the event is for. */
function handlersFor(history: History, event: Made, device: string): string[] {
  if (event.style !== 'publish') return [event.style === 'group' ? 'peer' : 'listener'];
  return history
    .subscriptionsOf(device)
    .flatMap((subscription) => (wants(subscription, event) ? subscription.label : []));
}

function isMatchedFor(history: History, event: Made, device: string): boolean {
  return (
    isEvent(event) &&
    !mayHaveLostOnlyCopy(history, event) &&
    !mayHaveMissedSubscriber(history, event) &&
    !mayHaveLapsed(history, event, device)
  );
}

const toldOf = (lives: readonly Life[], reason: string): number =>
  lives.flatMap(({ drops }) => drops).reduce((sum, drop) => sum + (drop.reason === reason ? drop.count : 0), 0);

/** A subscription is sure to be in force if it was made while all was well, and its process or its name has lasted. */
function missingEvents(history: History, owed: readonly Made[]): string[] {
  return history.lives.flatMap((life) => {
    if (!life.host.includes('@') || !isLive(life)) return [];
    const isMissing = (made: Made): boolean =>
      handlersFor(history, made, life.host).some((handler) => {
        const isLasting = history.outlivesProcess(life.host, handler);
        const isHandledBy = (start: Start): boolean =>
          start.handler === handler &&
          start.wait === undefined &&
          (start.life === life || (isLasting && start.life.host === life.host && start.endedAtMs !== undefined));
        return (life.bornAtMs < 0 || made.isEpilogue || isLasting) && !made.starts.some(isHandledBy);
      });
    const isSetAside = ({ setAsideBy }: Made): boolean => setAsideBy.some(({ host }) => host === life.host);
    const missing = owed.filter(
      (made) => isMatchedFor(history, made, life.host) && isMissing(made) && !isSetAside(made),
    );
    const dropped = history.schedule.limits.mailboxTuples ? toldOf(history.livesOf(life.host), 'overflow') : 0;
    if (missing.length <= dropped) return [];
    return [`${life.name} was told of ${dropped} dropped events, and missed ${missing.map(nameOf).join(', ')}`];
  });
}

/** What was stored for a subscription that died with its process is counted to the process after it. */
function missingDrops(history: History, owed: readonly Made[]): string[] {
  return history.schedule.devices.flatMap(({ id }) => {
    const [first, second] = history.livesOf(id);
    const hasClosed = history.faultsOf(id, 'close').length > 0;
    if (first === undefined || second === undefined || !isLive(second) || hasClosed) return [];
    const discarded = owed.filter(
      (made) =>
        isMatchedFor(history, made, id) &&
        made.until === 'stored' &&
        (made.outcome?.atMs ?? Infinity) < second.bornAtMs &&
        handlersFor(history, made, id).some(
          (handler) =>
            !history.outlivesProcess(id, handler) &&
            !made.starts.some((start) => start.life === first && start.handler === handler),
        ),
    );
    const told = toldOf([second], 'restarted') + toldOf([first, second], 'overflow');
    if (discarded.length <= told) return [];
    return [`${second.name} was told of ${told} dropped events, and not of all of ${discarded.map(nameOf).join(', ')}`];
  });
}

function takenTuples(history: History): Set<unknown> {
  return new Set(
    [...history.calls.values()].map(({ style, outcome }) => style === 'take' && outcome?.ok && outcome.value),
  );
}

/** The tuples that should still be in the shared space. One that went with a taker that died is a dead letter. */
export function untakenTuples(history: History): Made[] {
  const taken = takenTuples(history);
  return [...history.calls.values()].filter(
    (made) =>
      made.style === 'put' &&
      isOwed(history, made) &&
      !taken.has(made.n) &&
      !made.causesOfDeath.includes('taker_died') &&
      !isCasualty(history, made),
  );
}

function missingTuples(history: History): string[] {
  const missing = untakenTuples(history);
  return missing.length > 0 ? [`no take found ${missing.map(nameOf).join(', ')}`] : [];
}

/** Whatever its lease, an acknowledged call or write runs well, is cancelled or replaced, or is a dead letter. */
function missingLetters(history: History): string[] {
  const taken = takenTuples(history);
  const isAccountedFor = (made: Made): boolean =>
    made.causesOfDeath.length > 0 ||
    taken.has(made.n) ||
    made.starts.some(({ endedAtMs, hasThrown }) => endedAtMs !== undefined && hasThrown !== true) ||
    made.isCancelled ||
    mayBeReplaced(history, made) ||
    mayHaveLostOnlyCopy(history, made) ||
    mayHaveLostLetter(history, made);
  // One that waits behind a tuple that went with a disk becomes a letter only at the end of its lease.
  const isStuck = (made: Made): boolean => made.leaseMs >= LONG_MS && isCasualty(history, made);
  return [...history.calls.values()]
    .filter((made) => (made.style === 'oneway' || made.style === 'put') && isAcknowledged(history, made))
    .filter((made) => !isAccountedFor(made) && !isStuck(made))
    .map((made) => `${nameOf(made)} was acknowledged, has not run well, and is no dead letter`);
}

/** Whether a device that had the call has since lost its answer, by ending with no state file or by losing that. */
function mayHaveLostAnswer(history: History, made: Made, device: string): boolean {
  const hadIt = ({ bornAtMs, diedAtMs }: Life): boolean =>
    diedAtMs !== undefined &&
    arrivalsOf(made, device).some(({ atMs }) => atMs >= bornAtMs && atMs <= diedAtMs + CLOSING_MS);
  return (
    history.livesOf(device).some(hadIt) &&
    (!history.hasState(device) || hasLost(history, device, made) || hasMediatorLost(history, made))
  );
}

/** A caller whose answer is lost waits until its deadline. A request is sent again, but a process that has had it says so. */
function missingOutcomes(history: History, owed: readonly Made[]): string[] {
  const mayStayOpen = (made: Made): boolean => {
    if (isWrite(made) && made.until !== 'consumed') return false;
    if (cannotBeSentAgain(history, made) && made.style !== 'reqres') return true;
    if (!isEvent(made))
      return isCasualty(history, made) || (made.style === 'reqres' && mayHaveLostAnswer(history, made, made.to));
    return (
      hasMediatorLost(history, made) ||
      mayHaveMissedSubscriber(history, made) ||
      history.schedule.devices.some(({ id }) => {
        const isDropped = arrivalsOf(made, id).length === 0 && toldOf(history.livesOf(id), 'overflow') > 0;
        return isDropped || mayHaveLostAnswer(history, made, id);
      })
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
    ...missingDrops(history, owed),
    ...missingTuples(history),
    ...missingLetters(history),
    ...missingOutcomes(history, owed),
  ];
}
