import type { Device } from '../../../device/api/device.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import { counted } from '../terminal.js';
import { EXIT, type Run } from './run.js';

/** For a tool that runs for long: tells the user of outages, and knows when no more can come. */
export class Watch {
  end: (failure?: Error) => void = () => {};
  readonly #run: Run;
  readonly #device: Device;
  readonly #ended = new Promise<Error | undefined>((resolve) => (this.end = resolve));

  constructor(run: Run, device: Device) {
    this.#run = run;
    this.#device = device;
    let wasOffline = false;
    device.on('status', ({ state, domain, reason }) => {
      if (state === 'closed')
        this.end(
          reason === 'closed' ? undefined : new EsperantoError('aborted', `${device.id} was closed: ${reason}.`),
        );
      else if (state === 'offline' && !wasOffline) run.note(`Offline, and trying to reconnect: ${reason}`);
      else if (state === 'connected' && wasOffline) run.note(`Connected again, in ${domain}.`);
      if (state !== 'connecting') wasOffline = state === 'offline';
    });
    device.on('denied', this.end);
    run.signal.addEventListener('abort', () => this.end(new EsperantoError('cancelled', 'Interrupted.')));
  }

  /** Tells the user once the registration is in force. A backlog can reach the count, and close the device, before that. */
  async start(registration: Promise<unknown>, note: string): Promise<void> {
    const unlessClosed = (thrown: unknown): void => {
      if (!(thrown instanceof EsperantoError && thrown.code === 'cancelled')) throw thrown;
    };
    await Promise.race([this.#ended, registration.catch(unlessClosed)]);
    if (this.#device.status.state !== 'closed') this.#run.note(note);
  }

  /** Waits for the end, and rejects if that is a failure. */
  async until(timeoutMs: number | undefined, onTimeout: () => void): Promise<void> {
    const timer = timeoutMs === undefined ? undefined : systemClock.after(timeoutMs, onTimeout);
    const failure = await this.#ended;
    timer?.cancel();
    if (failure !== undefined) throw failure;
  }

  /** For a handler whose output nobody saw. It never ends, which leaves its work to the next run. */
  leaveUnconsumed(): Promise<never> {
    void this.#device.close({ timeout: 0 });
    return new Promise(() => {});
  }

  checkCount(printed: number, count: number | undefined, noun: string): void {
    const run = this.#run;
    if (count === undefined || printed >= count || run.isOutputClosed) return;
    run.note(`Got ${printed} of ${counted(count, noun)} within ${run.flags.timeout}.`);
    run.exitCode = EXIT.timedOut;
  }
}
