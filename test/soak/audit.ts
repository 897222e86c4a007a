/** A line that a worker wrote. `life` numbers the processes of one device, and `n` the calls of one sender. */
export interface LogRecord {
  event: 'sending' | 'acknowledged' | 'failed' | 'moved' | 'started' | 'ended';
  life: number;
  n: number;
  kind?: string;
  answer?: { returnValue: number; result: number };
  error?: string;
  id?: string;
  redelivered?: boolean;
}

const only = (records: LogRecord[], event: LogRecord['event']) => records.filter((record) => record.event === event);
const numbersIn = (records: LogRecord[]) => new Set(records.map(({ n }) => n));

/** Judges what one device sent against what its neighbour received. */
export function audit(sent: LogRecord[], received: LogRecord[]) {
  const faults = only(sent, 'failed').map(({ n, error }) => `${n ?? 'a call'} failed: ${error}`);
  const written = numbersIn(only(sent, 'sending'));
  const starts = only(received, 'started');

  const latestStart = new Map<number, LogRecord>();
  let highest = 0;
  for (const start of starts) {
    const { n } = start;
    const before = latestStart.get(n);
    latestStart.set(n, start);
    if (before === undefined) {
      if (!written.has(n)) faults.push(`${n} started but was never sent`);
      if (n < highest) faults.push(`${n} first started after ${highest}`);
      highest = Math.max(highest, n);
    } else if (before.life === start.life) faults.push(`${n} started twice in process ${start.life}`);
    else if (!start.redelivered) faults.push(`${n} started again without the mark`);
    else if (before.id !== start.id) faults.push(`${n} started again under another id`);
  }

  const acknowledged = only(sent, 'acknowledged');
  const ended = numbersIn(only(received, 'ended'));
  const runs = new Set(only(received, 'ended').map(({ n, life }) => `${n} ${life}`));
  const answeredBy = new Map<number, number>();
  for (const { n, kind, answer } of acknowledged) {
    if (!ended.has(n)) faults.push(`${n} (${kind}) was acknowledged but never ${latestStart.has(n) ? 'ended' : 'ran'}`);
    if (kind !== 'keyed') continue;
    // The handler returns its process's number, which shows whether a key got the answer of a second run.
    const life = answer?.returnValue ?? NaN;
    if (answer?.result !== n * 2 || !runs.has(`${n} ${life}`)) faults.push(`${n} got a wrong answer`);
    if ((answeredBy.get(n) ?? life) !== life) faults.push(`${n} got two different answers`);
    answeredBy.set(n, life);
  }
  for (const n of numbersIn(only(sent, 'sending').filter(({ kind }) => kind === 'keyed'))) {
    if (!answeredBy.has(n)) faults.push(`${n} got no answer`);
  }

  const counts = {
    sent: written.size,
    acknowledged: numbersIn(acknowledged).size,
    keyed: answeredBy.size,
    started: latestStart.size,
    startedAgain: starts.length - latestStart.size,
    markedRedelivered: starts.filter(({ redelivered }) => redelivered).length,
    moves: only(sent, 'moved').length,
  };
  return { faults, counts };
}
