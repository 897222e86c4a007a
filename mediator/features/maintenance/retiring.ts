import { create } from '@bufbuild/protobuf';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames, suggest } from '../../../shared/base/spelling.js';
import { checkName } from '../../../shared/protocol/address.js';
import { type Retirement, RetirementSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { isRecord } from '../../../shared/protocol/values/codec.js';
import type { Needs } from '../../store/journal.js';
import type { Directory } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { MOST_RETIREMENTS, type Retirements } from '../../routing/retirements.js';
import type { Drain } from './drain.js';
import { areSame, type Holdings, type NeighbourReports, NO_HOLDINGS } from './neighbour-reports.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

/** How long a mediator that retires itself waits to hear the news back from another. */
const ECHO_WAIT = { stepMs: 50, steps: 200 } as const;

export interface RetireOptions {
  /** Retires a drained domain although its shared space holds tuples, or it retains events. They are lost. */
  readonly discard?: boolean | undefined;
}

export interface RetirementView {
  readonly domain: string;
  /** The domain whose mediator was asked. */
  readonly by: string;
  readonly at: string;
}

/** What an operator should know before confirming. */
export interface RetirementPlan {
  readonly domain: string;
  readonly state: 'drained' | 'unreachable' | 'retired';
  readonly downForMs: number | null;
  /** Those that were last seen there. */
  readonly devices: number;
  /** What it holds, or held when it was last heard. Known only of a domain that was being drained. */
  readonly discards: Holdings;
  /** The others that will hear of it only when they are back. */
  readonly unreachableDomains: readonly string[];
}

export type RetirementResult = RetirementView & Pick<RetirementPlan, 'unreachableDomains'>;

interface RetiringParts {
  readonly directory: Directory;
  readonly drain: Pick<Drain, 'isDrained' | 'holdings'>;
  readonly neighbours: Neighbours;
  readonly reports: NeighbourReports;
  readonly retirements: Retirements;
}

/** An operator's request to retire a domain: whether it may be granted, and granting it. */
export class Retiring {
  readonly #context: Context;
  readonly #parts: RetiringParts;

  constructor(context: Context, parts: RetiringParts) {
    this.#context = context;
    this.#parts = parts;
  }

  list(): RetirementView[] {
    return this.#parts.retirements.all.map(viewOf);
  }

  /** Changes nothing. Throws what `retire` would. */
  async plan(name: unknown, options: RetireOptions = {}): Promise<RetirementPlan> {
    const domain = checkName(name, 'The domain');
    const mayDiscard = checkDiscard(options);
    const { directory, drain, neighbours, reports } = this.#parts;
    await this.#hearFromAll();
    const state = this.#stateOf(domain);
    const holdings = domain === this.#context.domain ? drain.holdings : reports.holdingsOf(domain);
    const discards = state === 'retired' ? NO_HOLDINGS : holdings;
    if (!mayDiscard && !areSame(discards, NO_HOLDINGS)) throw wouldLose(domain, state, discards);
    const downForMs = this.#context.clock.now() - neighbours.unreachableSince(domain);
    return {
      domain,
      state,
      downForMs: state === 'unreachable' ? Math.round(downForMs) : null,
      devices: [...directory.all()].filter(({ host }) => host === domain).length,
      discards,
      unreachableDomains: neighbours.unreachable.filter((other) => other !== domain),
    };
  }

  /** Resolves once the retirement is stored, and on its way to every mediator that can be reached. */
  async retire(name: unknown, options?: RetireOptions): Promise<RetirementResult> {
    const { clock, journal, domain: by } = this.#context;
    const { neighbours, retirements } = this.#parts;
    const { domain, state, unreachableDomains } = await this.plan(name, options);
    if (state !== 'retired') {
      const retirement = create(RetirementSchema, { domain, by, wallTime: clock.wall() });
      // One that hears of its own retirement stops at once. So the others must have it first, and they send it back.
      if (domain === by) neighbours.broadcast({ case: 'retirements', value: { retirements: [retirement] } });
      else retirements.learn([retirement]);
    }
    for (let step = 0; domain === by && !retirements.has(domain) && step < ECHO_WAIT.steps; step++) {
      await new Promise<void>((resolve) => clock.after(ECHO_WAIT.stepMs, resolve));
    }
    await new Promise<void>((resolve) => journal.afterAttempt(resolve));
    const retirement = retirements.find(domain);
    if (retirement === undefined || journal.failure !== undefined) {
      const cause = journal.failure?.message ?? 'No other mediator answered.';
      const remedy = 'Run the command again, with --admin naming another mediator.';
      throw new EsperantoError('unavailable', `The retirement of ${domain} may not be stored. ${cause} ${remedy}`);
    }
    await this.#hearFromAll();
    return { ...viewOf(retirement), unreachableDomains };
  }

  #hearFromAll(): Promise<unknown> {
    return new Promise((resolve) => this.#parts.neighbours.ask({ impatient: true }, resolve));
  }

  #stateOf(domain: string): RetirementPlan['state'] {
    const { drain, neighbours, reports, retirements } = this.#parts;
    const own = this.#context.domain;
    if (retirements.has(domain)) return 'retired';
    if (retirements.ownRetirement !== undefined) throw retirements.ownRetirement;
    if (domain !== own && !neighbours.knows(domain)) {
      const hint = suggest(domain, [...neighbours.unreachable, ...neighbours.reachable, own]);
      throw new EsperantoError('not_found', `The mediator of ${own} knows no domain called ${quote(domain)}. ${hint}`);
    }
    if (retirements.size >= MOST_RETIREMENTS) {
      const message = `${MOST_RETIREMENTS} domains are retired, which is the limit. Start a new mediator for ${domain} instead.`;
      throw new EsperantoError('resource_exhausted', message);
    }
    if (domain !== own && neighbours.hopTo(domain) === undefined) return 'unreachable';
    if (!(domain === own ? drain.isDrained : reports.isDrained(domain))) {
      throw new EsperantoError(
        'failed_precondition',
        `The mediator of ${domain} is running and has not been drained, so what it holds would be lost. ` +
          'Run "esperanto drain" with --admin naming that mediator, then retire it.',
      );
    }
    if (neighbours.reachable.length > 0) return 'drained';
    const message = `The mediator of ${own} can reach no other. Retire ${own} with --admin naming one that stays.`;
    throw new EsperantoError('failed_precondition', message);
  }
}

