// Streams that bring a program events, tuples or files, each of which it acknowledges.
import { randomUUID } from 'node:crypto';
import { type Call, UNFINISHED } from '../../device/core/handlers.js';
import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError, quote } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { AgentService } from '../../shared/protocol/gen/agent_pb.js';
import { Offer, type Program } from './offers.js';
import { type Outlet, type Route, type Rpc, unary, whenAborted } from './rpc.js';

const REMINDER_MS = 60_000;

interface Open {
  acknowledged(): void;
  /** Absent for what cannot be given back. */
  readonly retryAfter: Call['retryAfter'] | undefined;
}

/** What programs have been sent and have not acknowledged. */
export class Receipts {
  /** So that a receipt from before a restart stands for nothing. */
  readonly #prefix = randomUUID().slice(0, 13);
  readonly #open = new Map<string, Open>();
  #issued = 0;

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** A program that never acknowledges would just see its stream go quiet. */
  planReminder(): Timer {
    return this.clock.after(REMINDER_MS, () =>
      this.log.warn({}, 'A program has acknowledged nothing of a stream, which will stall. Have it call Acknowledge.'),
    );
  }

  issue(retryAfter: Open['retryAfter'], acknowledged: () => void): string {
    const receipt = `${this.#prefix}.${++this.#issued}`;
    this.#open.set(receipt, { acknowledged, retryAfter });
    return receipt;
  }

  /** Returns false if it is not open. */
  acknowledge(receipt: string): boolean {
    this.#open.get(receipt)?.acknowledged();
    return this.#open.delete(receipt);
  }

  revoke(receipt: string): void {
    this.#open.delete(receipt);
  }

  route(): Route {
    return unary(AgentService.method.acknowledge, async ({ receipts, retryAfterMs }) => {
      if (retryAfterMs > 0) this.#giveBack(receipts, retryAfterMs);
      const [stale] = [...new Set(receipts)].filter((receipt) => !this.acknowledge(receipt));
      if (stale === undefined) return;
      const causes = 'It was acknowledged before, or its stream has ended and it may come again.';
      throw new EsperantoError('aborted', `The receipt ${quote(stale)} is not open. ${causes}`);
    });
  }

  #giveBack(receipts: readonly string[], delayMs: number): void {
    const open = receipts.flatMap((receipt) => this.#open.get(receipt) ?? []);
    if (open.some(({ retryAfter }) => retryAfter === undefined)) {
      const remedy = 'Nothing was acknowledged. End the stream to have them offered again.';
      throw new EsperantoError('failed_precondition', `retry_after_ms is not for files or a shared space. ${remedy}`);
    }
    for (const { retryAfter } of open) retryAfter?.(delayMs);
  }
}

/** A program that opens a stream again at once, or that has restarted, may be quicker than the news of its last one's end. */
export class StreamNames {
  readonly #holders = new Map<string, { readonly eviction: AbortController; readonly done: Promise<unknown> }>();

  /** Ends the stream that has the name, and then runs this one. Its `ending` fires too if it loses the name in turn. */
  async hold(name: string, abandoned: AbortSignal, run: (ending: AbortSignal) => Promise<void>): Promise<void> {
    if (name === '') return run(abandoned);
    const [earlier, eviction] = [this.#holders.get(name), new AbortController()];
    earlier?.eviction.abort(new EsperantoError('aborted', `Another call has taken over the name ${quote(name)}.`));
    const ending = new AbortController();
    void Promise.race([abandoned, eviction.signal].map(whenAborted)).then(() => ending.abort());
    const running = Promise.resolve(earlier?.done).then(() => run(ending.signal));
    const holder = { eviction, done: running.catch(() => {}) };
    this.#holders.set(name, holder);
    try {
      await running;
    } finally {
      if (this.#holders.get(name) === holder) this.#holders.delete(name);
    }
    eviction.signal.throwIfAborted();
  }
}

interface FeedTerms {
  readonly concurrency: number;
  readonly autoAcknowledge?: boolean;
  /** The call that the stream answers. */
  readonly rpc?: Pick<Rpc, 'hasDied'>;
}

/** One such stream. A program reads it in order, so nothing waits for a sign that the one before has started. */
export class Feed<Response> implements Program {
  readonly pipelined = true;
  readonly concurrency: number;
  readonly #autoAcknowledge: boolean;
  readonly #rpc: FeedTerms['rpc'];
  readonly #receipts: Receipts;
  readonly #out: Outlet<Response>;
  readonly #abandoned: AbortSignal;
  /** Nothing may come before the message that says that it is in force. */
  readonly #opening = new AbortController();
  readonly #opened = whenAborted(this.#opening.signal);
  readonly #unacknowledged = new Map<string, (isAcknowledged: boolean) => void>();
  #ready: (() => void) | undefined;
  #reminder: Timer | undefined;

  constructor(receipts: Receipts, out: Outlet<Response>, abandoned: AbortSignal, terms: FeedTerms) {
    this.concurrency = terms.concurrency;
    this.#autoAcknowledge = terms.autoAcknowledge ?? false;
    this.#rpc = terms.rpc;
    this.#receipts = receipts;
    this.#out = out;
    this.#abandoned = abandoned;
  }

  get hasDied(): boolean {
    return this.#rpc?.hasDied === true;
  }

  get isReady(): boolean {
    return this.#opening.signal.aborted && !this.#out.isFull && !this.#abandoned.aborted;
  }

  summon(ready: () => void): void {
    if (this.#ready === undefined && !this.#abandoned.aborted) void this.#callWhenReady();
    this.#ready = ready;
  }

  /** Runs until the program has gone. `close` ends the registration, and takes back what was offered. */
  async run(first: Response, close: () => Promise<void>): Promise<void> {
    this.#out.write(first);
    this.#opening.abort();
    await whenAborted(this.#abandoned);
    this.#reminder?.cancel();
    const closed = close();
    for (const [receipt, settle] of this.#unacknowledged) {
      this.#receipts.revoke(receipt);
      settle(false);
    }
    await closed;
  }

  /** For a handler that runs under `offeringTo`. */
  offer(call: Call, responseOf: (receipt: string) => Response): Promise<void> {
    return Offer.of(call).follow((end) =>
      this.#send(
        responseOf,
        (isAcknowledged) => isAcknowledged && end({ kind: 'answered', result: () => {} }),
        call.retryAfter,
      ),
    );
  }

  /** For the handler of a file, or of a tuple from a shared space. */
  async hand(responseOf: (receipt: string) => Response): Promise<typeof UNFINISHED | undefined> {
    await this.#opened;
    if (this.#abandoned.aborted) return UNFINISHED;
    return (await new Promise<boolean>((settle) => this.#send(responseOf, settle))) ? undefined : UNFINISHED;
  }

  #send(
    responseOf: (receipt: string) => Response,
    settle: (isAcknowledged: boolean) => void,
    retryAfter?: Open['retryAfter'],
  ): void {
    if (!this.#autoAcknowledge) this.#reminder ??= this.#receipts.planReminder();
    const receipt = this.#receipts.issue(retryAfter, () => {
      this.#reminder?.cancel();
      this.#unacknowledged.delete(receipt);
      settle(true);
    });
    this.#unacknowledged.set(receipt, settle);
    if (this.#autoAcknowledge) this.#out.write(responseOf(''), () => this.#receipts.acknowledge(receipt));
    else this.#out.write(responseOf(receipt));
  }

  async #callWhenReady(): Promise<void> {
    await this.#opened;
    await this.#out.room();
    const ready = this.#ready;
    this.#ready = undefined;
    ready?.();
  }
}
