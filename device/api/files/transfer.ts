import { platform } from '#platform';
import type { Clock, Timer } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { FileRecord } from '../../../shared/protocol/gen/records_pb.js';
import { FILE_WINDOW_BYTES } from '../../../shared/protocol/scheduler.js';
import { type Answer, countOf, PIECE_BYTES, piecesIn } from './contract.js';
import type { Source } from './disk.js';
import type { FileCalls, Sending } from './file-calls.js';
import { changed, readThrough } from './source.js';

/** How long a receiver that is connected may take to answer, before the sender goes on without it. */
const PATIENCE_MS = 30_000;
const PAUSE_MS = { first: 250, longest: 30_000 } as const;
/** Pieces that were stored, and that the receiver has lacked for this long with none arriving, are taken to be lost. */
const REPAIR_MS = 300_000;
/** The sender asks this often, so as not to send the rest of a file that the receiver has given up. */
const PIECES_PER_QUESTION = 64;

export interface TransferOwner {
  open(): Promise<Source>;
  /** More pieces are safe, or after a loss fewer. */
  progressed(safe: RangeSet): void;
  /** All of it is safe, and the receiver is away or slow. The transfer goes on waiting for its answer. */
  stored(): void;
}

interface Question {
  readonly answer: Promise<Answer>;
  /** Resolves if the answer is not worth waiting for. */
  readonly silence: Promise<void>;
}

/** Sends the pieces of one file that its receiver lacks, until that has them all. */
export class Transfer implements Sending {
  readonly signal: AbortSignal;
  /** The last pieces have been sent, so the handler may get the file whatever becomes of this transfer. */
  hasSentAll = false;
  readonly #controller = new AbortController();
  readonly #clock: Clock;
  readonly #calls: FileCalls;
  readonly #owner: TransferOwner;
  /** Stored by a mediator, or with the receiver. */
  #safe: RangeSet;
  #openQuestions = 0;
  #receiver: 'unheard' | 'heard' | 'hasIt' = 'unheard';

  constructor(
    readonly record: FileRecord,
    readonly expiresAtMs: number,
    { clock, calls }: { readonly clock: Clock; readonly calls: FileCalls },
    owner: TransferOwner,
  ) {
    this.signal = this.#controller.signal;
    platform.allowManyListeners(this.signal);
    this.#clock = clock;
    this.#calls = calls;
    this.#owner = owner;
    this.#safe = new RangeSet(record.runs);
  }

