import { setMaxListeners } from 'node:events';
import type { Device } from '../../../device/api/device.js';
import type { ConnectOptions } from '../../../device/api/options.js';
import { formatDuration } from '../../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import type { TupleFields } from '../../../shared/protocol/tuple.js';
import type { AppPlan, DeviceWork } from '../plan.js';
import { seededRandom } from '../seeded-random.js';
import type { App, AppContext } from './app.js';
import { appFailure } from './failures.js';
import type { DeviceObservation } from './translator.js';
import type { Report } from './watched-role.js';

/** What a scenario's device runs on, virtual or real. */
export interface DeviceHost {
  /** By path. */
  readonly apps: ReadonlyMap<string, App>;
  /** The plan's time, which stays at 0 until the run begins. */
  now(): number;
  after(delayMs: number, callback: () => void): void;
  /** `onWritten` hears of each tuple that the device puts in its outbox. */
  connect(options: ConnectOptions, onWritten?: (tuple: TupleFields) => void): Promise<Device>;
  addressOf(domain: string): string;
  observe(seen: DeviceObservation): void;
  /** The run cannot go on. */
  fail(cause: unknown): void;
}

/** An application that sleeps this often once its signal has aborted is in a loop that never looks at it. */
const MOST_SLEEPS_AFTER_END = 1_000;

/** Runs a user's application on its device, and fails the run if it throws. */
export async function runApp(
  app: AppPlan,
  work: DeviceWork,
  device: Device,
  deviceHost: DeviceHost,
  report: Report,
): Promise<void> {
  const who = `The app ${app.name} on ${work.id}`;
  const end = new AbortController();
  const { signal } = end;
  setMaxListeners(0, signal);
  deviceHost.after(work.durationMs - deviceHost.now(), () => end.abort());
  const random = seededRandom(work.seed, `app ${work.id}`);
  let sleepsAfterEnd = 0;

  const context: AppContext = {
    settings: structuredClone(app.settings),
    signal,
    now: () => deviceHost.now(),
    random: () => random.fraction(),
    log: (text) => report({ kind: 'app log', text: String(text) }),
    sleep: (ms) =>
      new Promise((resolve) => {
        if (typeof ms !== 'number' || Number.isNaN(ms))
          throw invalid(`sleep was given ${quote(ms)}. Give milliseconds.`);
        if (signal.aborted && ++sleepsAfterEnd > MOST_SLEEPS_AFTER_END) {
          return deviceHost.fail(
            invalid(`${who} goes on after the run has ended. Loop while (!context.signal.aborted).`),
          );
        }
        const wake = (): void => {
          signal.removeEventListener('abort', wake);
          resolve();
        };
        signal.addEventListener('abort', wake);
        // As with a real timer, some time passes, so that a loop of sleeps cannot hold the clock still.
        if (signal.aborted) deviceHost.after(0, wake);
        else if (deviceHost.now() + ms < work.durationMs) deviceHost.after(Math.max(1, ms), wake);
      }),
  };

  report({ kind: 'app', isRunning: true });
  try {
    await deviceHost.apps.get(app.path)?.(device, context);
  } catch (thrown) {
    const isCancelled = thrown === signal.reason || (thrown instanceof EsperantoError && thrown.code === 'cancelled');
    if (!(signal.aborted && isCancelled))
      deviceHost.fail(appFailure(`${who} threw after ${formatDuration(deviceHost.now())}`, thrown, [app]));
  }
  report({ kind: 'app', isRunning: false });
}
