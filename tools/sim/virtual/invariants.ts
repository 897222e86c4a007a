import { crc32 } from 'node:zlib';
import type { TupleKey, TupleRow } from '../../../mediator/store/store.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { Outcome, Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Auditable, Auditor } from '../../../shared/protocol/scheduler.js';
import { EVENT_LANE, Tuple } from '../../../shared/protocol/tuple.js';
import type { Disk, DiskWatcher } from './disk.js';

/** A queue up to this size is recounted after every step that touches it, and a larger one as much less often. */
const TUPLES_PER_CHECK = 32;

/** What the disks of all mediators have seen of one call or reply. */
interface Commitment {
  revision: number;
  readonly bodyChecksum: number | undefined;
  /** Some mediator has seen it consumed, withdrawn, expired or refused. */
  isOver: boolean;
}

const nameOf = ({ mailbox, id }: TupleKey): string => `${id} for ${mailbox}`;

/** Checks the invariants of delivery, which docs/internals/architecture.md lists, between the steps of a simulation. */
export class Invariants {
  /** With the host of each. */
  readonly #touched = new Map<Auditable, string>();
  readonly #uncheckedSteps = new WeakMap<Auditable, number>();
  readonly #commitments = new Map<string, Commitment>();
  /** A disk that was wiped stays here as it was: what it held is a documented loss, and not a broken invariant. */
  readonly #disks = new Set<Disk>();
  #violation: string | undefined;

  /** `disk` is a mediator's store. */
  auditorOn(host: string, disk?: Disk): Auditor {
    return {
      touched: (queue) => void this.#touched.set(queue, host),
      acknowledged: (key, revision) => {
        if ((this.#commitments.get(nameOf(key))?.revision ?? -1) < revision)
          this.#violation ??= `${host} heard that ${nameOf(key)} is stored, and no disk has had revision ${revision}`;
      },
      released: (key, outcome) => {
        if (key.lane.startsWith(EVENT_LANE)) return;
        if (outcome !== Outcome.STORED) return this.#end(key);
        if (this.#commitments.get(nameOf(key))?.isOver === true) return;
        for (const other of this.#disks) if (other !== disk && other.has(key)) return;
        this.#violation ??= `${host} let go of ${nameOf(key)}, which no other disk holds`;
      },
    };
  }

  /** Watches a mediator's store, and passes on to `next` what it sees. */
  watcherOf(host: string, disk: Disk, next: DiskWatcher | undefined): DiskWatcher {
    this.#disks.add(disk);
    return {
      stored: (row) => {
        if (!row.lane.startsWith(EVENT_LANE)) this.#committed(host, row);
        next?.stored(row);
      },
      expired: (key) => {
        this.#end(key);
        next?.expired(key);
      },
    };
  }

  /** Throws if the last step has broken an invariant. */
  check(): void {
    if (this.#touched.size > 0) this.#recount();
    if (this.#violation === undefined) return;
    throw new EsperantoError('internal', `An invariant is broken: ${this.#violation}. This is a bug in the broker.`);
  }

  #recount(): void {
    for (const [queue, host] of this.#touched) {
      const steps = queue.size > TUPLES_PER_CHECK ? (this.#uncheckedSteps.get(queue) ?? 0) + 1 : 1;
      const isDue = steps * TUPLES_PER_CHECK >= queue.size;
      if (steps > 1 || !isDue) this.#uncheckedSteps.set(queue, isDue ? 0 : steps);
      const violation = isDue ? queue.violation() : undefined;
      if (violation !== undefined) this.#violation ??= `on ${host}, ${violation}`;
    }
    this.#touched.clear();
  }

  #committed(host: string, row: TupleRow): void {
    const { route, body, withdrawal } = new Tuple(row.tuple);
    // A server that runs a request again may give another reply.
    const bodyChecksum = route.isOrdered && withdrawal === Withdrawal.UNSPECIFIED ? crc32(body) : undefined;
    const known = this.#commitments.get(nameOf(row));
    if (known === undefined)
      return void this.#commitments.set(nameOf(row), { revision: row.revision, bodyChecksum, isOver: false });
    known.revision = Math.max(known.revision, row.revision);
    if (bodyChecksum !== undefined && (known.bodyChecksum ?? bodyChecksum) !== bodyChecksum)
      this.#violation ??= `${host} stored ${nameOf(row)} with another body, and it was not withdrawn`;
  }

  #end(key: TupleKey): void {
    const known = this.#commitments.get(nameOf(key));
    if (known !== undefined) known.isOver = true;
  }
}