  /** Resolves when the receiver's handler has had the file. */
  async run(): Promise<void> {
    try {
      // What fits the window costs no more to send again than a broken connection does, so it saves the round trip.
      if (this.record.size > FILE_WINDOW_BYTES && !this.#isAllSafe) {
        const { answer, silence } = this.#ask();
        await Promise.race([answer.catch(() => {}), silence]);
      }
      for (;;) {
        await this.#sendAsRoomAllows();
        await this.#awaitLoss();
      }
    } catch (error) {
      this.stop(error);
      if (this.#receiver !== 'hasIt') throw this.signal.reason;
    }
  }

  /** Withdraws the calls that are under way. `run` rejects with the first reason given. */
  stop(reason: unknown): void {
    this.#controller.abort(reason);
  }

  get #isAllSafe(): boolean {
    return countOf(this.#safe) === piecesIn(this.record.size);
  }

  /** A receiver that is there will empty its mailbox. It answers a question once it has. */
  async #sendAsRoomAllows(): Promise<void> {
    for (let safeBefore = -1; !this.#isAllSafe; safeBefore = countOf(this.#safe)) {
      const { sources } = this.#calls.shareOf(this.record.level);
      const refusal = await sources.during(this.signal, () => this.#sendMissing());
      if (refusal === undefined) return;
      if (this.#receiver === 'unheard' || countOf(this.#safe) === safeBefore) throw refusal;
      await this.#askUntilTaken(() => {});
    }
  }

  /** Returns the refusal, if there was no room for a piece. */
  async #sendMissing(): Promise<EsperantoError | undefined> {
    const { name, size, stamp, level, sha256: announced } = this.record;
    const { window } = this.#calls.shareOf(level);
    const inFlight = new Set<Promise<void>>();
    let refusal: EsperantoError | undefined;
    const send = (index: number, bytes: Uint8Array): void => {
      const sent = this.#calls
        .piece(this, index, bytes)
        .then(
          () => this.#secure([[index, index]]),
          (error: unknown) => (isLackOfRoom(error) ? void (refusal ??= error) : this.stop(error)),
        )
        .finally(() => {
          inFlight.delete(sent);
          window.giveBack();
        });
      inFlight.add(sent);
    };

    const source = await this.#owner.open();
    try {
      if (source.size !== size || source.stamp !== stamp) throw changed(name);
      const sha256 = await readThrough(source, async (block, offset, sum) => {
        this.signal.throwIfAborted();
        // A change can keep a file's size and time. Without its last pieces, the file is not whole anywhere.
        if (sum !== undefined && !platform.isEqual(sum, announced)) throw changed(name);
        for (let at = 0; at === 0 || at < block.length; at += PIECE_BYTES) {
          const index = (offset + at) / PIECE_BYTES;
          this.hasSentAll ||= sum !== undefined;
          if (this.#safe.has(index)) continue;
          if (refusal !== undefined) throw refusal;
          await window.take(this.signal);
          send(index, block.subarray(at, at + PIECE_BYTES));
          if ((index + 1) % PIECES_PER_QUESTION === 0 && this.#openQuestions === 0) this.#ask();
        }
      });
      if (sha256 === undefined) throw changed(name);
    } catch (error) {
      if (error !== refusal) throw error;
    } finally {
      await source.close();
    }
    await Promise.all(inFlight);
    this.signal.throwIfAborted();
    return refusal;
  }

  /** Waits for the receiver's verdict, which stops the transfer. Returns only if pieces have to be sent again. */
  async #awaitLoss(): Promise<void> {
    let [count, sinceMs] = [-1, 0];
    for (let pauseMs: number = PAUSE_MS.first; ; pauseMs = await this.#pause(pauseMs)) {
      const arrived = this.#piecesIn(await this.#askUntilTaken(() => this.#owner.stored()));
      if (countOf(arrived) !== count) [count, sinceMs] = [countOf(arrived), this.#clock.now()];
      if (this.#clock.now() - sinceMs < REPAIR_MS) continue;
      this.#safe = arrived;
      this.#calls.startSeries(this);
      return this.#owner.progressed(arrived);
    }
  }

  async #askUntilTaken(onSilence: () => void): Promise<Answer> {
    for (let pauseMs: number = PAUSE_MS.first; ; pauseMs = await this.#pause(pauseMs)) {
      const { answer, silence } = this.#ask();
      try {
        await Promise.race([answer, silence.then(onSilence)]);
        return await answer;
      } catch (error) {
        if (!isLackOfRoom(error) || this.signal.aborted) throw error;
        onSilence();
      }
    }
  }

  #ask(): Question {
    let timer: Timer | undefined;
    let giveUp = (): void => {};
    const silence = new Promise<void>((resolve) => (giveUp = resolve));
    this.#openQuestions++;
    const answer = this.#calls
      .ask(this, (whereabouts) => {
        if (whereabouts !== undefined && whereabouts.code !== 'busy') giveUp();
        else timer ??= this.#clock.after(PATIENCE_MS, giveUp);
      })
      .then((heard) => this.#heard(heard))
      .finally(() => {
        this.#openQuestions--;
        timer?.cancel();
      });
    answer.catch((error: unknown) => isLackOfRoom(error) || this.stop(error));
    return { answer, silence };
  }

  #heard(answer: Answer): Answer {
    const { state, code, message } = answer;
    this.signal.throwIfAborted();
    this.#receiver = state === 'delivered' ? 'hasIt' : 'heard';
    if (state === 'unfinished') this.#secure(this.#piecesIn(answer));
    else this.stop(state === 'failed' ? new EsperantoError(code, message) : undefined);
    this.signal.throwIfAborted();
    return answer;
  }

  #piecesIn({ runs }: Answer): RangeSet {
    const last = piecesIn(this.record.size) - 1;
    return new RangeSet(runs.map((bound, index) => (index % 2 === 0 ? bound : Math.min(bound, last))));
  }

  #secure(runs: Iterable<readonly [number, number]>): void {
    for (const [first, last] of runs) this.#safe.add(first, last);
    if (!this.signal.aborted) this.#owner.progressed(this.#safe);
  }

  /** Returns how long the next pause is. */
  async #pause(pauseMs: number): Promise<number> {
    this.signal.throwIfAborted();
    await new Promise<void>((resolve) => {
      const end = (): void => {
        timer.cancel();
        this.signal.removeEventListener('abort', end);
        resolve();
      };
      const timer = this.#clock.after(pauseMs, end);
      this.signal.addEventListener('abort', end);
    });
    this.signal.throwIfAborted();
    return Math.min(2 * pauseMs, PAUSE_MS.longest);
  }
}

function isLackOfRoom(error: unknown): error is EsperantoError {
  return error instanceof EsperantoError && error.code === 'resource_exhausted';
}
