import { joined } from '../../shared/base/bytes.js';
import type { Clock } from '../../shared/base/clock.js';
import type { Pipe, PipeReader } from '../../shared/base/pipe.js';
import { type Arrival, Hop, type HopOwner, type Sink } from '../../shared/protocol/hop.js';
import type { Entry } from '../queues/lane.js';
import type { Mailbox } from '../queues/mailbox.js';

/** One end of a pipe within the process. It lets a shared space or a dispatcher be a receiver like any device. */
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

  /** The mailbox's end. `arrived` takes what the receiver writes. */
  static sinkOf(
    pipe: LocalPipe,
    clock: Clock,
    mailbox: () => Mailbox,
    arrived: (arrival: Arrival) => void = () => {},
  ): Sink<Entry> {
    const owner: HopOwner<Entry> = {
      arrived,
      receipt: (entry, outcome, remark) => entry.lane.receipt(entry, outcome, remark),
      control(pdu) {
        if (pdu.case === 'dropped') mailbox().dropped.heard(pdu.value.count, sink);
        const names = pdu.case === 'register' ? pdu.value.open : [];
        for (const lane of names.flatMap((name) => mailbox().lanesOf(name))) lane.startOver();
      },
      closed: () => {},
    };
    const sink = new Hop<Entry>(pipe, clock, owner, { inOneOrder: true });
    return sink;
  }

  private constructor(clock: Clock) {
    this.#clock = clock;
  }

  unsentBytes(): number {
    return this.queuedBytes;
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
