import type { Device } from '../../device/api/device.js';
import { type KeyOptions, publicKey } from '../../device/api/events/event-keys.js';
import { Alarm, type Clock } from '../../shared/base/clock.js';
import type { Params } from '../../shared/protocol/values/params.js';
import { PROBE_ATTRIBUTE } from './rules.js';
import type { State } from './state.js';

const RESEND_MS = 10_000;
const PAUSE_MS = 50;

export interface ProbeParts {
  readonly device: Device;
  readonly clock: Clock;
  readonly state: State;
  /** Of this process alone. */
  readonly secret: string;
  /** All that had reached the mediator by `time` has been delivered. */
  readonly returned: (time: number) => void;
  readonly failed: (error: unknown) => void;
}

/**
 * Silence proves no absence: the link may be down, or a backlog on its way. So the correlator publishes an event to
 * itself, which queues behind that backlog. A key hides it from all other subscribers.
 */
export class Probes {
  /** For the subscription. */
  readonly keys: KeyOptions;
  readonly #parts: ProbeParts;
  readonly #name: string;
  readonly #alarm: Alarm;
  #isRunning = false;
  #sentAt = -Infinity;
  #isAwaited = false;
  #connectedAt: number;
  /** The same moment on the process's clock, since the state's timeline may skip. */
  #connectedAtMs: number;
  /** Queues are sorted by stamps that start from wall clocks, so a probe can overtake part of a backlog. */
  #mayHaveOvertaken = true;

  constructor(parts: ProbeParts) {
    this.#parts = parts;
    this.#name = publicKey(parts.secret);
    this.keys = { keys: [{ consumer: parts.secret }], allowInsecure: true };
    this.#alarm = new Alarm(parts.clock, () => this.#send());
    [this.#connectedAt, this.#connectedAtMs] = [parts.state.now(), parts.clock.now()];
    parts.device.on('status', ({ state }) => {
      [this.#connectedAt, this.#connectedAtMs] = [parts.state.now(), parts.clock.now()];
      this.#mayHaveOvertaken = true;
      if (state === 'connected') this.#send();
    });
  }

  start(): void {
    this.#isRunning = true;
    this.#send();
  }

  /** Has a probe leave at `time`, or soon after. While one is awaited this does nothing: ask again at its return. */
  sendBy(time: number): void {
    const { clock, state } = this.#parts;
    if (!this.#isRunning || this.#isAwaited) return;
    this.#alarm.ringBy(clock.now() + Math.max(time, this.#sentAt + PAUSE_MS) - state.now());
  }

  /** Hears of an event that was published so long ago. */
  saw(ageMs: number): void {
    if (this.#parts.clock.now() - ageMs < this.#connectedAtMs) this.#mayHaveOvertaken = true;
  }

  /** Hears of an event from the correlator's own id: a probe, a summary, or one of an earlier process. */
  hear({ [PROBE_ATTRIBUTE]: name, sentAt }: Params): void {
    if (name !== this.#name || typeof sentAt !== 'number' || sentAt < this.#connectedAt || !this.#isRunning) return;
    if (this.#mayHaveOvertaken) {
      // The next one is believed if nothing old arrives between the two.
      this.#mayHaveOvertaken = false;
      return this.#send();
    }
    this.#isAwaited = false;
    this.#alarm.cancel();
    this.#parts.returned(sentAt);
  }

  close(): void {
    this.#isRunning = false;
    this.#alarm.cancel();
  }

  #send(): void {
    const { device, clock, state, failed } = this.#parts;
    if (!this.#isRunning) return;
    this.#isAwaited = true;
    this.#alarm.cancel();
    if (device.status.state !== 'connected') return;
    this.#sentAt = state.now();
    this.#alarm.ringBy(clock.now() + RESEND_MS);
    device
      .publish({ [PROBE_ATTRIBUTE]: this.#name, sentAt: this.#sentAt }, { keys: [{ consumer: this.#name }] })
      .catch((error: unknown) => this.#isRunning && failed(error));
  }
}
