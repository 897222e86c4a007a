import { formatDuration } from '../../../shared/base/duration.js';
import { Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Shortfall } from '../check/verdict.js';
import type { Call } from './call.js';
import { type Arrow, type CallStory, type Note, REPORT_LIMITS, type Step, type Trouble, type Way } from './data.js';
import { COMMON_LEG, type HopEvent, isDevice } from './hop-log.js';
import { DEATHS, type HostHistory } from './host-history.js';

const RECEIPTS: Readonly<Record<Outcome, string>> = {
  [Outcome.UNSPECIFIED]: 'receipt',
  [Outcome.STORED]: 'safe on disk',
  [Outcome.CONSUMED]: 'consumed',
  [Outcome.EXPIRED]: 'expired',
  [Outcome.PASSED]: 'passed over',
  [Outcome.HELD]: 'set aside',
  [Outcome.DEFERRED]: 'deferred',
  [Outcome.BUSY]: 'try again later',
  [Outcome.REFUSED]: 'refused',
  [Outcome.FULL]: 'no room',
  [Outcome.STARTED]: 'starting',
};
const SHORTFALLS: Readonly<Record<Shortfall, string>> = {
  lost: 'never starts: lost',
  undeliverable: 'never starts',
  replaced: 'replaced by a newer value',
  unheard: 'its answer has not come',
  underWay: 'the run stops',
};
/** Of moves and of troubles, for each party to a call. */
const NOTES_OF_HOST = 12;

/** Puts what was recorded of a call into words, for a sequence diagram. */
export function tell(call: Call, hostHistory: HostHistory): CallStory {
  const receivers = receiversOf(call);
  const shown = receivers.slice(0, Math.max(REPORT_LIMITS.receivers, new Set(call.named).size));
  return {
    receiverCount: receivers.length,
    hasHops: (call.journey?.tupleIds.length ?? 0) > 0,
    ways: shown.map((receiver) => wayTo(receiver, call, hostHistory)),
  };
}

/** The most telling first: those that the checker names, those where it failed, and then the slowest. */
function receiversOf({ series, starts, answers, throws, shortfalls, named }: Call): string[] {
  const failed = [...throws, ...shortfalls.filter(({ kind }) => kind !== 'replaced')];
  const reached = [...starts, ...answers].sort((a, b) => b.atMs - a.atMs);
  const all = [...named, ...[...failed, ...reached].map(({ receiver }) => receiver), ...series.flow.receivers];
  // A service is shown by the members that ran the call, if any did.
  const membersFor = (service: string): string[] =>
    starts.flatMap((start) => (start.service === service ? [start.receiver] : []));
  return [
    ...new Set(
      all.flatMap((receiver) => (membersFor(receiver).length > 0 ? membersFor(receiver).reverse() : [receiver])),
    ),
  ];
}

