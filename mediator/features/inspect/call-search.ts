import { isDispatcher } from '../../../shared/protocol/address.js';
import { EVENT_LANE, REPLY_LANE, splitTupleId } from '../../../shared/protocol/tuple.js';
import type { Progress } from '../../contracts.js';
import { type CallState, type CallView, type DeadCause, PROGRESSES, type TupleView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { Position } from '../../store/store.js';
import type { Links } from '../../links/links.js';
import { causeOf, type DeadLetters, type Letter, sharedReasonOf } from '../../queues/dead-letters.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Routes } from '../../routing/routes.js';
import type { Services } from '../../services/replicas/services.js';
import { type Burst, type Detail, undetailed } from './bursts.js';
import type { CallPattern } from './call-pattern.js';
import type { History } from './history.js';
import { walk } from './listing.js';
import { operationOf, readStreamKey, TupleViews } from './tuple-views.js';
import { addressOf, explainDone, explainFate, explainProgress, explainWait, REPLACED, WITHDRAWN } from './wording.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

/** Of those that are here, of the dead letters, and of those that have been here. */
const MOST_FOUND = 20;
export const LONGEST_SEARCH_MS = 3_000;
const ROWS_PER_READ = 256;
const STATES_OF_LETTERS = new Map<DeadCause, CallState>([
  ['expired', 'expired'],
  ['expired_at_sender', 'expired'],
  ['refused', 'refused'],
]);

export interface SearchParts {
  readonly deadLetters: Pick<DeadLetters, 'all'>;
  readonly history: History;
  readonly links: Pick<Links, 'domains'>;
  readonly routes: Pick<Routes, 'hostOf' | 'causeOfWait'>;
  readonly services: Pick<Services, 'memberWith'>;
  readonly tuples: TupleManager;
}

/** What one mediator knows of one call. */
export type Finding = Omit<CallView, 'trail'>;

export interface Findings {
  readonly complete: boolean;
  readonly found: readonly Finding[];
}

interface Place {
  readonly mailbox: string;
  /** Undefined where it is not known. */
  readonly lane: string | undefined;
}
interface Whereabouts {
  readonly streamKey: string;
  readonly progress: Progress;
  /** A receipt for it is due. */
  readonly isOut: boolean;
  /** The member of a service that has been given it. */
  readonly member: string | undefined;
}
type Verdict = Omit<Finding, 'id' | 'from' | 'to' | 'reply' | 'mediator' | 'consoleUrl' | 'deadLetter'> &
  Partial<Pick<Finding, 'deadLetter'>>;

/** One mediator's answer to "where is my call?": from its mailboxes, then its dead letters and its history, then what receivers have consumed. */
export class CallSearch {
  readonly #context: Context;
  readonly #parts: SearchParts;
  readonly #tupleViews: TupleViews;
  readonly #pattern: CallPattern;
  readonly #scope: 'everything' | 'noEvents';
  readonly #domains: readonly string[];
  readonly #endsAtMs: number;
  /** By mailbox and tuple. The first word on each stands. */
  readonly #found = new Map<string, Finding>();
  #room = MOST_FOUND;
  #isComplete = true;

  constructor(context: Context, parts: SearchParts, pattern: CallPattern, scope: 'everything' | 'noEvents') {
    this.#context = context;
    this.#parts = parts;
    this.#tupleViews = new TupleViews(context);
    this.#pattern = pattern;
    this.#scope = scope;
    this.#domains = [context.domain, ...parts.links.domains];
    this.#endsAtMs = context.clock.now() + LONGEST_SEARCH_MS;
  }

  async run(): Promise<Findings> {
    const { clock } = this.#context;
    const { history, tuples } = this.#parts;
    const lanes: Lane[] = [];
    await walk(clock, tuples.all(), (mailbox) => {
      for (const lane of mailbox.lanes.values()) if (lane.count > 0 && this.#mayHold(lane)) lanes.push(lane);
    });
    for (const lane of lanes) await this.#searchRows(lane);
    await walk(clock, lanes, (lane) => {
      for (const entry of lane.entries.values())
        this.#considerHeld(lane, entry.id, () => this.#tupleViews.ofEntry(entry));
    });
    this.#room = MOST_FOUND;
    await walk(clock, [...this.#parts.deadLetters.all()].reverse(), (letter) => this.#considerLetter(letter));
    this.#room = MOST_FOUND;
    const past: Burst[] = [...history.departures.log, ...history.losses.log];
    for (const burst of past.reverse().sort((a, b) => b.wallMs - a.wallMs)) this.#searchPast(burst);
    await walk(clock, tuples.all(), (mailbox) => this.#searchMarks(mailbox));
    return { complete: this.#isComplete, found: [...this.#found.values()] };
  }

  /** A call waits in its receiver's mailbox, and its reply in its sender's. */
  #mayHold({ mailboxName, name }: Lane): boolean {
    const { from, to } = this.#pattern;
    if (name === REPLY_LANE) return from?.matches(mailboxName) ?? true;
    if (name === EVENT_LANE && this.#scope === 'noEvents') return false;
    return to?.matches(mailboxName, name === EVENT_LANE ? undefined : name) ?? true;
  }

  async #searchRows(lane: Lane): Promise<void> {
    let cursor: Position | undefined;
    while (lane.backlog.count > 0 && !this.#hasTheOne) {
      if (this.#context.clock.now() > this.#endsAtMs) this.#isComplete = false;
      if (!this.#isComplete) return;
      const { rows, last } = await lane.backlog.page(cursor, ROWS_PER_READ);
      for (const row of rows)
        if (!lane.backlog.isDoomed(row)) this.#considerHeld(lane, row.id, () => this.#tupleViews.ofRow(row));
      if (last) return;
      cursor = rows.at(-1);
    }
  }

  /** Only an event has copies for several receivers. */
  get #hasTheOne(): boolean {
    const [first] = this.#found.values();
    const kind = first?.tuple?.kind ?? 'event';
    return this.#pattern.id?.is(first?.id ?? '') === true && kind !== 'event' && kind !== 'solicit';
  }

  #considerHeld(lane: Lane, tupleId: string, describe: () => TupleView): void {
    const { streamKey, seq } = splitTupleId(tupleId);
    this.#consider({ mailbox: lane.mailboxName, lane: lane.name }, streamKey, seq, () => {
      const entry = lane.entries.withId(tupleId);
      const known = this.#parts.tuples.find(lane.mailboxName)?.progressOf(streamKey, seq, entry) ?? 'unknown';
      const progress = this.#parts.history.progressOf(known, lane.mailboxName, streamKey, seq);
      const isOut = entry?.state === 'sent' || entry?.state === 'held';
      const member = this.#parts.services.memberWith(lane.mailboxName, tupleId);
      return this.#judgeHeld(lane, describe(), { streamKey, progress, isOut, member });
    });
  }

  #judgeHeld(
    { mailboxName: mailbox, name: lane }: Lane,
    tuple: TupleView,
    { streamKey, progress, isOut, member }: Whereabouts,
  ): Verdict {
    const { domain } = this.#context;
    const { routes } = this.#parts;
    const situation = { mailbox, lane, host: routes.hostOf(mailbox), cause: routes.causeOfWait(mailbox, lane) };
    const { reason, advice } = explainWait(situation, this.#domains);
    const { operation, preview } = tuple;
    const known = { operation, preview, progress, domain: situation.host, at: null, tuple };
    if (tuple.replaced) return { ...known, state: 'replaced', explanation: REPLACED, advice: '' };
    if (tuple.withdrawn) {
      const explanation = `${WITHDRAWN} Word of the withdrawal waits in ${domain}. ${reason}`;
      return { ...known, state: 'withdrawn', explanation, advice: '' };
    }
    if (isOut && situation.cause === 'forwarding')
      return { ...known, state: 'forwarded', explanation: `It was sent on to ${situation.host}.`, advice };
    if (member !== undefined) {
      const explanation = `It was given to the member ${member}, which has not reported finishing. It may be running, or have run.`;
      return { ...known, state: 'running', explanation, advice };
    }
    // A dispatcher takes calls before it has a member for them.
    if (isOut && situation.cause === 'busy' && !isDispatcher(mailbox) && tuple.kind !== 'reply') {
      const explanation =
        progress === 'started'
          ? `${mailbox} has reported starting it, and has not reported finishing.`
          : `It was sent to ${mailbox}, which has not reported finishing. It may wait its turn, be running, or have run.`;
      return { ...known, state: 'running', explanation, advice };
    }
    const past = explainProgress({ mailbox, lane, streamKey, progress });
    return { ...known, state: 'waiting', explanation: `It waits in ${domain}. ${reason} ${past}`, advice };
  }

  #considerLetter(letter: Letter): void {
    const { route, seq, record } = letter;
    this.#consider(route, route.streamKey, seq, () => {
      const reason = this.#scope === 'everything' ? record.reason : sharedReasonOf(letter, this.#context.domain);
      const progress = PROGRESSES.find((known) => known === record.progress) ?? 'unknown';
      const state = STATES_OF_LETTERS.get(causeOf(record)) ?? 'dead';
      const past = state === 'dead' ? '' : ` ${explainProgress({ ...route, progress })}`;
      return {
        ...{ state, progress, operation: operationOf(route), deadLetter: true, preview: null, tuple: null },
        domain: this.#parts.routes.hostOf(route.mailbox),
        explanation: reason + past,
        advice: record.retry ? `It was retried as ${record.retry.id}.` : 'It is kept as a dead letter.',
        at: new Date(record.diedMs).toISOString(),
      };
    });
  }

  /** Of those that were only counted, the latest stands for all. */
  #searchPast(burst: Burst): void {
    const { seqs, details, count } = burst;
    const wanted = this.#pattern.id?.seq;
    if (count > details.length) {
      const rest = undetailed(burst);
      const seq = wanted ?? seqs.highest;
      const others = count - details.length;
      const note = others > 1 ? ` It is one of ${others} in the minute up to that time, which were only counted.` : '';
      if (rest.has(seq)) this.#considerPast(burst, { seq, wallMs: burst.wallMs, preview: null }, note);
    }
    for (const detail of details.toReversed()) this.#considerPast(burst, detail, '');
  }

  #considerPast(burst: Burst, { seq, wallMs, preview }: Detail, note: string): void {
    this.#consider(burst, burst.streamKey, seq, () => {
      // What happened here was to one copy. Another may since have been reported as consumed.
      const isConsumed = this.#parts.tuples.find(burst.mailbox)?.marks.has(burst.streamKey, seq) === true;
      if (isConsumed && !['done', 'withdrawn', 'replaced'].includes(burst.fate))
        return this.#done(burst.mailbox, burst.streamKey, seq, burst.operation);
      const { reason, advice } = explainFate(burst, this.#domains);
      return {
        operation: burst.operation,
        preview,
        state: burst.fate,
        progress: burst.progress,
        domain: burst.host,
        explanation: reason + note,
        advice,
        at: new Date(wallMs).toISOString(),
        tuple: null,
      };
    });
  }

  /** Marks are kept for the protocol's sake, so they tell of healthy calls at no cost. They do not name the peer. */
  #searchMarks({ name: mailbox, marks }: Mailbox): void {
    const { id, to } = this.#pattern;
    if (id === undefined && to?.peer !== undefined) return;
    for (const streamKey of marks.streamKeys) {
      const seq = id?.seq ?? marks.highestOf(streamKey);
      if (marks.has(streamKey, seq))
        this.#consider({ mailbox, lane: undefined }, streamKey, seq, () => this.#done(mailbox, streamKey, seq, ''));
    }
  }

  #done(mailbox: string, streamKey: string, seq: number, knownOperation: string): Verdict {
    const recent = this.#parts.tuples.finishedCalls.find(
      (route) => route.streamKey === streamKey && route.mailbox === mailbox,
      seq,
    );
    const operation = knownOperation || operationOf(recent?.series);
    const at = recent === undefined ? null : new Date(recent.atMs).toISOString();
    const [domain, explanation] = [this.#parts.routes.hostOf(mailbox), explainDone(mailbox)];
    const unknown = { advice: '', preview: null, tuple: null };
    return { operation, at, state: 'done', progress: 'finished', domain, explanation, ...unknown };
  }

  #consider({ mailbox, lane }: Place, streamKey: string, seq: number, judge: () => Verdict): void {
    const { id, from, to } = this.#pattern;
    if ((id?.seq ?? seq) !== seq || (lane === EVENT_LANE && this.#scope === 'noEvents')) return;
    const { sender, stream, isReply } = readStreamKey(streamKey);
    const [caller, callee] = isReply ? [mailbox, sender] : [sender, mailbox];
    // An assignment, or a member's report on one. The call that it carries is found with its dispatcher.
    if (isDispatcher(caller)) return;
    if (id?.hasStream(stream) === false || from?.matches(caller) === false) return;
    const peer = isReply || lane === EVENT_LANE ? undefined : lane;
    // Whoever names only a receiver wants all that is addressed to it, and that includes the replies to its own calls.
    const isAddressee = isReply && from === undefined && to?.peer === undefined && to?.matches(mailbox) === true;
    if (to?.matches(callee, peer) === false && !isAddressee) return;
    const key = `${mailbox} ${streamKey}${seq}`;
    if (this.#found.has(key)) return;
    if (this.#room === 0) return void (this.#isComplete = false);
    this.#room--;
    const address = isReply ? callee : addressOf({ mailbox, lane: lane ?? '' });
    const call = { id: `${stream}.${seq}`, from: caller, to: address, reply: isReply };
    this.#found.set(key, { ...call, mediator: this.#context.domain, consoleUrl: null, deadLetter: false, ...judge() });
  }
}