function checkDiscard(options: RetireOptions): boolean {
  if (!isRecord(options)) throw invalid(`retire was given ${quote(options)}. Give it options, like { discard: true }.`);
  checkOptionNames(options, ['discard'], 'retire');
  const { discard = false } = options;
  if (typeof discard === 'boolean') return discard;
  throw invalid(`discard is ${quote(discard)}. Give true or false.`);
}

function wouldLose(domain: string, state: RetirementPlan['state'], holdings: Holdings): EsperantoError {
  const { spaceTuples, retainedEvents } = holdings;
  const [held, steps] = [new Array<string>(), state === 'unreachable' ? ['start its mediator'] : []];
  if (spaceTuples > 0) {
    held.push(`${spaceTuples} ${spaceTuples === 1 ? 'tuple' : 'tuples'} in its shared space`);
    steps.push(`save the space with "esperanto space export space:${domain} --out FILE"`);
  }
  if (retainedEvents > 0) {
    held.push(`${retainedEvents} retained ${retainedEvents === 1 ? 'event' : 'events'}`);
    steps.push('publish what is retained again in another domain');
  }
  const verb = state === 'unreachable' ? 'was drained and stopped with' : 'still holds';
  return new EsperantoError(
    'failed_precondition',
    `${domain} ${verb} ${held.join(' and ')}, which would be lost. First ${steps.join(', and ')}. ` +
      'Then retire it with --discard.',
  );
}

function viewOf({ domain, by, wallTime }: Retirement): RetirementView {
  return { domain, by, at: new Date(wallTime).toISOString() };
}
