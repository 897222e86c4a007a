import { Alarm } from '../../../shared/base/clock.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { homeOf } from '../../../shared/protocol/address.js';
import type { Meter, Role } from '../../contracts.js';
import { Claims, type Peers, VERDICT_WAIT_MS } from './claims.js';
import type { UsageQuery, UsageRow, UsageTerms } from './formats.js';
import { ConnectionMeter } from './meter.js';
import { UsageAccounts } from './usage-accounts.js';
import { rowsOf, type UsageContext, UsageTables } from './usage-tables.js';

const TICK_MS = 1_000;
const SAVE_MS = 5_000;
const TIDY_MS = 60_000;
/** A large fleet is saved a slice at a time, which bounds both the cost and the wait of other commits. */
const RECORDS_PER_TICK = 1_500;
/** How long a tally outlives its tuples, for claims that are on their way. */
const TALLY_GRACE_MS = 60_000;

/** Accounting: counts in memory, saves every few seconds, and reads the totals back for an export. */
export class Usage {
  readonly claims: Claims;
  readonly #context: UsageContext;
  readonly #peers: Peers;
  readonly #tables: UsageTables;
  readonly #accounts: UsageAccounts;
  readonly #alarm: Alarm;
  #saveAtMs = 0;
  #tidyAtMs = 0;

  constructor(context: UsageContext, terms: UsageTerms, peers: Peers) {
    this.#context = context;
    this.#peers = peers;
    this.#tables = new UsageTables(context, terms);
    this.#accounts = new UsageAccounts(context, this.#tables);
    this.claims = new Claims(context, this.#accounts, peers);
    this.#alarm = new Alarm(context.clock, () => this.#tick());
  }

  async restore(): Promise<void> {
    await this.#tables.restore();
    for (const tally of await this.#accounts.restore()) {
      for (const seq of [...(tally.doubts?.keys() ?? [])]) this.claims.add(tally, seq);
    }
    this.#alarm.ringBy(this.#context.clock.now() + TICK_MS);
  }

  meterFor(device: string): Meter {
    return new ConnectionMeter(this.#accounts, this.claims, device, this.#context.clock.now());
  }

  /** The store has so many more tuples and bytes, or fewer, on this one's account. Only a device has one. */
  held(owner: string, role: Role, tuples: number, bytes: number): void {
    if ((tuples !== 0 || bytes !== 0) && owner.includes('@')) this.#accounts.hold(owner, role, tuples, bytes);
  }

  /** Puts all that has been counted into the next commit, unless the store is failing. */
  save(): void {
    if (this.#context.journal.isFailing) return;
    this.#turnIfOver();
    this.#saveAll();
  }

  /** Saves what has been counted, and then gives each period's rows in turn. */
  async read(query: UsageQuery): Promise<AsyncIterable<UsageRow[]>> {
    const { journal } = this.#context;
    this.save();
    await new Promise<void>((resolve) => journal.afterAttempt(resolve));
    if (!journal.isFailing) return this.#rows(query);
    throw new EsperantoError('unavailable', 'The store cannot commit, so totals would be missing. Mend it first.');
  }

  /** The journal must close after this. */
  close(): void {
    this.#alarm.cancel();
    this.#saveAll();
    this.claims.close();
  }

  async *#rows({ fromMs, toMs, devices }: UsageQuery): AsyncGenerator<UsageRow[]> {
    const wanted = new Set(devices);
    const isWanted = (device: string): boolean =>
      wanted.size === 0 || wanted.has(device) || wanted.has(`@${homeOf(device)}`);
    for (const period of this.#tables.periods.filter(({ start }) => start >= fromMs && start < toMs)) {
      const records = (await this.#tables.read(period)).filter(({ key }) => isWanted(key));
      if (records.length > 0) yield rowsOf(period, this.#context.domain, records);
    }
  }

  #saveAll(): void {
    this.claims.ask();
    this.#accounts.noteHolders();
    this.#accounts.save();
  }

  #turnIfOver(): void {
    if (!this.#tables.isOver) return;
    this.#accounts.closeSheet();
    this.#tables.turn();
  }

  #tick(): void {
    const { clock, journal } = this.#context;
    const nowMs = clock.now();
    if (nowMs >= this.#tidyAtMs) this.#tidy(nowMs);
    // What room a full disk has left is for deleting tuples.
    if (journal.isFailing) return this.#alarm.ringBy(nowMs + TICK_MS);
    this.#turnIfOver();
    if (nowMs >= this.#saveAtMs) {
      const paceMs = (this.#accounts.save(RECORDS_PER_TICK) / RECORDS_PER_TICK) * TICK_MS;
      this.#saveAtMs = nowMs + Math.max(paceMs, this.#accounts.isSaved ? SAVE_MS : 0) - TICK_MS / 2;
    }
    this.#tables.prune();
    this.#alarm.ringBy(nowMs + Math.max(1, Math.min(TICK_MS, this.#tables.remainingMs)));
  }

  #tidy(nowMs: number): void {
    this.#tidyAtMs = nowMs + TIDY_MS;
    this.claims.forgetRetired();
    this.claims.giveUpWaiting();
    this.#accounts.noteHolders();
    const untilMs = nowMs - TALLY_GRACE_MS;
    // A mediator that is cut off has claims that it cannot yet make.
    this.#accounts.forgetExpired(untilMs, untilMs - (this.#peers.hadTroubleSince(untilMs) ? VERDICT_WAIT_MS : 0));
  }
}
