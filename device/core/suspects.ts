import { invalid, quote } from '../../shared/base/errors.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { tupleId } from '../../shared/protocol/tuple.js';
import type { Company, Suspect } from './isolation.js';
import { type AttemptFields, isReportable, type Reports } from './reports.js';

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
  deaths: number;
  /** Nothing else was running at the last of them. */
  diedAlone: boolean;
  isCondemned: boolean;
  /** How the mediator has been told that it runs in this process. */
  onRecord?: Company | undefined;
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
  /** By id: the latest of what mediators have said and have been told. */
  readonly #records = new Map<string, Omit<AttemptFields, 'seq'>>();
  readonly #cases = new Map<Delivery, Case>();
  /** Those that are on no record of this process yet, in the order in which they came. */
  readonly #unrecorded = new Set<Delivery>();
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
      if (!found.isCondemned) this.#acquitOthersThan(delivery, found);
      return void this.#inbox.condemn(delivery, found.deaths);
    }
    return {
      get deaths() {
        return found.deaths;
      },
      maxAttempts,
      record: (company) =>
        this.#cases.get(delivery)?.onRecord === company ? undefined : this.#record(delivery, company),
    };
  }

  /** The program that ran the tuple for this device has died. */
  died(delivery: Delivery): void {
    if (!isReportable(delivery.tuple.route)) return;
    const found = this.#cases.get(delivery) ?? { deaths: 0, diedAlone: false, isCondemned: false };
    this.#cases.set(
      delivery,
      Object.assign(found, { deaths: found.deaths + 1, diedAlone: found.onRecord === 'alone' }),
    );
    found.onRecord = undefined;
    this.#unrecorded.add(delivery);
    this.isAlert = true;
  }

  finished(delivery: Delivery): void {
    this.#records.delete(tupleId(delivery.tuple));
    this.#cases.delete(delivery);
    this.#unrecorded.delete(delivery);
  }

  /** The process is ending in good order, so the deaths that it has put on record will not happen. */
  retract(): void {
    if (this.#cases.size > 0) void this.#tell([...this.#cases.keys()], undefined);
  }

  #caseOf(delivery: Delivery): Case | undefined {
    const { tuple, expiresAtMs } = delivery;
    // A dispatcher counts the deaths of its members.
    if (this.#cases.has(delivery) || delivery.assigned !== undefined || !isReportable(tuple.route))
      return this.#cases.get(delivery);
    const record = this.#records.get(tupleId(tuple));
    const wasThere = expiresAtMs - tuple.leaseMs < this.#diedAtMs && this.#inbox.mayHaveRunBefore(delivery);
    if (record === undefined && !wasThere) return undefined;
    const found = {
      deaths: record?.deaths ?? this.#presumedDeaths,
      diedAlone: record?.alone ?? false,
      isCondemned: record?.condemned ?? false,
    };
    this.#cases.set(delivery, found);
    this.#unrecorded.add(delivery);
    return found;
  }

  /**
   * The deaths that other tuples met in company are explained now. That goes on record ahead of their next runs: if one of
   * them kills too, the culprit may be condemned again, and must not then excuse it again.
   */
  #acquitOthersThan(culprit: Delivery, verdict: Case): void {
    verdict.isCondemned = true;
    void this.#tell([culprit], undefined);
    this.#presumedDeaths = 0;
    for (const record of this.#records.values()) if (!record.alone) record.deaths = 0;
    for (const [delivery, found] of this.#cases) {
      if (found.diedAlone) continue;
      Object.assign(found, { deaths: 0, onRecord: undefined });
      this.#unrecorded.add(delivery);
    }
  }

  #record(delivery: Delivery, company: Company): Promise<void> | undefined {
    if (!this.#cases.has(delivery)) return undefined;
    const batch = new Set([delivery]);
    for (const other of company === 'together' ? this.#unrecorded : []) {
      if (batch.size >= RECORDED_AT_ONCE) break;
      // One that is to run alone gains nothing by it, and would be charged with a death that it had no part in.
      const { deaths = 0, diedAlone = false } = this.#cases.get(other) ?? {};
      if (deaths <= 1 && !diedAlone) batch.add(other);
    }
    return this.#tell([...batch], company);
  }

  /** Without a `company`, they are not to run in this process. */
  #tell(deliveries: readonly Delivery[], company: Company | undefined): Promise<void> {
    const attempts = deliveries.flatMap((delivery) => {
      const { tuple, expiresAtMs } = delivery;
      const found = this.#cases.get(delivery);
      if (found === undefined) return [];
      const record = {
        version: (this.#records.get(tupleId(tuple))?.version ?? 0) + 1,
        deaths: found.deaths + (company === undefined ? 0 : 1),
        alone: company === undefined ? found.diedAlone : company === 'alone',
        condemned: found.isCondemned,
      };
      found.onRecord = company;
      this.#records.set(tupleId(tuple), record);
      this.#unrecorded.delete(delivery);
      return { stream: tuple.route.streamKey, expiresAtMs, attempt: { ...record, seq: tuple.seq } };
    });
    return this.#inbox.reports.attempts(attempts);
  }
}
