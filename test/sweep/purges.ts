// In some schedules an operator purges the calls for a device while it is down, as before replacing it.
import { EsperantoError } from '../../shared/base/errors.js';
import { hasMediatorLost } from './allowed-losses.js';
import { Dice } from './dice.js';
import { type Breach, type History, nameOf } from './history.js';
import type { Hosts } from './hosts.js';
import { isDirect, type Schedule } from './schedule.js';

/** Leases are whole milliseconds, and the comparison of two clocks errs on the side of age. */
const CLOCK_TOLERANCE_MS = 50;

export function withPurge(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'purge');
  const isCalled = (host: string): boolean => schedule.calls.some((call) => isDirect(call) && call.to === host);
  const deaths = schedule.faults.filter(
    ({ kind, host }) => ['crash', 'power cut', 'wipe', 'close'].includes(kind) && isCalled(host),
  );
  if (deaths.length === 0 || !dice.chance(0.4)) return schedule;
  const { host, atMs, forMs } = dice.pick(deaths);
  const purge = { device: host, through: dice.pick(schedule.domains), atMs: atMs + dice.between(0, Math.floor(forMs)) };
  return { ...schedule, purge };
}

export function orderPurge({ history, mediators }: Hosts, { device, through }: NonNullable<Schedule['purge']>): void {
  history.tell('operator', `purges ${device} through ${through}`);
  mediators
    .get(through)
    ?.deadLetters.purgeAddress(`${device}/peer`)
    .then(
      ({ calls, unasked }) => {
        history.tell('operator', `hears of ${calls} purged calls, and of no answer from [${unasked.join()}]`);
        if (unasked.length === 0) history.purgedAtMs = history.now();
      },
      (error: unknown) => {
        if (!(error instanceof EsperantoError)) throw error;
      },
    );
}

/** Once every domain has confirmed a purge, no new process starts a call from before it. */
export function purgeBreaches(history: History): Breach[] {
  const { schedule, purgedAtMs, wipes, faults } = history;
  const { purge } = schedule;
  // A mediator that lost its disk knows of the purge again only once it is linked.
  if (purge === undefined || wipes.some(({ host }) => schedule.domains.includes(host))) return [];
  const hasLostTime = (host: string): boolean =>
    faults.some((fault) => fault.host === host && (fault.kind === 'step clock' || fault.kind.startsWith('reboot')));
  return [...history.calls.values()]
    .filter((made) => isDirect(made) && made.to === purge.device && made.atMs < purge.atMs - CLOCK_TOLERANCE_MS)
    .filter((made) => ![made.from, ...schedule.domains].some(hasLostTime) && !hasMediatorLost(history, made))
    .filter(({ starts }) => starts.some(({ life }) => life.bornAtMs > purgedAtMs))
    .map((made) => ({
      rule: 'started after purge',
      detail: `a new process started ${nameOf(made)}, which was purged`,
    }));
}
