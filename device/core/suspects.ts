import { invalid, quote } from '../../shared/base/errors.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { tupleId } from '../../shared/protocol/tuple.js';
import type { Company, Suspect } from './isolation.js';
import { type AttemptFields, type Reports } from './reports.js';

const DEFAULT_MAX_ATTEMPTS = 5;
/** Stands for `Infinity`, and fits the wire. */
const NEVER = 2 ** 32 - 1;
/** One record covers this many of the suspects that wait, so that they do not each cost a round trip. */
const RECORDED_AT_ONCE = 64;

export function checkMaxAttempts(value: unknown = DEFAULT_MAX_ATTEMPTS): number {
  if (typeof value === 'number' && (value === Infinity || (Number.isInteger(value) && value >= 1)))
    return Math.min(value, NEVER);
  throw invalid(`maxAttempts is ${quote(value)}. Give a whole number, 1 or more.`);
}

interface Case {
  readonly delivery: Delivery;
  deaths: number;
  /** Nothing else was running at the last of them. */
  diedAlone: boolean;
  isCondemned: boolean;
  /** One more death, met alone, condemns it. */
  isOnLastAttempt?: boolean;
  /** What the mediator was last told of it by this process, and under which version. */
  onRecord: Company;
  version: number;
}

/** The inbox, as its suspects know it. */
interface SuspectsOwner {
  readonly reports: Reports;
  mayHaveRunBefore(delivery: Delivery): boolean;
  /** The tuple is never to start again. */
  condemn(delivery: Delivery, deaths: number): void;
}

/**
 * Counts how often a process of this device has died in each tuple. A first run is on no record, so that a healthy call
 * costs nothing: whatever may have been running when the last process died is taken to have met that death. Each later
 * run is put on record at the mediator before it starts, as the death that it will have been if it never ends.
 */
export class Suspects {
  /** False while no death is known of. Nothing need be asked of this before that. */
  isAlert = false;
  readonly #inbox: SuspectsOwner;
  /** By id: the latest that mediators have said. */
  readonly #records = new Map<string, AttemptFields>();
  readonly #cases = new Map<Delivery, Case>();
  /** Those that are not on record as running in this process, in the order in which they came. */
  readonly #unrecorded = new Set<Case>();
  /** Until a mediator has heard that a last attempt no longer runs alone, any death would condemn it. */
  #retraction: Promise<void> | undefined;
  #diedAtMs = -Infinity;
  /** Of a tuple that is on no record, and may have been running then. */
  #presumedDeaths = 1;

  constructor(inbox: SuspectsOwner) {
    this.#inbox = inbox;
  }

  earlierProcessDied(atMs: number): void {
    this.#diedAtMs = atMs;
    this.isAlert = true;
  }

