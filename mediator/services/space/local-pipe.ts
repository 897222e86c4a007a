import { joined } from '../../../shared/base/bytes.js';
import type { Clock } from '../../../shared/base/clock.js';
import type { Pipe, PipeReader } from '../../../shared/base/pipe.js';

/** One end of a pipe within the process. It lets the shared space be a receiver like any device. */
export class LocalPipe implements Pipe {
  reader: PipeReader | undefined;
  beforeSend: (() => void) | undefined;
  readonly rttMs = 0;
  readonly queuedBytes = 0;
  readonly #clock: Clock;
  #other: LocalPipe | undefined;
  #messages: Uint8Array[] = [];
  #isFlushDue = false;

  static pair(clock: Clock): [LocalPipe, LocalPipe] {
    const [a, b] = [new LocalPipe(clock), new LocalPipe(clock)];
    a.#other = b;
    b.#other = a;
    return [a, b];
  }

  private constructor(clock: Clock) {
    this.#clock = clock;
  }

  send(bytes: Uint8Array, _channel: number, tail?: Uint8Array): void {
    this.#messages.push(joined(bytes, tail));
    this.flushSoon();
  }

  flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    this.#clock.soon(() => {
      this.beforeSend?.();
      this.#isFlushDue = false;
      for (const message of this.#messages.splice(0)) this.#other?.reader?.message(message, 0);
    });
  }

  toPeerTime(localMs: number): number {
    return localMs;
  }

  close(): void {
    const other = this.#other;
    this.#other = undefined;
    if (other === undefined) return;
    this.reader?.closed(undefined);
    other.close();
  }
}
