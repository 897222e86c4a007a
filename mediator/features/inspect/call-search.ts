import type { Clock } from '../../../shared/base/clock.js';
import { EVENT_LANE, REPLY_LANE, splitTupleId } from '../../../shared/protocol/tuple.js';
import type { Progress } from '../../contracts.js';
import type { CallQuery, CallsView, CallView, TupleView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { Position } from '../../store/store.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import type { Directory } from '../../routing/directory.js';
import type { Routes } from '../../routing/routes.js';
import type { Burst, History } from './history.js';
import { readStreamKey, type TupleViews } from './tuple-views.js';
import {
  addressOf,
  explainDone,
  explainFate,
  explainProgress,
  explainWait,
  REPLACED,
  type Situation,
  WITHDRAWN,
} from './wording.js';

type Context = Needs<'domain' | 'clock'>;

/** Of those that are here, and again of those that have been. */
const MOST_FOUND = 20;
const LONGEST_SEARCH_MS = 3_000;
const ROWS_PER_READ = 256;
const VISITS_PER_TURN = 500;

export interface SearchParts {
  readonly devices: Pick<DeviceManager, 'connectionOf' | 'isOnline'>;
  readonly directory: Directory;
  readonly history: History;
  readonly routes: Pick<Routes, 'hostOf' | 'causeOfWait'>;
  readonly tuples: TupleManager;
}

type Place = Pick<Situation, 'mailbox' | 'lane'>;
interface Whereabouts {
  readonly streamKey: string;
  readonly progress: Progress;
  /** A receipt for it is due. */
  readonly isOut: boolean;
}
type Verdict = Omit<CallView, 'id' | 'from' | 'to' | 'reply'>;

/** One answer to "where is my call?": from the mailboxes, then the history, then what receivers have consumed. */
export class CallSearch {
  readonly #context: Context;
  readonly #parts: SearchParts;
  readonly #tupleViews: TupleViews;
  readonly #query: CallQuery;
  readonly #endsAtMs: number;
  /** By mailbox and tuple. The first word on each stands. */
  readonly #found = new Map<string, CallView>();
  #room = MOST_FOUND;
  #isComplete = true;

  constructor(context: Context, parts: SearchParts, tupleViews: TupleViews, query: CallQuery) {
    this.#context = context;
    this.#parts = parts;
    this.#tupleViews = tupleViews;
    this.#query = query;
    this.#endsAtMs = context.clock.now() + LONGEST_SEARCH_MS;
  }

  async run(): Promise<CallsView> {
    const { clock } = this.#context;
    const { history } = this.#parts;
    const lanes: Lane[] = [];
    await walk(clock, this.#mailboxes(), (mailbox) => {
      for (const lane of mailbox.lanes.values()) if (lane.count > 0 && this.#mayHold(lane)) lanes.push(lane);
    });
    for (const lane of lanes) await this.#searchRows(lane);
    await walk(clock, lanes, (lane) => {
      for (const entry of lane.entries.values())
        this.#considerHeld(lane, entry.id, () => this.#tupleViews.ofEntry(entry));
    });
    const held = this.#isComplete ? `${this.#found.size || 'none'}` : `at least ${this.#found.size}`;
    this.#room = MOST_FOUND;
    const past: Burst[] = [...history.losses, ...history.departures];
    for (const burst of past.sort((a, b) => b.number - a.number)) this.#considerPast(burst);
    await walk(clock, this.#mailboxes(), (mailbox) => this.#searchMarks(mailbox));
    return { summary: this.#summarise(held), complete: this.#isComplete, calls: [...this.#found.values()] };
  }

  /** A call waits in its receiver's mailbox, and its reply in its sender's. */
  #mailboxes(): Iterable<Mailbox> {
    const { tuples } = this.#parts;
    const { from, to } = this.#query;
    if (from === undefined || to === undefined) return tuples.all();
    return [...new Set([to, from])].flatMap((name) => tuples.find(name) ?? []);
  }

  #mayHold({ mailboxName, name }: Lane): boolean {
    const { from, to, peer } = this.#query;
    if (name === REPLY_LANE) return (from ?? mailboxName) === mailboxName;
    return (to ?? mailboxName) === mailboxName && (peer ?? name) === name;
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
    return this.#query.id !== undefined && kind !== 'event' && kind !== 'solicit';
  }

  #considerHeld(lane: Lane, tupleId: string, describe: () => TupleView): void {
    const { streamKey, seq } = splitTupleId(tupleId);
    this.#consider({ mailbox: lane.mailboxName, lane: lane.name }, streamKey, seq, () => {
      const entry = lane.entries.withId(tupleId);
      const known = this.#parts.tuples.find(lane.mailboxName)?.progressOf(streamKey, seq, entry) ?? 'unknown';
      const progress = this.#parts.history.progressOf(known, lane.mailboxName, streamKey, seq);
      const isOut = entry?.state === 'sent' || entry?.state === 'held';
      return this.#judgeHeld(lane, describe(), { streamKey, progress, isOut });
    });
  }

  #judgeHeld(
    { mailboxName: mailbox, name: lane }: Lane,
    tuple: TupleView,
    { streamKey, progress, isOut }: Whereabouts,
  ): Verdict {
    const { routes } = this.#parts;
    const situation = { mailbox, lane, host: routes.hostOf(mailbox), cause: routes.causeOfWait(mailbox, lane) };
    const { reason, advice } = explainWait(situation);
    const known = { operation: tuple.operation, progress, domain: situation.host, at: null, tuple };
    if (tuple.replaced) return { ...known, state: 'replaced', explanation: REPLACED, advice: '' };
    if (tuple.withdrawn) {
      const explanation = `${WITHDRAWN} Word of the withdrawal waits here. ${reason}`;
      return { ...known, state: 'withdrawn', explanation, advice: '' };
    }
    if (isOut && situation.cause === 'forwarding')
      return { ...known, state: 'forwarded', explanation: `It was sent on to ${situation.host}.`, advice };
    if (isOut && situation.cause === 'busy' && tuple.kind !== 'reply') {
      const explanation =
        progress === 'started'
          ? `${mailbox} has reported starting it, and has not reported finishing.`
          : `It was sent to ${mailbox}, which has not reported finishing. It may wait its turn, be running, or have run.`;
      return { ...known, state: 'running', explanation, advice };
    }
    const past = explainProgress({ mailbox, lane, streamKey, progress });
    const explanation = `It waits here, in ${this.#context.domain}. ${reason} ${past}`;
    return { ...known, state: 'waiting', explanation, advice };
  }

  #considerPast(burst: Burst): void {
    const seq = this.#query.id?.seq ?? burst.seqs.highest;
    if (!burst.seqs.has(seq)) return;
    // What happened here was to one copy. Another may since have been reported as consumed.
    const isConsumed = this.#parts.tuples.find(burst.mailbox)?.marks.has(burst.streamKey, seq) === true;
    this.#consider(burst, burst.streamKey, seq, () => {
      if (isConsumed && !['done', 'withdrawn', 'replaced'].includes(burst.fate))
        return this.#done(burst.mailbox, burst.operation);
      const { reason, advice } = explainFate(burst);
      const others = this.#query.id === undefined && burst.count > 1 ? ` So it was with ${burst.count} in all.` : '';
      return {
        operation: burst.operation,
        state: burst.fate,
        progress: burst.progress,
        domain: burst.host,
        explanation: reason + others,
        advice,
        at: new Date(burst.wallMs).toISOString(),
        tuple: null,
      };
    });
  }

  /** Marks are kept for the protocol's sake, so they tell of healthy calls at no cost. They do not name the peer. */
  #searchMarks({ name: mailbox, marks }: Mailbox): void {
    const { id, peer } = this.#query;
    for (const streamKey of marks.streamKeys) {
      const seq = id?.seq ?? marks.highestOf(streamKey);
      if (!marks.has(streamKey, seq) || (id === undefined && peer !== undefined)) continue;
      this.#consider({ mailbox, lane: peer ?? '' }, streamKey, seq, () => this.#done(mailbox, ''));
    }
  }

  #done(mailbox: string, operation: string): Verdict {
    const [domain, explanation] = [this.#parts.routes.hostOf(mailbox), explainDone(mailbox)];
    return { operation, state: 'done', progress: 'finished', domain, explanation, advice: '', at: null, tuple: null };
  }

  #consider(place: Place, streamKey: string, seq: number, judge: () => Verdict): void {
    const { id, from, to, peer } = this.#query;
    if (id !== undefined && id.seq !== seq) return;
    const { sender, stream, isReply } = readStreamKey(streamKey);
    const [caller, callee] = isReply ? [place.mailbox, sender] : [sender, place.mailbox];
    if ((id?.stream ?? stream) !== stream || (from ?? caller) !== caller || (to ?? callee) !== callee) return;
    if (!isReply && place.lane !== EVENT_LANE && (peer ?? place.lane) !== place.lane) return;
    const key = `${place.mailbox} ${streamKey}${seq}`;
    if (this.#found.has(key)) return;
    if (this.#room === 0) return void (this.#isComplete = false);
    this.#room--;
    const address = isReply ? callee : addressOf(place);
    this.#found.set(key, { id: `${stream}.${seq}`, from: caller, to: address, reply: isReply, ...judge() });
  }

  #summarise(held: string): string {
    const { domain } = this.#context;
    const { id, from, to, peer = '' } = this.#query;
    const [first] = this.#found.values();
    const narrow = this.#isComplete ? '' : ' The search stopped early: give more of id, sender and receiver.';
    if (first !== undefined && id !== undefined)
      return (first.reply ? 'The call has been answered, and this is about its reply. ' : '') + first.explanation;
    if (first !== undefined) return `The mediator of ${domain} holds ${held} of these calls now.${narrow}`;
    if (!this.#isComplete) return `The mediator of ${domain} has not found it so far.${narrow}`;
    return [
      `The mediator of ${domain} holds no such call, and remembers none. That does not show that none ran.`,
      from === undefined ? 'Name its sender to learn where else to look.' : this.#aboutSender(from),
      ...(to === undefined ? [] : [this.#aboutReceiver(to, peer)]),
    ].join(' ');
  }

  #aboutSender(sender: string): string {
    const { devices, directory } = this.#parts;
    const location = directory.find(sender);
    if (location === undefined)
      return `${sender} is not known to have connected, so the call may still be in its own outbox.`;
    if (!location.online) return `${sender} is offline, so the call may still be in its own outbox.`;
    if (location.host !== this.#context.domain || !devices.isOnline(location))
      return `${sender} sends its calls to the mediator of ${location.host}: ask there.`;
    return `${sender} is connected here. The call may have ended, gone by way of another mediator, or not have left it.`;
  }

  #aboutReceiver(mailbox: string, lane: string): string {
    const { routes } = this.#parts;
    const [host, cause] = [routes.hostOf(mailbox), routes.causeOfWait(mailbox, lane)];
    if (cause === 'busy') return `${mailbox} is connected here.`;
    if (cause === 'forwarding') return `Calls for ${mailbox} go on to the mediator of ${host}: ask there.`;
    const { reason, advice } = explainWait({ mailbox, lane, host, cause });
    return cause === 'offline' ? reason : `${reason} ${advice}`;
  }
}

/** Visits a collection of any size, and lets the mediator get on with its work in between. */
export async function walk<Item>(clock: Clock, items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  let visits = 0;
  for (const item of items) {
    visit(item);
    if (++visits % VISITS_PER_TURN === 0) await new Promise<void>((resume) => clock.after(0, resume));
  }
}
