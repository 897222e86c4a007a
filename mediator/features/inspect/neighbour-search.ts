import type { CallAnswer, CallQuestion } from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import { CALL_STATES, PROGRESSES } from '../../api-views.js';
import type { ControlHandler, ControlSink } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { type CallPattern, IdPattern, NamePattern } from './call-pattern.js';
import { CallSearch, type Finding, type Findings, LONGEST_SEARCH_MS, type SearchParts } from './call-search.js';
import { readConsoleUrl } from './console-url.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

const PATIENCE_MS = LONGEST_SEARCH_MS + 1_000;
/** Searches for other mediators at one time. A further one is answered as incomplete. */
const MOST_SEARCHES = 8;
const NOT_SEARCHED: Findings = { complete: false, found: [] };

export interface NeighbourSearchParts extends SearchParts {
  readonly neighbours: Pick<Neighbours, 'hopTo'>;
}

interface Awaited {
  readonly domain: string;
  settle(findings: Findings | undefined): void;
}

/**
 * Puts a search for calls to other mediators, and answers theirs. Values and events stay at home: a console's token opens
 * one mediator's store, and link filters decide where events go.
 */
export class NeighbourSearch implements ControlHandler {
  readonly #context: Context;
  readonly #parts: NeighbourSearchParts;
  readonly #consoleUrl: string | undefined;
  readonly #awaited = new Map<number, Awaited>();
  #lastRequest = 0;
  #searches = 0;

  constructor(context: Context, parts: NeighbourSearchParts, consoleUrl: string | undefined) {
    this.#context = context;
    this.#parts = parts;
    this.#consoleUrl = consoleUrl;
  }

  /** Undefined if it cannot be reached, or does not answer in time. */
  ask(domain: string, { id, from, to }: CallPattern): Promise<Findings | undefined> {
    const hop = this.#parts.neighbours.hopTo(domain);
    if (hop === undefined) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const request = ++this.#lastRequest;
      const settle = (findings: Findings | undefined): void => {
        timer.cancel();
        this.#awaited.delete(request);
        resolve(findings);
      };
      const timer = this.#context.clock.after(PATIENCE_MS, () => settle(undefined));
      this.#awaited.set(request, { domain, settle });
      const names = { from: from?.text, fromFragment: from?.isFragment, to: to?.text, toFragment: to?.isFragment };
      hop.control({ case: 'callQuestion', value: { request, id: id?.text, ...names } });
    });
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    if (pdu.case === 'callQuestion') void this.#answer(pdu.value, neighbour);
    if (pdu.case !== 'callAnswer') return;
    const awaited = this.#awaited.get(pdu.value.request);
    if (awaited?.domain === domain) awaited.settle(readAnswer(pdu.value, domain));
  }

  unlinked(domain: string): void {
    for (const awaited of this.#awaited.values()) if (awaited.domain === domain) awaited.settle(undefined);
  }

  close(): void {
    for (const awaited of this.#awaited.values()) awaited.settle(undefined);
  }

  async #answer(question: CallQuestion, neighbour: ControlSink): Promise<void> {
    const { complete, found } = this.#searches < MOST_SEARCHES ? await this.#search(question) : NOT_SEARCHED;
    const calls = found.map(
      ({ id, from, to, operation, reply, state, progress, domain, explanation, advice, at, deadLetter }) => ({
        ...{ id, from, to, operation, reply, state, progress, domain, explanation, advice, deadLetter },
        at: at ?? '',
      }),
    );
    const value = { request: question.request, complete, calls, consoleUrl: this.#consoleUrl };
    neighbour.control({ case: 'callAnswer', value });
  }

  async #search({ id, from, fromFragment, to, toFragment }: CallQuestion): Promise<Findings> {
    const pattern = {
      id: IdPattern.parse(id),
      from: from === '' ? undefined : new NamePattern(from, fromFragment),
      to: to === '' ? undefined : new NamePattern(to, toFragment),
    };
    this.#searches++;
    try {
      return await new CallSearch(this.#context, this.#parts, pattern, 'noEvents').run();
    } catch (error) {
      this.#context.journal.complain(error, "Another mediator's search for a call is incomplete.");
      return NOT_SEARCHED;
    } finally {
      this.#searches--;
    }
  }
}

function readAnswer({ complete, calls, consoleUrl: given }: CallAnswer, mediator: string): Findings {
  const consoleUrl = readConsoleUrl(given) ?? null;
  const found = calls.flatMap((call): Finding[] => {
    const { id, from, to, operation, reply, domain, explanation, advice, deadLetter } = call;
    const state = CALL_STATES.find((known) => known === call.state);
    const progress = PROGRESSES.find((known) => known === call.progress) ?? 'unknown';
    if (state === undefined) return [];
    const words = { explanation, advice, deadLetter, at: call.at || null, preview: null, tuple: null };
    return [{ id, from, to, operation, reply, mediator, consoleUrl, state, progress, domain, ...words }];
  });
  return { complete: complete && found.length === calls.length, found };
}
