// Causal order, judged from what the applications saw. One event happened before another if the process that published
// the second had published or received the first, or one that the first happened before.
import { canExplainOvertaking, hasMediatorSuffered, leaseEndOf, mayBeSentAnew, wipesOf } from './allowed-losses.js';
import { nameOf, type Breach, type History, type Made, type Start } from './history.js';
import { isEvent } from './schedule.js';

interface Receipt {
  readonly event: Made;
  readonly start: Start;
}

/** What each subscription got, in order. A named or lasting one is the same subscription in all the processes of its device. */
function receiptsBySubscription(history: History): Receipt[][] {
  const bySubscription = new Map<string, Receipt[]>();
  const receipts = [...history.calls.values()]
    .filter(isEvent)
    .flatMap((event) => event.starts.map((start) => ({ event, start })));
  for (const receipt of receipts.sort((a, b) => a.start.serial - b.start.serial)) {
    const { life, handler } = receipt.start;
    const key = `${history.outlivesProcess(life.host, handler) ? life.host : life.name} ${handler}`;
    bySubscription.set(key, [...(bySubscription.get(key) ?? []), receipt]);
  }
  return [...bySubscription.values()];
}

function judge(history: History, { event, start }: Receipt, earlier: readonly Receipt[]): Breach | undefined {
  const what = `${start.life.name} (${start.handler}) got ${nameOf(event)}`;
  // An event that comes again after a restart has overtaken nothing, but the new process too gets its share in order.
  const isRerun = earlier.some((other) => other.event === event);
  // Later events may pass one that its handler has given back, also in the program's next run.
  if (start.redelivered && earlier.some((other) => other.event === event && other.start.timesGivenBack !== undefined))
    return undefined;
  const overtaker = earlier.find(
    (other) =>
      other.event.past.has(event) && (!isRerun || (other.start.life === start.life && other.start.run === start.run)),
  );
  if (overtaker === undefined) {
    // A restarted subscriber cannot tell what its earlier process had, so on a possible rerun the mark means "perhaps".
    const isUnsure = start.redelivered && history.livesOf(start.life.host)[0] !== start.life;
    // A publisher that restarts with its clock set back cannot say how old its events are.
    const isAgeless = event.life.diedAtMs !== undefined && leaseEndOf(history, event) > event.atMs + event.leaseMs;
    if (
      !start.late ||
      isUnsure ||
      isAgeless ||
      hasMediatorSuffered(history, event.atMs, start.atMs) ||
      mayBeSentAnew(event, start)
    )
      return undefined;
    return { rule: 'late for no reason', detail: `${what} as late, though no mediator had met a fault` };
  }
  const after = `${what} after call ${overtaker.event.n}, which it happened before`;
  if (!start.late) return { rule: 'out of order', detail: `${after}, and not as late` };
  // An older copy of a state file sends what its device had cancelled since.
  const { from, outcome, isCancelled } = event;
  if (isCancelled && outcome && wipesOf(history, from, outcome.atMs).some(({ backToMs }) => backToMs >= event.atMs))
    return undefined;
  if (canExplainOvertaking(history, event.atMs, start.atMs) || mayBeSentAnew(event, start)) return undefined;
  return { rule: 'late for no reason', detail: `${after}, and no fault explains so long a delay` };
}

export function causalBreaches(history: History): Breach[] {
  return receiptsBySubscription(history).flatMap((receipts) =>
    receipts.flatMap((receipt, index) => judge(history, receipt, receipts.slice(0, index)) ?? []),
  );
}