  heard(streamKey: string, attempt: AttemptFields): void {
    const id = streamKey + attempt.seq;
    if (attempt.version > (this.#records.get(id)?.version ?? 0)) this.#records.set(id, attempt);
    this.isAlert = true;
  }

  /** The tuple waits for a handler. */
  expect(delivery: Delivery): void {
    this.#caseOf(delivery);
  }

  /** The tuple is about to start. It is condemned instead if it has had its attempts. */
  judge(delivery: Delivery, maxAttempts: number): Suspect | undefined {
    const found = delivery.isVoid || maxAttempts === NEVER ? undefined : this.#caseOf(delivery);
    if (found === undefined) return undefined;
    if (found.diedAlone && found.deaths >= maxAttempts) {
      if (!found.isCondemned) this.#acquitOthersThan(found);
      return void this.#inbox.condemn(delivery, found.deaths);
    }
    found.isOnLastAttempt = found.deaths + 1 >= maxAttempts;
    return {
      get deaths() {
        return found.deaths;
      },
      maxAttempts,
      record: (company) => (found.onRecord === company ? this.#retraction : this.#record(found, company)),
    };
  }

  /** The program that ran the tuple for this device has died. */
  died(delivery: Delivery): void {
    if (delivery.tuple.route.isInternal) return;
    const found = this.#cases.get(delivery) ?? this.#open(delivery, 0);
    found.deaths++;
    found.diedAlone = found.onRecord === 'alone';
    this.#takeOffRecord(found);
    this.isAlert = true;
  }

  /** Its handler has given it back, so a death during the wait is not its doing. */
  survived(delivery: Delivery): void {
    const found = this.#cases.get(delivery);
    if (found !== undefined && found.onRecord !== 'over') void this.#tell([found], 'over');
  }

  finished(delivery: Delivery): void {
    const found = this.#cases.get(delivery);
    if (this.#records.size > 0) this.#records.delete(tupleId(delivery.tuple));
    if (found === undefined) return;
    this.#cases.delete(delivery);
    this.#unrecorded.delete(found);
  }

  /** The process is ending in good order, so the deaths that it has put on record will not happen. */
  retract(): void {
    if (this.#cases.size > 0) void this.#tell([...this.#cases.values()], 'over');
  }

  #caseOf(delivery: Delivery): Case | undefined {
    const { tuple, expiresAtMs, assigned } = delivery;
    const known = this.#cases.get(delivery);
    // A dispatcher counts the deaths of its members.
    if (known !== undefined || assigned !== undefined || tuple.route.isInternal) return known;
    const record = this.#records.size === 0 ? undefined : this.#records.get(tupleId(tuple));
    if (record !== undefined) return this.#open(delivery, record.deaths, record.alone, record.condemned);
    const wasThere = expiresAtMs - tuple.leaseMs < this.#diedAtMs && this.#inbox.mayHaveRunBefore(delivery);
    return wasThere ? this.#open(delivery, this.#presumedDeaths) : undefined;
  }

  #open(delivery: Delivery, deaths: number, diedAlone = false, isCondemned = false): Case {
    const found: Case = { delivery, deaths, diedAlone, isCondemned, onRecord: 'over', version: 0 };
    this.#cases.set(delivery, found);
    this.#unrecorded.add(found);
    return found;
  }

  #takeOffRecord(found: Case): void {
    found.onRecord = 'over';
    this.#unrecorded.add(found);
  }

  /**
   * The deaths that other tuples met in company are explained now. That goes on record ahead of their next runs: if one of
   * them kills too, the culprit may be condemned again, and must not then excuse it again.
   */
  #acquitOthersThan(culprit: Case): void {
    culprit.isCondemned = true;
    void this.#tell([culprit], 'over');
    this.#presumedDeaths = 0;
    for (const record of this.#records.values()) if (!record.alone) record.deaths = 0;
    for (const found of this.#cases.values()) {
      if (found.diedAlone || found.onRecord === 'alone') continue;
      found.deaths = 0;
      this.#takeOffRecord(found);
    }
  }

  #record(found: Case, company: Company): Promise<void> {
    const batch = new Set([found]);
    for (const other of company === 'together' ? this.#unrecorded : []) {
      if (batch.size >= RECORDED_AT_ONCE) break;
      // One that is to run alone gains nothing by it, and would be charged with a death that it had no part in.
      if (other.deaths <= 1 && !other.diedAlone) batch.add(other);
    }
    return this.#tell([...batch], company);
  }

  #tell(cases: readonly Case[], company: Company): Promise<void> {
    const isRetraction = cases.some((found) => found.onRecord === 'alone' && found.isOnLastAttempt);
    const attempts = cases.map((found) => {
      const { tuple, expiresAtMs } = found.delivery;
      found.onRecord = company;
      found.version = Math.max(found.version, this.#records.get(tupleId(tuple))?.version ?? 0) + 1;
      this.#unrecorded.delete(found);
      const attempt = {
        seq: tuple.seq,
        version: found.version,
        deaths: found.deaths + (company === 'over' ? 0 : 1),
        alone: company === 'over' ? found.diedAlone : company === 'alone',
        condemned: found.isCondemned,
      };
      return { stream: tuple.route.streamKey, expiresAtMs, attempt };
    });
    const told = this.#inbox.reports.attempts(attempts, isRetraction);
    return isRetraction ? (this.#retraction = told.then(() => (this.#retraction = undefined))) : told;
  }
}
