import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { RangeSet } from '../../../shared/base/collections.js';
import { sha256 } from '../../../shared/protocol/event-header.js';
import { TallyRecordSchema } from '../../../shared/protocol/gen/usage_pb.js';
import type { Role } from '../../contracts.js';
import { Account, ROLES, Tally } from './meter.js';
import type { UsageContext, UsageTables } from './usage-tables.js';

const TALLIES_TABLE = 'usage-tallies';
const KEY_BYTES = 15;
/** The share of the tallies that goes when there are too many. */
const EVICTED_SHARE = 1 / 8;

/** The accounts and tallies in memory, and which of them the store has yet to get. */
export class UsageAccounts {
  readonly #context: UsageContext;
  readonly #tables: UsageTables;
  readonly #accounts = new Map<string, Account>();
  readonly #tallies = new Map<string, Tally>();
  /** The account that has waited longest is first. */
  readonly #dirty = new Map<Account, Tally[]>();

  constructor(context: UsageContext, tables: UsageTables) {
    this.#context = context;
    this.#tables = tables;
  }

  get isSaved(): boolean {
    return this.#dirty.size === 0;
  }

  /** Returns the tallies that have doubts. */
  async restore(): Promise<Tally[]> {
    const { store, time } = this.#context.journal;
    for (const { key, value } of await store.records(TALLIES_TABLE)) {
      const { device, isConsumer, counted, forgotten, doubts, expiresAt } = fromBinary(TallyRecordSchema, value);
      const tally = this.#own(this.tally(key), device, isConsumer ? 'consumer' : 'producer');
      tally.counted = new RangeSet(counted);
      tally.forgottenSeq = forgotten;
      tally.expiresAtMs = time.fromStoreTimeAtLatest(expiresAt);
      tally.isStored = true;
      for (let index = 0; index < doubts.length; index += 3) {
        const [seq = 0, bytes = 0, matches = 0] = doubts.slice(index, index + 3);
        (tally.doubts ??= new Map()).set(seq, { bytes, matches });
      }
    }
    return [...this.#tallies.values()].filter(({ doubts }) => doubts !== undefined);
  }

  /** The key is a digest because every domain hears it, and need not learn who talks to whom. */
  tallyOf(device: string, role: Role, streamKey: string): Tally {
    const digest = sha256(Buffer.from(`${device} ${role} ${streamKey}`));
    return this.#own(this.tally(Buffer.from(digest).toString('base64url', 0, KEY_BYTES)), device, role);
  }

  tally(key: string): Tally {
    let tally = this.#tallies.get(key);
    if (tally === undefined) {
      if (this.#tallies.size >= this.#context.limits.usageStreams) this.#evict();
      this.#tallies.set(key, (tally = new Tally(key)));
    }
    return tally;
  }

  changed(tally: Tally): void {
    if (tally.isDirty || tally.owner === undefined) return;
    tally.isDirty = true;
    this.#dirtyTalliesOf(tally.owner.account).push(tally);
  }

  hold(device: string, role: Role, tuples: number, bytes: number): void {
    const account = this.#account(device);
    account[role].hold(tuples, bytes, this.#context.clock.now());
    this.#dirtyTalliesOf(account);
  }

  /** Stored time grows with nothing else happening. */
  noteHolders(): void {
    for (const account of this.#accounts.values()) if (account.isHolding) this.#dirtyTalliesOf(account);
  }

  /**
   * Returns how many records that took. A device's totals go into one commit with all its tallies, so that a crash
   * forgets a tuple in both or in neither.
   */
  save(mostRecords = Infinity): number {
    const nowMs = this.#context.clock.now();
    let records = 0;
    for (const [account, tallies] of this.#dirty) {
      if (records >= mostRecords) break;
      records += 1 + tallies.length;
      this.#dirty.delete(account);
      for (const role of ROLES) account[role].accrue(nowMs);
      if (!account.producer.isBlank || !account.consumer.isBlank) this.#tables.write(account);
      for (const tally of tallies) this.#saveTally(tally, nowMs);
    }
    return records;
  }

  /** Saves everything, and starts the accounts again from nothing. */
  closeSheet(): void {
    this.noteHolders();
    this.save();
    for (const account of this.#accounts.values()) {
      for (const role of ROLES) account[role].reset();
      account.hasRow = false;
      if (account.tallies === 0 && !account.isHolding) this.#accounts.delete(account.device);
    }
  }

  /** `ownUntilMs` is for the tallies that other mediators may still ask about. */
  forgetExpired(untilMs: number, ownUntilMs: number): void {
    for (const tally of this.#tallies.values()) {
      const isExpired = tally.expiresAtMs <= (tally.owner === undefined ? untilMs : ownUntilMs);
      if (isExpired && !tally.isDirty && tally.doubts === undefined) this.#forget(tally);
    }
  }

  #evict(): void {
    const { limits, log } = this.#context;
    const idle = [...this.#tallies.values()].sort((a, b) => a.expiresAtMs - b.expiresAtMs);
    const evicted = idle.slice(0, Math.ceil(limits.usageStreams * EVICTED_SHARE));
    for (const tally of evicted) {
      for (const [seq, { bytes, matches }] of tally.doubts ?? []) tally.count(seq, bytes, matches);
      if (tally.doubts !== undefined) this.changed(tally);
      tally.doubts = undefined;
      this.#forget(tally);
    }
    log.warn(
      { streams: evicted.length },
      'Accounting forgot some streams, whose tuples count anew if they are sent again. Raise limits.usageStreams.',
    );
  }

  #forget(tally: Tally): void {
    tally.isGone = true;
    this.#tallies.delete(tally.key);
    if (tally.owner !== undefined) tally.owner.account.tallies--;
    if (tally.isStored) this.#context.journal.record(TALLIES_TABLE, tally.key, () => undefined);
  }

  #saveTally(tally: Tally, nowMs: number): void {
    const { journal } = this.#context;
    const { owner, counted, forgottenSeq, doubts = [] } = tally;
    if (tally.isGone || owner === undefined) return;
    [tally.isDirty, tally.isStored] = [false, true];
    // A handler may finish long after the lease.
    tally.expiresAtMs = Math.max(tally.expiresAtMs, nowMs);
    const record = create(TallyRecordSchema, {
      device: owner.account.device,
      isConsumer: owner.role === 'consumer',
      counted: [...counted.bounds],
      forgotten: forgottenSeq,
      doubts: [...doubts].flatMap(([seq, { bytes, matches }]) => [seq, bytes, matches]),
      expiresAt: journal.time.toStoreTime(tally.expiresAtMs),
    });
    journal.record(TALLIES_TABLE, tally.key, () => toBinary(TallyRecordSchema, record));
  }

  #own(tally: Tally, device: string, role: Role): Tally {
    if (tally.owner !== undefined) return tally;
    const account = this.#account(device);
    account.tallies++;
    tally.owner = { account, role, side: account[role] };
    return tally;
  }

  #account(device: string): Account {
    let account = this.#accounts.get(device);
    if (account === undefined) this.#accounts.set(device, (account = new Account(device)));
    return account;
  }

  #dirtyTalliesOf(account: Account): Tally[] {
    let tallies = this.#dirty.get(account);
    if (tallies === undefined) this.#dirty.set(account, (tallies = []));
    return tallies;
  }
}
