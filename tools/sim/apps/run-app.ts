import { setMaxListeners } from 'node:events';
import type { Device } from '../../../device/api/device.js';
import type { ConnectOptions } from '../../../device/core/options.js';
import { formatDuration } from '../../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import type { TupleFields } from '../../../shared/protocol/tuple.js';
import type { AppPlan, Part } from '../plan.js';
import { seededRandom } from '../seeded-random.js';
import type { App, AppContext } from './app.js';
import { appFailure } from './failures.js';
import type { Witnessed } from './translator.js';
import type { Report } from './watched-role.js';

/** What an actor needs of its surroundings, virtual or real. */
export interface Wings {
  /** By path. */
  readonly apps: ReadonlyMap<string, App>;
  /** The plan's time, which stays at 0 until the run begins. */
  now(): number;
  after(delayMs: number, callback: () => void): void;
  /** `onWritten` hears of each tuple that the device puts in its outbox. */
  connect(options: ConnectOptions, onWritten?: (tuple: TupleFields) => void): Promise<Device>;
  addressOf(domain: string): string;
  observe(seen: Witnessed): void;
  /** The run cannot go on. */
  fail(cause: unknown): void;
}

/** An application that sleeps this often once its signal has aborted is in a loop that never looks at it. */
const MOST_SLEEPS_AFTER_END = 1_000;

/** Runs a user's application on its device, and fails the run if it throws. */
export async function runApp(app: AppPlan, part: Part, device: Device, wings: Wings, report: Report): Promise<void> {
  const who = `The app ${app.name} on ${part.id}`;
  const end = new AbortController();
  const { signal } = end;
  setMaxListeners(0, signal);
  wings.after(part.durationMs - wings.now(), () => end.abort());
  const random = seededRandom(part.seed, `app ${part.id}`);
  let sleepsAfterEnd = 0;

  const context: AppContext = {
    settings: structuredClone(app.settings),
    signal,
    now: () => wings.now(),
    random: () => random.fraction(),
    log: (text) => report({ kind: 'app log', text: String(text) }),
    sleep: (ms) =>
      new Promise((resolve) => {
        if (typeof ms !== 'number' || Number.isNaN(ms))
          throw invalid(`sleep was given ${quote(ms)}. Give milliseconds.`);
        if (signal.aborted && ++sleepsAfterEnd > MOST_SLEEPS_AFTER_END) {
          return wings.fail(invalid(`${who} goes on after the run has ended. Loop while (!context.signal.aborted).`));
        }
        const wake = (): void => {
          signal.removeEventListener('abort', wake);
          resolve();
        };
        signal.addEventListener('abort', wake);
        // As with a real timer, some time passes, so that a loop of sleeps cannot hold the clock still.
        if (signal.aborted) wings.after(0, wake);
        else if (wings.now() + ms < part.durationMs) wings.after(Math.max(1, ms), wake);
      }),
  };

  report({ kind: 'app', isRunning: true });
  try {
    await wings.apps.get(app.path)?.(device, context);
  } catch (thrown) {
    const isCancelled = thrown === signal.reason || (thrown instanceof EsperantoError && thrown.code === 'cancelled');
    if (!(signal.aborted && isCancelled))
      wings.fail(appFailure(`${who} threw after ${formatDuration(wings.now())}`, thrown, [app]));
  }
  report({ kind: 'app', isRunning: false });
}
