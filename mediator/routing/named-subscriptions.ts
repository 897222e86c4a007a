import { Deadlines, type Scheduled } from '../../shared/base/clock.js';
import type { Subscription } from '../../shared/protocol/gen/pdu_pb.js';
import { isNamed } from '../../shared/protocol/topics.js';
import type { Needs } from '../store/journal.js';

type Context = Needs<'clock' | 'limits'>;

/** Its deadline is when it lapses, while no connected process has it registered. */
interface Named extends Scheduled {
  readonly device: string;
  readonly subscription: Subscription;
}

/** The subscriptions that outlive their processes, and how long each has left. Only a device's host ends one. */
export class NamedSubscriptions {
  readonly #context: Context;
  readonly #byDevice = new Map<string, Map<string, Named>>();
  readonly #leases: Deadlines<Named>;

  constructor(context: Context, lapse: (device: string, id: string) => void) {
    this.#context = context;
    this.#leases = new Deadlines(context.clock, ({ device, subscription }) => lapse(device, subscription.id));
  }

  of(device: string): Subscription[] {
    return [...(this.#byDevice.get(device)?.values() ?? [])].map(({ subscription }) => subscription);
  }

  add(device: string, subscription: Subscription): void {
    if (!isNamed(subscription.id)) return;
    const named = { device, subscription, dueAtMs: 0, heapIndex: -1 };
    this.#byDevice.set(device, (this.#byDevice.get(device) ?? new Map<string, Named>()).set(subscription.id, named));
  }

  delete(device: string, { id }: Subscription): void {
    const byId = this.#byDevice.get(device);
    const named = byId?.get(id);
    if (named !== undefined) this.#leases.delete(named);
    if (byId?.delete(id) === true && byId.size === 0) this.#byDevice.delete(device);
  }

  /** Starts the lease, as from `sinceMs`, of each that is not held, and stops that of each that is. */
  review(device: string, sinceMs: number, isHeld: (id: string) => boolean): void {
    for (const [id, named] of this.#byDevice.get(device) ?? []) {
      if (isHeld(id)) this.#leases.delete(named);
      else if (named.heapIndex < 0)
        this.#leases.set(named, sinceMs + Math.min(named.subscription.leaseMs || 0, this.#context.limits.leaseMs));
    }
  }

  close(): void {
    this.#leases.clear();
  }
}
