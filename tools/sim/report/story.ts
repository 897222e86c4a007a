import { Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Call } from './call.js';
import { type Arrow, type CallStory, type Mark, type Note, REPORT_LIMITS, type Step, type Way } from './data.js';
import { COMMON_LEG, type HopEvent, isDevice } from './hop-log.js';
import type { HostHistory } from './host-history.js';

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
const MESSAGE_CHARACTERS = 500;
/** Of moves and of troubles, for each party to a call. */
const NOTES_OF_HOST = 12;

/** Puts what was recorded of a call into words, for a sequence diagram. */
export function tell(call: Call, hostHistory: HostHistory): CallStory {
  const { series, n, sentAtMs, latencyMs, breaches, journey } = call;
  const marks: [Mark, boolean][] = [
    ['broke', breaches.length > 0],
    ['failed', call.hasFailed],
    ['crossed', call.hasCrossed],
  ];
  const receivers = receiversOf(call);
  return {
    workload: series.workload.name,
    method: series.method,
    n,
    sender: series.sender,
    address: series.address,
    sentAtMs,
    latencyMs: latencyMs < 0 ? null : latencyMs,
    marks: marks.filter(([, applies]) => applies).map(([mark]) => mark),
    outcome: outcomeOf(call),
    breaches: breaches.map(({ text }) => text.slice(0, MESSAGE_CHARACTERS)),
    receiverCount: receivers.length,
    hasHops: journey !== undefined,
    ways: receivers.slice(0, REPORT_LIMITS.receivers).map((receiver) => wayTo(receiver, call, hostHistory)),
  };
}

/** The most telling first: those named in a breach, those that it never reached, and then the slowest. */
function receiversOf({ series, starts, breaches }: Call): string[] {
  const reached = new Set(starts.toSorted((a, b) => b.atMs - a.atMs).map(({ receiver }) => receiver));
  const missed = series.receivers.filter((receiver) => !reached.has(receiver));
  return [...new Set([...breaches.flatMap(({ receiver }) => receiver ?? []), ...missed, ...reached])];
}

function outcomeOf(call: Call): string {
  const { ended, starts, series } = call;
  if (!call.isWhole) return 'Only the breach was kept of this call.';
  if (ended === undefined) return 'It had not ended when the run did.';
  if (!ended.ending.ok)
    return `It failed with ${ended.ending.code ?? 'an error'}: ${ended.ending.message.slice(0, MESSAGE_CHARACTERS)}`;
  if (!call.hasStartedEverywhere && series.receivers.length > 1)
    return `It ran at ${starts.length} of ${series.receivers.length} receivers.`;
  if (starts.length === 0) return series.receivers.length === 0 ? 'Nobody had subscribed to it.' : 'It never ran.';
  if (starts.length > 1) return `It started ${starts.length} handlers.`;
  return call.answers.length > 0 ? 'It ran once, and was answered.' : 'It ran once.';
}

function wayTo(receiver: string, call: Call, hostHistory: HostHistory): Way {
  const { sender } = call.series;
  const legs = [COMMON_LEG, receiver].flatMap((name) => call.journey?.legs.get(name) ?? []);
  const events = legs.flatMap((leg) => leg.events).sort((a, b) => a.atMs - b.atMs);
  const application = (at: string, atMs: number, label: string): Note => ({ kind: 'application', at, atMs, label });
  const here = ({ receiver: other }: { receiver: string }): boolean => other === receiver;
  const { ended } = call;
  const ending = ended?.ending.ok === false ? `fails: ${ended.ending.code ?? 'error'}` : 'call returns';
  // A call to one returns with its answer.
  const answers = call.answers.filter((answer) => here(answer) && answer.atMs !== ended?.atMs);
  // Among steps of one instant, the application's come first: an arrow is placed by when it leaves.
  const own: Step[] = [
    application(sender, call.sentAtMs, 'makes the call'),
    ...call.starts.filter(here).map(({ atMs }) => application(receiver, atMs, 'handler starts')),
    ...answers.map(({ atMs }) => application(sender, atMs, 'has the answer')),
    ...events.map((event, index) => stepOf(event, events.slice(0, index), sender, receiver, hostHistory)),
    ...legs.flatMap(({ events: kept, omitted }): Note[] => {
      const atMs = kept[REPORT_LIMITS.steps / 2 - 1]?.atMs ?? 0;
      return omitted === 0 ? [] : [{ kind: 'omission', at: sender, atMs, label: `${omitted} steps left out` }];
    }),
    ...(ended === undefined ? [] : [application(sender, ended.atMs, ending)]),
  ];
  const endMs = Math.max(...own.map(({ atMs }) => atMs));
  const hosts = new Set([sender, receiver, ...events.flatMap(({ host, peer }) => [host, peer ?? host])]);
  const setting = [...hosts].flatMap((host) => settingOf(host, call.sentAtMs, endMs, hostHistory));
  return { receiver, steps: [...setting, ...own].sort((a, b) => a.atMs - b.atMs) };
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
  const troubles = hostHistory.troublesOf(at).flatMap(({ label, relief, ...period }): Note[] => {
    if (period.toMs < fromMs || period.fromMs > toMs) return [];
    const begins: Note = { kind: 'trouble', at, atMs: Math.max(fromMs, period.fromMs), label };
    return period.toMs > period.fromMs ? [begins, { kind: 'move', at, atMs: period.toMs, label: relief }] : [begins];
  });
  const wasAway = isDevice(at) && !connections.some((period) => period.fromMs <= fromMs);
  const away: Note[] = wasAway ? [{ kind: 'move', at, atMs: fromMs, label: 'not connected' }] : [];
  return [
    ...troubles.filter(isDuring).slice(0, NOTES_OF_HOST),
    ...away,
    ...moves.filter(isDuring).slice(0, NOTES_OF_HOST),
  ];
}
