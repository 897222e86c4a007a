import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { isName } from '../../shared/protocol/address.js';
import { type Retirement, RetirementSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { Needs } from '../store/journal.js';

type Context = Needs<'domain' | 'log' | 'journal'>;

const TABLE = 'retirements';
/** The code with which mediators refuse a link to a retired one. Operators see `failed_precondition`. */
const RETIRED = 'retired';
export const MOST_RETIREMENTS = 1_024;
/** Parts of a federation that were apart may each have gone up to the limit. */
const MOST_HEARD = 4 * MOST_RETIREMENTS;

/** The domains that are gone for good. The set only grows, so mediators agree by passing on what is new to them. */
export class Retirements {
  /** Told once the news is in the store, or the store has failed. */
  onNews: ((news: Retirement[]) => void) | undefined;
  onOwnRetirement: ((cause: EsperantoError) => void) | undefined;
  /** Set when this mediator's own domain turns out to be retired. */
  ownRetirement: EsperantoError | undefined;
  readonly #context: Context;
  readonly #known = new Map<string, Retirement>();
  #isClosed = false;

  constructor(context: Context) {
    this.#context = context;
  }

  get size(): number {
    return this.#known.size;
  }

  get all(): Retirement[] {
    return [...this.#known.values()];
  }

  async restore(): Promise<void> {
    for (const { key, value } of await this.#context.journal.store.records(TABLE)) {
      this.#known.set(key, fromBinary(RetirementSchema, value));
    }
    this.refusedWith(this.refusalOf(this.#context.domain));
    if (this.ownRetirement !== undefined) throw this.ownRetirement;
  }

  has(domain: string): boolean {
    return this.#known.has(domain);
  }

  find(domain: string): Retirement | undefined {
    return this.#known.get(domain);
  }

  refusalOf(domain: string): EsperantoError | undefined {
    const retirement = this.#known.get(domain);
    const remedy = 'Start the mediator under another --domain, with an empty store.';
    return retirement && new EsperantoError(RETIRED, `${describeRetirement(retirement)}. ${remedy}`);
  }

  /** Another mediator would not link to this one, perhaps because this one was retired while it was away. */
  refusedWith(cause: EsperantoError | undefined): void {
    if (cause?.code !== RETIRED || this.ownRetirement !== undefined) return;
    this.ownRetirement = new EsperantoError('failed_precondition', cause.message);
    this.onOwnRetirement?.(this.ownRetirement);
  }

  learn(retirements: readonly Retirement[]): void {
    const { journal } = this.#context;
    const news = retirements.filter(({ domain }) => !this.has(domain));
    if (news.length === 0) return;
    if (!news.every(isSound) || this.#known.size + news.length > MOST_HEARD)
      throw new MalformedError('retirements are out of bounds');
    for (const one of news) journal.record(TABLE, one.domain, () => toBinary(RetirementSchema, one));
    journal.afterAttempt(() => this.#enforce(news.filter(({ domain }) => !this.has(domain))));
  }

  close(): void {
    this.#isClosed = true;
  }

  #enforce(news: Retirement[]): void {
    if (this.#isClosed || news.length === 0) return;
    for (const retirement of news) {
      this.#known.set(retirement.domain, retirement);
      this.#context.log.warn({ retired: retirement.domain, by: retirement.by }, 'A domain was retired.');
    }
    this.onNews?.(news);
    this.refusedWith(this.refusalOf(this.#context.domain));
  }
}

/** A sentence without its full stop. */
export function describeRetirement({ domain, by, wallTime }: Retirement): string {
  return `The domain ${domain} was retired for good at ${new Date(wallTime).toISOString()}, through the mediator of ${by}`;
}

function isSound({ domain, by, wallTime }: Retirement): boolean {
  return isName(domain) && isName(by) && !Number.isNaN(new Date(wallTime).getTime());
}
