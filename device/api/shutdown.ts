import { EsperantoError } from '../../shared/base/errors.js';
import type { Attachment } from '../core/attachment.js';
import type { DeviceParts } from './parts.js';

type Parts = Omit<DeviceParts, 'interceptors' | 'readParams'>;

/** Searches, watches and files, any of which could go on for ever. */
interface LongWork {
  /** Ends what only waits. */
  endWaiting(): void;
  /** Ends the rest. */
  abandon(cause: EsperantoError): void;
}

const DRAIN_TIMEOUT_MS = 5_000;

/** Ends a device: finishing the work that it accepted if there is time, and leaving no timer or socket behind. */
export class Shutdown {
  readonly #parts: Parts;
  readonly #attachment: Attachment;
  readonly #longWork: LongWork;
  #closing: Promise<void> | undefined;
  #stopDraining: (() => void) | undefined;
  #over: Promise<void> | undefined;

  constructor(parts: Parts, attachment: Attachment, longWork: LongWork) {
    this.#parts = parts;
    this.#attachment = attachment;
    this.#longWork = longWork;
  }

  gracefully(timeoutMs = DRAIN_TIMEOUT_MS): Promise<void> {
    return (this.#closing ??= this.#drainAndClose(timeoutMs));
  }

  /** Resolves once the state file is closed too. Never rejects. */
  now(reason: string, cause: EsperantoError): Promise<void> {
    return (this.#over ??= this.#end(reason, cause));
  }

  async #end(reason: string, cause: EsperantoError): Promise<void> {
    const { calls, context, inbox, operations, outbox, handlers } = this.#parts;
    this.#longWork.abandon(cause);
    calls.kept.close();
    this.#attachment.close(reason, cause);
    operations.close(cause);
    handlers.abortAll(cause);
    this.#longWork.endWaiting();
    this.#stopDraining?.();
    outbox.close();
    inbox.close();
    await context.state?.close().catch(() => {});
  }

  async #drainAndClose(timeoutMs: number): Promise<void> {
    if (this.#over !== undefined) return this.#over;
    const { context, inbox, registrations, handlers } = this.#parts;
    handlers.stop();
    registrations.closeLanes();
    // Until every dispatcher knows, more assignments may come, and only this process can give them back as unstarted.
    const unsubscribe = inbox.assignments.memberships;
    if (unsubscribe.length > 0) handlers.track(() => registrations.remove({ unsubscribe })).catch(() => {});
    for (const id of unsubscribe) inbox.assignments.leave(id);
    this.#longWork.endWaiting();
    await this.#drain(timeoutMs);
    const cause = new EsperantoError('cancelled', `The device ${context.id} is closed. Connect again to use it.`);
    this.#longWork.abandon(cause);
    // The receipts for what was consumed last leave only after this commit.
    await new Promise<void>((resolve) =>
      context.state && !this.#over ? context.state.journal.afterAttempt(resolve) : resolve(),
    );
    inbox.suspects.retract();
    await this.#attachment.farewell();
    await this.now('closed', cause);
  }

  #drain(timeoutMs: number): Promise<void> {
    const { context, operations, outbox, handlers } = this.#parts;
    return new Promise((resolve) => {
      const timer = context.clock.after(timeoutMs, resolve);
      const stop = (this.#stopDraining = (): void => {
        timer.cancel();
        resolve();
      });
      // Looked at a moment later, so that whoever awaited the last call can make its next.
      const check = (): void =>
        context.clock.soon(() => {
          const isSent =
            !this.#attachment.isWorthWaiting || (operations.isIdle && outbox.isAllSafe && outbox.reports.isIdle);
          if (isSent && handlers.running.size === 0) stop();
        });
      operations.onIdle = outbox.onAllSafe = outbox.reports.onIdle = handlers.onIdle = check;
      check();
    });
  }
}
