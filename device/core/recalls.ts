import type { Timer } from '../../shared/base/clock.js';
import type { RecallAnswer } from '../../shared/protocol/gen/pdu_pb.js';
import { publicId } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Outgoing } from './outbox-queue.js';
import type { Outbox } from './outbox.js';

/** For the receiver's word, which may follow that of the mediators if it is connected. */
const WAIT_MS = { longest: 5_000, afterDoubt: 500 } as const;

interface Recall {
  readonly mailbox: string;
  timer: Timer;
  end(mayHaveRun: boolean): void;
}

/** Finds out whether calls that have left, and were then withdrawn, are sure never to have started. */
export class Recalls {
  readonly #context: Context;
  readonly #outbox: Outbox;
  readonly #pending = new Map<string, Recall>();

  constructor(context: Context, outbox: Outbox) {
    this.#context = context;
    this.#outbox = outbox;
  }

  /** Resolves to whether it may have run. Its receiver can tell, and so can the mediators if that has been away. */
  follow(withdrawal: Outgoing): Promise<boolean> {
    const { clock, state } = this.#context;
    const { route, seq, expiresAtMs, leaseMs } = withdrawal;
    const id = publicId(withdrawal);
    return new Promise((resolve) => {
      const end = (mayHaveRun = true): void => {
        this.#pending.get(id)?.timer.cancel();
        this.#pending.delete(id);
        resolve(mayHaveRun);
      };
      this.#pending.set(id, { mailbox: route.mailbox, end, timer: clock.after(WAIT_MS.longest, end) });
      withdrawal.whenStored = () => {
        const { mailbox, laneKey: lane, stream } = route;
        const sink = this.#outbox.connection?.sink;
        const writtenAtMs = expiresAtMs - leaseMs;
        const writtenAt = state?.journal.time.isAgeUnknown(writtenAtMs) ? -Infinity : sink?.toPeerTime(writtenAtMs);
        const value = { mailbox, lane, stream, seq, revision: withdrawal.revision, writtenAt };
        sink?.control({ case: 'recallQuestion', value });
      };
    });
  }

  answered({ mailbox, stream, seq, unstarted, isFinal }: RecallAnswer): void {
    const recall = this.#pending.get(`${stream}.${seq}`);
    if (recall?.mailbox !== mailbox) return;
    if (unstarted || isFinal) return recall.end(!unstarted);
    recall.timer.cancel();
    recall.timer = this.#context.clock.after(WAIT_MS.afterDoubt, () => recall.end(true));
  }

  close(): void {
    for (const recall of this.#pending.values()) recall.end(true);
  }
}