function wayTo(receiver: string, call: Call, hostHistory: HostHistory): Way {
  const { sender } = call.series.flow;
  const legs = [COMMON_LEG, receiver].flatMap((name) => call.journey?.legs.get(name) ?? []);
  const events = legs.flatMap((leg) => leg.events).sort((a, b) => a.atMs - b.atMs);
  const application = (at: string, atMs: number, label: string): Note => ({ kind: 'application', at, atMs, label });
  const asMember = call.starts.filter((start) => start.receiver === receiver && start.service !== undefined);
  const here = ({ receiver: other }: { receiver: string }): boolean =>
    other === receiver || asMember.some(({ service }) => service === other);
  const { ended } = call;
  const shortfalls = call.shortfalls.filter(here);
  const ending = ended?.ending.ok === false ? `fails: ${ended.ending.code ?? 'error'}` : 'call returns';
  // A call to one returns with its answer.
  const answers = call.answers.filter((answer) => here(answer) && answer.atMs !== ended?.atMs);
  // Among steps of one instant, the application's come first: an arrow is placed by when it leaves.
  const own: Step[] = [
    application(sender, call.sentAtMs, 'makes the call'),
    // The hops of an assignment are not recorded. It came through the member's own mediator, by the time that it started.
    ...asMember.flatMap(({ atMs }): Arrow[] => {
      const from = hostHistory.connectionsOf(receiver).findLast(({ fromMs }) => fromMs <= atMs)?.domain;
      return from === undefined ? [] : [{ kind: 'call', atMs, from, to: receiver, tookMs: 0, label: 'assigns' }];
    }),
    ...call.starts.filter(here).map(({ atMs }) => application(receiver, atMs, 'handler starts')),
    ...call.throws
      .filter(here)
      .map(({ atMs }): Note => ({ kind: 'trouble', at: receiver, atMs, label: 'handler throws' })),
    ...answers.map(({ atMs }) => application(sender, atMs, 'has the answer')),
    ...events.map((event, index) => stepOf(event, events.slice(0, index), sender, receiver, hostHistory)),
    ...legs.flatMap(({ events: kept, omitted }): Note[] => {
      const atMs = kept[REPORT_LIMITS.steps / 2 - 1]?.atMs ?? 0;
      return omitted === 0 ? [] : [{ kind: 'omission', at: sender, atMs, label: `${omitted} steps left out` }];
    }),
    // This carries the diagram on to when the call's chance was over, past whatever took it away.
    ...shortfalls.map(({ kind, atMs }): Note => ({
      kind: kind === 'replaced' || kind === 'underWay' ? 'move' : 'failure',
      at: receiver,
      atMs,
      label: SHORTFALLS[kind],
    })),
    ...(ended === undefined ? [] : [application(sender, ended.atMs, ending)]),
  ];
  const endMs = Math.max(...own.map(({ atMs }) => atMs));
  const hosts = new Set([sender, receiver, ...events.flatMap(({ host, peer }) => [host, peer ?? host])]);
  // Where no hop shows it, the mediators that a call needs may still be what held it up.
  if (events.length === 0 || shortfalls.length > 0) {
    for (const device of [sender, receiver])
      for (const domain of domainsOf(device, call.sentAtMs, endMs, hostHistory)) hosts.add(domain);
  }
  const setting = [...hosts].flatMap((host) => settingOf(host, call.sentAtMs, endMs, hostHistory));
  const earlier = shortfalls.some(({ kind }) => kind === 'lost')
    ? [...hosts].flatMap((host) => earlierWipeOf(host, call.sentAtMs, hostHistory))
    : [];
  return { receiver, steps: [...earlier, ...setting, ...own].sort((a, b) => a.atMs - b.atMs) };
}

function stepOf(
  event: HopEvent,
  before: readonly HopEvent[],
  sender: string,
  receiver: string,
  hostHistory: HostHistory,
): Step {
  const { kind, atMs, host, peer, isReply, arrivedAtMs, outcome = Outcome.UNSPECIFIED } = event;
  if (kind === 'stored') return { kind: 'disk', at: host, atMs, label: isReply ? 'stores the reply' : 'stores it' };
  if (kind === 'expired') return { kind: 'trouble', at: host, atMs, label: 'its lease runs out' };
  if (kind === 'receipt') return { kind: 'receipt', from: peer ?? host, to: host, atMs, label: RECEIPTS[outcome] };
  const earlier = before.filter((other) => other.kind === 'sent' && other.isReply === isReply);
  const arrow: Omit<Arrow, 'label'> = {
    kind: isReply ? 'reply' : 'call',
    atMs,
    from: host,
    to: peer ?? null,
    tookMs: arrivedAtMs === undefined ? null : arrivedAtMs - atMs,
  };
  if (event.isWithdrawal) return { ...arrow, label: 'withdraws' };
  const isAgain = earlier.some((other) => other.host === host && (isDevice(host) || other.peer === peer));
  const verb = isDevice(host)
    ? isReply
      ? 'replies'
      : 'sends'
    : peer === undefined || isDevice(peer)
      ? 'delivers'
      : wasHost(host, isReply ? sender : receiver, earlier, hostHistory)
        ? 'hands over'
        : 'forwards';
  return { ...arrow, label: isAgain ? `${verb} again` : verb };
}

