import { create } from '@bufbuild/protobuf';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { compareText } from '../../../shared/base/text.js';
import {
  type LetterAnswer,
  LetterAnswerSchema,
  type LetterFilter,
  type LetterQuestion,
  LetterQuestionSchema,
  type LetterSearch,
  LetterSearchSchema,
} from '../../../shared/protocol/gen/letters_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import { decodeRoute, type Tuple, tupleId } from '../../../shared/protocol/tuple.js';
import { RETRY_OUTCOMES } from '../../api-views.js';
import type * as views from '../../api-views.js';
import type { ControlHandler, ControlSink } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import { causeOf, type Letter } from '../../queues/dead-letters.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { type Answer, Conversation, type Question } from './conversation.js';
import { isNarrowed, matcherOf, readFilter } from './filter.js';
import { HandingOn } from './handing-on.js';
import { Purger, type PurgerParts } from './purger.js';
import { bySubstance, Reconciler, type ReconcilerParts } from './reconciler.js';
import { checkAddress, Retrier, type RetrierParts } from './retrier.js';
import { forOthers, timeOf, type Told, valuesOf, viewOf } from './views.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'limits' | 'counts' | 'journal'>;

/** Whole values may have megabytes each. */
const PAGE = { usual: 100, largest: 1_000, withValues: 10 } as const;
const LARGEST_PREVIEWED_BYTES = 20 * 1024;
const RETRIES_PER_ORDER = 500;
const VISITS_PER_TURN = 5_000;
const CURSOR = /^(\d{1,16}) (\S{1,2000}#) (\d{1,16})$/;

export interface DeskParts extends Omit<ReconcilerParts, 'tuples'>, Omit<RetrierParts, 'tuples'> {
  readonly tuples: ReconcilerParts['tuples'] & RetrierParts['tuples'] & PurgerParts['tuples'];
  readonly neighbours: Pick<Neighbours, 'acquaintanceOf' | 'hopTo'>;
  /** Where operators open this mediator's console. */
  readonly consoleUrl: string | undefined;
  /** Undefined unless it is safe to link to. */
  readConsoleUrl(text: string): string | undefined;
  previewOf(tuple: Tuple): string | null;
}

/** Where a letter stands in a list. */
interface Place {
  readonly diedMs: number;
  readonly streamKey: string;
  readonly seq: number;
}

interface Found {
  /** One for each call, the newest first. */
  readonly letters: readonly Told[];
  readonly next: Place | undefined;
  readonly answers: readonly LetterAnswer[];
  readonly unasked: readonly string[];
}

/**
 * Lists, retries and purges the dead letters of the whole federation, and does so for other mediators with those that
 * are held here. Values stay at home: an admin token opens one mediator's store.
 */
export class DeadLetterDesk implements views.DeadLetterAdmin, ControlHandler {
  readonly handingOn: HandingOn;
  readonly #context: Context;
  readonly #parts: DeskParts;
  readonly #conversation: Conversation;
  readonly #reconciler: Reconciler;
  readonly #retrier: Retrier;
  readonly #purger: Purger;

  constructor(context: Context, parts: DeskParts) {
    this.#context = context;
    this.#parts = parts;
    const isLeaving = (letter: Letter): boolean => this.handingOn.isLeaving(letter);
    const review = (letter: Letter): void => this.#reconciler.review(letter);
    this.#conversation = new Conversation(context, parts.neighbours, (question, from) => this.#answer(question, from));
    this.#reconciler = new Reconciler(context, parts, this.#conversation, isLeaving);
    this.#retrier = new Retrier(context, parts, { isLeaving, retried: review });
    this.#purger = new Purger(context, parts, this.#conversation);
    this.handingOn = new HandingOn(context, parts.deadLetters, this.#conversation, review);
    parts.deadLetters.listener = { kept: review };
  }

  /** Once mailboxes have been restored. */
  start(): Promise<void> {
    this.#purger.resume();
    return this.#retrier.resume();
  }

  async list(query: views.DeadQuery = {}): Promise<views.DeadLettersView> {
    const filter = readFilter(query, this.#context.clock.wall(), ['after', 'limit', 'values']);
    const { values = 'start', limit = PAGE.usual } = query;
    if (!Number.isInteger(limit) || limit < 0 || limit > PAGE.largest)
      throw invalid(`limit is ${quote(limit)}. Give a whole number from 0 to ${PAGE.largest}.`);
    if (!['none', 'start', 'all'].includes(values))
      throw invalid(`values is ${quote(values)}. Give none, start or all.`);
    const most = values === 'all' ? Math.min(limit, PAGE.withValues) : limit;
    const { letters, next, answers, unasked } = await this.#find(filter, most, readCursor(query.after));
    const items: views.DeadLetterView[] = [];
    // One read at a time, so that a commit never queues behind more than one.
    for (const letter of letters) items.push({ ...viewOf(letter), ...(await this.#valuesOf(letter, values)) });
    const cursor = next === undefined ? null : `${next.diedMs} ${next.streamKey} ${next.seq}`;
    const { total, causes } = sumOf(answers);
    const newestAt = total === 0 ? null : timeOf(Math.max(...answers.map(({ newestMs }) => newestMs)));
    return { domain: this.#context.domain, total, causes, newestAt, items, next: cursor, unasked };
  }

  async retry(order: views.DeadRetryOrder): Promise<views.RetriesView> {
    const filter = this.#readOrder(order, 'retry', ['to']);
    if (order.state !== undefined)
      throw invalid('A retry takes no state: it sends the letters that have not been sent.');
    const to = order.to === undefined ? '' : checkAddress(order.to);
    // All are found first, so that a retry which dies at once is not retried again in the same breath.
    const { letters, unasked } = await this.#findAll({ ...filter, state: 'all' });
    const dead = inOrderWritten(letters.filter(({ record }) => record.retry === undefined));
    const addresses = [...new Set(dead.map(({ route }) => route.to))];
    if (to !== '' && addresses.length > 1 && filter.ids.length === 0) {
      const some = addresses.slice(0, 3).join(', ');
      throw invalid(
        `These letters were for ${addresses.length} addresses, such as ${some}. Give the mistyped one as a filter.`,
      );
    }
    const items = letters.flatMap((letter) => {
      const { retry } = letter.record;
      return retry === undefined ? [] : [retryViewOf(letter, { ...retry, outcome: 'already_sent', reason: '' })];
    });
    const byHolder = new Map<string, Told[]>();
    for (const letter of dead)
      if (!byHolder.get(letter.mediator)?.push(letter)) byHolder.set(letter.mediator, [letter]);
    for (const [holder, held] of byHolder) {
      for (let isSilent = false; held.length > 0;) {
        const some = held.splice(0, RETRIES_PER_ORDER);
        const calls = some.map(({ route, seq }) => ({ streamKey: route.streamKey, seq }));
        const answer: LetterAnswer | undefined = isSilent
          ? undefined
          : await this.#ask(holder, { case: 'retry', value: { calls, to } });
        isSilent = answer === undefined;
        const reason = `The mediator of ${holder} did not answer. Repeat this to find out: nothing is sent twice.`;
        for (const [index, letter] of some.entries())
          items.push(retryViewOf(letter, answer?.outcomes[index] ?? { outcome: 'unknown', id: '', to: '', reason }));
      }
    }
    const count = (wanted: views.RetryView['outcome']): number =>
      items.filter(({ outcome }) => outcome === wanted).length;
    const totals = {
      sent: count('sent'),
      alreadySent: count('already_sent'),
      failed: count('failed') + count('unknown'),
    };
    if (dead.length > 0) this.#context.log.info({ ...totals, to: to || undefined }, 'Dead letters were retried.');
    return { ...totals, items, unasked };
  }

  async purge(order: views.DeadOrder): Promise<views.PurgeView> {
    const filter = this.#readOrder(order, 'purge', []);
    const { answers, unasked } = await this.#askAll({ case: 'purge', value: filter });
    const purged = sumOf([...answers.values()]).total;
    const spared =
      filter.state === 'dead'
        ? await this.#find({ ...filter, state: 'retried' }, 0, undefined, new Set(unasked))
        : undefined;
    return { purged, retriedLeft: sumOf(spared?.answers ?? []).total, unasked };
  }

  purgeAddress(address: string): Promise<views.AddressPurgeView> {
    return this.#purger.order(address);
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    this.#conversation.control(pdu, domain, neighbour);
  }

  linked(domain: string): void {
    this.#conversation.giveUp(domain);
    this.#purger.linked(domain);
    this.#reconciler.askSoon();
  }

  unlinked(domain: string): void {
    this.#conversation.giveUp(domain);
  }

  close(): void {
    this.#reconciler.close();
    this.#retrier.close();
    this.#conversation.giveUp();
  }

  /** A filter that is missing, as from an unset variable, must not be taken to mean every letter. */
  #readOrder(order: views.DeadOrder, verb: string, others: readonly string[]): LetterFilter {
    const filter = readFilter(order ?? {}, this.#context.clock.wall(), ['all', ...others]);
    if (isNarrowed(filter) || order?.all === true) return filter;
    throw invalid(`Say which dead letters to ${verb}: give ids or a filter, or "all" (--all) for every one.`);
  }

  async #findAll(filter: LetterFilter): Promise<Pick<Found, 'letters' | 'unasked'>> {
    const [letters, unasked] = [new Array<Told>(), new Set<string>()];
    let after: Place | undefined;
    do {
      const found = await this.#find(filter, PAGE.largest, after, unasked);
      letters.push(...found.letters);
      for (const domain of found.unasked) unasked.add(domain);
      after = found.next;
    } while (after !== undefined);
    return { letters: oneForEachCall(letters), unasked: [...unasked].sort() };
  }

  async #find(filter: LetterFilter, limit: number, after: Place | undefined, silent?: Set<string>): Promise<Found> {
    const key = after && { streamKey: after.streamKey, seq: after.seq };
    const search = create(LetterSearchSchema, { filter, limit, after: key, afterDiedMs: after?.diedMs });
    const { answers, unasked } = await this.#askAll({ case: 'search', value: search }, silent);
    const all = [...answers].flatMap(([mediator, { found, consoleUrl: url }]) => {
      const consoleUrl = (mediator === this.#context.domain ? undefined : this.#parts.readConsoleUrl(url)) ?? null;
      return found.flatMap(({ record, unheard }) =>
        record ? [{ route: decodeRoute(record.route), seq: record.seq, record, mediator, consoleUrl, unheard }] : [],
      );
    });
    const page = all.sort(newestFirst).slice(0, limit);
    const last = page.at(-1);
    const hasMore = all.length > limit || [...answers.values()].some(({ more }) => more);
    const next = hasMore && last !== undefined ? placeOf(last) : undefined;
    return { letters: oneForEachCall(page), next, answers: [...answers.values()], unasked };
  }

  async #askAll(
    question: Question,
    silent?: Set<string>,
  ): Promise<{ answers: Map<string, LetterAnswer>; unasked: string[] }> {
    const domains = [this.#context.domain, ...this.#parts.links.domains.toSorted()].filter((one) => !silent?.has(one));
    const replies = await Promise.all(domains.map((domain) => this.#ask(domain, question)));
    const answers = new Map(domains.flatMap((domain, index) => (replies[index] ? [[domain, replies[index]]] : [])));
    return { answers, unasked: domains.filter((domain) => !answers.has(domain)) };
  }

  async #ask(domain: string, question: Question): Promise<LetterAnswer | undefined> {
    if (domain !== this.#context.domain) return this.#conversation.ask(domain, question);
    return create(LetterAnswerSchema, await this.#answer(create(LetterQuestionSchema, { question }).question, domain));
  }

  #answer(question: LetterQuestion['question'], asker: string): Answer | Promise<Answer> {
    switch (question.case) {
      case 'search':
        return this.#search(question.value, asker);
      case 'purge':
        return this.#purge(question.value);
      case 'purgeOrders':
        return this.#purger.take(question.value).then((purged) => ({ purged }));
      case 'retry':
        return this.#retrier.carryOut(question.value).then((outcomes) => ({ outcomes }));
      case 'claims':
        return { verdicts: this.#reconciler.verdictsOn(question.value, asker) };
      case 'handover':
        return this.handingOn.take(question.value);
      case undefined:
        return { failed: true };
    }
  }

  async #search({ filter, limit, after, afterDiedMs }: LetterSearch, asker: string): Promise<Answer> {
    const { domain } = this.#context;
    const matching = await this.#matching(filter);
    const start = after && { ...after, diedMs: afterDiedMs };
    const rest = start === undefined ? matching : matching.filter((letter) => compare(placeOf(letter), start) > 0);
    const page = newestOf(rest, Math.min(limit, PAGE.largest));
    const found = page.map((letter) => ({
      record: asker === domain ? { ...letter.record } : forOthers(letter, domain),
      unheard: this.#reconciler.unheardOf(letter),
    }));
    const newestMs = matching.reduce((newest, { record }) => Math.max(newest, record.diedMs), 0);
    const totals = totalsOf(matching);
    return { found, more: rest.length > page.length, totals, newestMs, consoleUrl: this.#parts.consoleUrl };
  }

  async #purge(filter: LetterFilter): Promise<Answer> {
    const { journal, log } = this.#context;
    const { deadLetters } = this.#parts;
    if (journal.failure?.code === 'unavailable') throw new EsperantoError('unavailable', journal.failure.message);
    const matching = (await this.#matching(filter)).filter((letter) => deadLetters.has(letter));
    for (const letter of matching) deadLetters.purge(letter);
    await new Promise((resolve) => deadLetters.whenSaved(resolve));
    if (matching.length > 0) log.info({ count: matching.length }, 'Dead letters were purged.');
    return { totals: totalsOf(matching) };
  }

  /** The latest to be kept first. It lets the mediator get on with its work in between. */
  async #matching(filter: LetterFilter | undefined): Promise<Letter[]> {
    if (filter === undefined) return [];
    const [matches, matching] = [matcherOf(filter), new Array<Letter>()];
    let visits = 0;
    for (const letter of this.#parts.deadLetters.all()) {
      if (matches(letter)) matching.push(letter);
      if (++visits % VISITS_PER_TURN === 0) await new Promise<void>((resume) => this.#context.clock.after(0, resume));
    }
    return matching.reverse();
  }

  async #valuesOf(told: Told, wanted: views.DeadQuery['values']): Promise<Partial<views.DeadLetterView>> {
    const { deadLetters } = this.#parts;
    const letter = deadLetters.find(told.route.streamKey, told.seq);
    const isPreviewed = told.record.tupleBytes <= LARGEST_PREVIEWED_BYTES;
    if (letter === undefined || wanted === 'none' || (wanted === 'start' && !isPreviewed)) return {};
    const tuple = await deadLetters.tupleOf(letter);
    if (tuple === undefined) return {};
    return { preview: this.#parts.previewOf(tuple), values: wanted === 'all' ? valuesOf(tuple) : null };
  }
}

function placeOf({ route, seq, record }: Letter): Place {
  return { diedMs: record.diedMs, streamKey: route.streamKey, seq };
}

function compare(a: Place, b: Place): number {
  return b.diedMs - a.diedMs || compareText(b.streamKey, a.streamKey) || b.seq - a.seq;
}

function newestFirst(a: Letter, b: Letter): number {
  return b.record.diedMs - a.record.diedMs || compare(placeOf(a), placeOf(b));
}

/** Those that were kept last mostly died last, so few besides them need sorting. */
function newestOf(letters: readonly Letter[], count: number): Letter[] {
  const bar = letters.slice(0, count).sort(newestFirst).at(-1);
  const rivals = letters.filter((letter) => bar !== undefined && newestFirst(letter, bar) <= 0);
  return rivals.sort(newestFirst).slice(0, count);
}

function readCursor(text: unknown): Place | undefined {
  if (text === undefined) return undefined;
  const [, diedMs, streamKey, seq] = (typeof text === 'string' ? CURSOR.exec(text) : null) ?? [];
  if (streamKey !== undefined) return { diedMs: Number(diedMs), streamKey, seq: Number(seq) };
  throw invalid(`after is ${quote(text)}. Give the "next" of the page before.`);
}

/** Two mediators hold a letter of one call only until they have heard of each other's. */
function oneForEachCall(letters: readonly Told[]): Told[] {
  const byCall = new Map<string, Told>();
  for (const letter of letters) {
    const known = byCall.get(tupleId(letter));
    if (known === undefined || (bySubstance(letter, known) || compareText(letter.mediator, known.mediator)) < 0)
      byCall.set(tupleId(letter), letter);
  }
  return [...byCall.values()];
}

/** Within a stream by seq, since the times of two copies can cross. */
function inOrderWritten(letters: readonly Told[]): Told[] {
  const firstSentMs = new Map<string, number>();
  for (const { route, record } of letters)
    firstSentMs.set(route.streamKey, Math.min(record.sentMs, firstSentMs.get(route.streamKey) ?? Infinity));
  const startOf = ({ route }: Letter): number => firstSentMs.get(route.streamKey) ?? 0;
  return letters.toSorted(
    (a, b) => startOf(a) - startOf(b) || compareText(a.route.streamKey, b.route.streamKey) || a.seq - b.seq,
  );
}

function totalsOf(letters: readonly Letter[]): { cause: string; count: number }[] {
  const counts = new Map<string, number>();
  for (const { record } of letters) counts.set(record.cause, (counts.get(record.cause) ?? 0) + 1);
  return Array.from(counts, ([cause, count]) => ({ cause, count }));
}

function sumOf(answers: readonly LetterAnswer[]): Pick<views.DeadLettersView, 'total' | 'causes'> {
  const causes: Partial<Record<views.DeadCause, number>> = {};
  const totals = answers.flatMap((answer) => answer.totals);
  for (const one of totals) causes[causeOf(one)] = (causes[causeOf(one)] ?? 0) + one.count;
  return { total: totals.reduce((sum, { count }) => sum + count, 0), causes };
}

function retryViewOf(letter: Told, told: { outcome: string; id: string; to: string; reason: string }): views.RetryView {
  const { id, from, to, method, mayHaveRun } = viewOf(letter);
  const outcome = RETRY_OUTCOMES.find((known) => known === told.outcome) ?? 'unknown';
  return {
    id,
    from,
    to: told.to || to,
    method,
    mayHaveRun,
    outcome,
    retryId: told.id || null,
    reason: (outcome !== 'sent' && told.reason) || null,
    waiting: (outcome === 'sent' && told.reason) || null,
  };
}
