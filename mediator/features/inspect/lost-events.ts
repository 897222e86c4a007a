import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Alarm } from '../../../shared/base/clock.js';
import { type LostEventsRecord, LostEventsRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { KEPT_BACK } from '../../../shared/protocol/hop.js';
import { EVENT_LANE } from '../../../shared/protocol/tuple.js';
import type { Listing, LostEventsView, PageQuery } from '../../api-views.js';
import type { Departure } from '../../contracts.js';
import { LogQuota } from '../../sessions/permit.js';
import type { Needs } from '../../store/journal.js';
import { pageOf, searchFor } from './listing.js';

type Context = Needs<'clock' | 'log' | 'journal'>;
type Cause = 'expired' | 'dropped' | 'refused' | 'setAside';

const TABLE = 'lost-events';
/** Beyond these, the subscriber whose last loss is the oldest is forgotten. */
const MOST_SUBSCRIBERS = 100_000;
/** A loss that follows the subscriber's last within this is not logged. */
const QUIET_MS = 60_000;
const LOOK_FOR_ROOM_MS = 10_000;

function causeOf({ lane, fate, remark }: Departure): Cause | undefined {
  // What a link filter stops was never owed to anybody beyond it.
  if (lane !== EVENT_LANE || remark?.code === KEPT_BACK) return undefined;
  if (remark?.code === 'max_attempts') return 'setAside';
  return fate === 'expired' || fate === 'dropped' || fate === 'refused' ? fate : undefined;
}

/** How many copies of events each subscriber has lost here. Each count is committed with the removal of its copy. */
export class LostEvents {
  readonly #context: Context;
  /** In the order of their last losses. */
  readonly #counts = new Map<string, LostEventsRecord>();
  readonly #unsaved = new Set<string>();
  readonly #saving: Alarm;
  readonly #logQuota: LogQuota;

  constructor(context: Context) {
    this.#context = context;
    this.#saving = new Alarm(context.clock, () => this.#save());
    this.#logQuota = new LogQuota(context.clock);
  }

  async restore(): Promise<void> {
    const stored = await this.#context.journal.store.records(TABLE);
    const counts = stored.map(({ key, value }) => [key, fromBinary(LostEventsRecordSchema, value)] as const);
    for (const [key, count] of counts.sort(([, a], [, b]) => a.lastWallMs - b.lastWallMs)) this.#counts.set(key, count);
  }

  note(departure: Departure): void {
    const cause = causeOf(departure);
    if (cause === undefined || departure.mailbox === '') return;
    const [{ clock, log }, subscriber] = [this.#context, departure.mailbox];
    const wallMs = Math.max(0, Math.round(clock.wall()));
    const count = this.#counts.get(subscriber) ?? create(LostEventsRecordSchema, { firstWallMs: wallMs });
    if (Math.abs(wallMs - count.lastWallMs) >= QUIET_MS && this.#logQuota.take())
      log.warn({ subscriber, cause }, 'A subscriber is losing events.');
    count[cause]++;
    count.lastWallMs = wallMs;
    this.#counts.delete(subscriber);
    this.#counts.set(subscriber, count);
    this.#unsaved.add(subscriber);
    if (this.#counts.size > MOST_SUBSCRIBERS) this.#forgetOldest();
    this.#save();
  }

  /** The latest loss first. */
  list(query: PageQuery): Listing<LostEventsView> {
    const matches = searchFor(query.search);
    const found = [...this.#counts].filter(([subscriber]) => matches(subscriber)).reverse();
    return pageOf(found, query, ([subscriber, { expired, dropped, refused, setAside, firstWallMs, lastWallMs }]) => {
      const [firstAt, lastAt] = [new Date(firstWallMs).toISOString(), new Date(lastWallMs).toISOString()];
      return { subscriber, expired, dropped, refused, setAside, firstAt, lastAt };
    });
  }

  close(): void {
    this.#save();
    this.#saving.cancel();
  }

  #forgetOldest(): void {
    const [oldest = ''] = this.#counts.keys();
    this.#counts.delete(oldest);
    this.#unsaved.add(oldest);
  }

  #save(): void {
    const { clock, journal } = this.#context;
    // What room a full store has left is for the commits that empty it.
    if (journal.lackOfRoom !== undefined) return this.#saving.ringBy(clock.now() + LOOK_FOR_ROOM_MS);
    for (const subscriber of this.#unsaved) {
      journal.record(TABLE, subscriber, () => {
        const count = this.#counts.get(subscriber);
        return count && toBinary(LostEventsRecordSchema, count);
      });
    }
    this.#unsaved.clear();
  }
}