/** Whether a mediator held the tuple as its addressee's host, and not as a station on the way there. */
function wasHost(domain: string, addressee: string, earlier: readonly HopEvent[], hostHistory: HostHistory): boolean {
  if (earlier.some(({ host, peer }) => host === domain && peer === addressee)) return true;
  const arrivedAtMs = earlier.find((sent) => sent.peer === domain && sent.arrivedAtMs !== undefined)?.arrivedAtMs ?? 0;
  return hostHistory.connectionsOf(addressee).findLast(({ fromMs }) => fromMs <= arrivedAtMs)?.domain === domain;
}

/** A device's home, where it last was before a period, and where it was during it. */
function domainsOf(device: string, fromMs: number, toMs: number, hostHistory: HostHistory): string[] {
  const connections = hostHistory.connectionsOf(device).filter((period) => period.fromMs <= toMs);
  const first = Math.max(
    0,
    connections.findLastIndex((period) => period.fromMs <= fromMs),
  );
  return [device.slice(device.indexOf('@') + 1), ...connections.slice(first).map(({ domain }) => domain)];
}

/** A wipe takes subscriptions with it, and so can lose a call that is made after it. */
function earlierWipeOf(at: string, atMs: number, hostHistory: HostHistory): Note[] {
  const wipe = hostHistory.troublesOf(at).findLast(({ label, toMs }) => label === DEATHS.wipe && toMs < atMs);
  if (wipe === undefined) return [];
  return [
    { kind: 'trouble', at, atMs, label: `${wipe.label} ${formatDuration(Math.round(atMs - wipe.fromMs))} before` },
  ];
}

/** What befell a host while the call was under way. */
function settingOf(at: string, fromMs: number, toMs: number, hostHistory: HostHistory): Note[] {
  const isDuring = ({ atMs }: Note): boolean => atMs >= fromMs && atMs <= toMs;
  const connections = hostHistory.connectionsOf(at).filter((period) => period.toMs >= fromMs && period.fromMs <= toMs);
  const moves = connections.flatMap(({ domain, ...period }, index): Note[] => [
    ...(period.fromMs > 0 ? [{ kind: 'move' as const, at, atMs: period.fromMs, label: `connects in ${domain}` }] : []),
    ...(connections[index + 1]?.fromMs === period.toMs
      ? []
      : [{ kind: 'move' as const, at, atMs: period.toMs, label: `disconnects from ${domain}` }]),
  ]);
  // Of many troubles, an outage is the likeliest to have cost a call, and a wipe the likeliest outage.
  const weightOf = ({ kind, label }: Trouble): number => (label === DEATHS.wipe ? 2 : kind === 'outage' ? 1 : 0);
  const troubles = hostHistory
    .troublesOf(at)
    .filter((period) => period.toMs >= fromMs && period.fromMs <= toMs)
    .sort((a, b) => weightOf(b) - weightOf(a))
    .flatMap(({ label, relief, ...period }): Note[] => {
      const begins: Note = { kind: 'trouble', at, atMs: Math.max(fromMs, period.fromMs), label };
      return period.toMs > period.fromMs ? [begins, { kind: 'move', at, atMs: period.toMs, label: relief }] : [begins];
    });
  const wasAway = isDevice(at) && !connections.some((period) => period.fromMs <= fromMs);
  const away: Note[] = wasAway ? [{ kind: 'move', at, atMs: fromMs, label: 'not connected' }] : [];
  const firstOf = (notes: Note[], what: string): Note[] => {
    const rest = notes.slice(NOTES_OF_HOST);
    const omission = rest
      .slice(0, 1)
      .map(({ atMs }): Note => ({ kind: 'omission', at, atMs, label: `${what} left out: ${rest.length}` }));
    return [...notes.slice(0, NOTES_OF_HOST), ...omission];
  };
  return [...firstOf(troubles.filter(isDuring), 'troubles'), ...away, ...firstOf(moves.filter(isDuring), 'moves')];
}
