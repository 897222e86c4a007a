import { setMaxListeners } from 'node:events';
import type { Device } from '../../../device/api/device.js';
import type { ConnectOptions } from '../../../device/api/options.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Remark } from '../../../shared/protocol/hop.js';
import { type Connection, connectionSettings, openConnection } from '../connection.js';
import { printable, ProgressLine, reportFailure, STOP_SIGNALS, type Terminal } from '../terminal.js';
import type { ShellFlags } from './flags.js';

export const EXIT = { failed: 1, timedOut: 3, noMatch: 4, raised: 5, SIGINT: 130, SIGTERM: 143 } as const;
/** Long enough for a withdrawal to reach the mediator. */
const CLOSE_TIMEOUT_MS = 1_000;
const PROGRESS_EVERY_MS = { terminal: 200, log: 2_000 };

/** One run of a shell tool: its flags, its output, and its connection once it needs one. */
export class Run {
  exitCode = 0;
  isOutputClosed = false;
  /** It has sent something that changes the fleet, as a search does not. */
  hasActed = false;
  readonly settings: ConnectOptions;
  #connection: Promise<Connection> | undefined;
  #device: Device | undefined;
  #hasWarnedOfAddress = false;
  #progressAtMs = performance.now();
  #report: string | undefined;
  #reportTimer: NodeJS.Timeout | undefined;
  readonly #progress: ProgressLine;
  readonly #reading = new AbortController();

  /** `signal` fires at Ctrl-C. */
  constructor(
    readonly terminal: Terminal,
    readonly flags: ShellFlags,
    readonly signal: AbortSignal,
  ) {
    this.settings = { ...connectionSettings(flags, terminal.env), state: flags.state };
    this.#progress = new ProgressLine(terminal.stderr);
    signal.addEventListener('abort', () => this.stopInput());
  }

  /** Fires when there is no point in waiting for more input. */
  get inputSignal(): AbortSignal {
    return this.#reading.signal;
  }

  stopInput(): void {
    this.#reading.abort();
  }

  /** The first call's `prepare` runs before the welcome. */
  connect(prepare?: (device: Device) => unknown): Promise<Connection> {
    return (this.#connection ??= openConnection(this.settings, this.signal, prepare).then((connection) => {
      this.#device = connection.device;
      connection.parts.outbox.onWaiting = (whereabouts) => this.#warnIfAstray(whereabouts);
      return connection;
    }));
  }

  /** Its receiver may yet come, so this is no failure. But it is most often a typing mistake, which nothing else would show. */
  #warnIfAstray({ code, message }: Remark): void {
    if (code !== 'not_found' || this.#hasWarnedOfAddress) return;
    this.#hasWarnedOfAddress = true;
    this.note(`It is stored, and waits: ${message}.`);
  }

  /** Resolves when stdout has the text, or to false if nobody reads it any more. */
  write(text: string): Promise<boolean> {
    return new Promise((resolve) =>
      this.terminal.stdout.write(text, (error) => {
        if (error) this.isOutputClosed = true;
        resolve(!error);
      }),
    );
  }

  /** Prints the record with --json, and otherwise the line, if there is one. */
  async print(record: object, line?: () => string): Promise<boolean> {
    const text = this.flags.json ? JSON.stringify(record) : line?.();
    return text === undefined || this.write(`${printable(text)}\n`);
  }

  note(message: string): void {
    this.endProgress();
    this.terminal.stderr.write(`${printable(message)}\n`);
  }

  /** May be called often: only some of the messages are shown. */
  progress(message: string): void {
    const nowMs = performance.now();
    if (nowMs - this.#progressAtMs < PROGRESS_EVERY_MS[this.#progress.medium]) return;
    this.#progressAtMs = nowMs;
    this.#progress.show(message);
  }

  /** Like `progress`, but the first message is shown at once, and one that is held back as soon as it may be. */
  report(message: string): void {
    this.#report = message;
    if (this.#reportTimer === undefined) this.#showReport();
  }

  #showReport(): void {
    const message = this.#report;
    this.#report = this.#reportTimer = undefined;
    if (message === undefined) return;
    this.#progress.show(message);
    this.#reportTimer = setTimeout(() => this.#showReport(), PROGRESS_EVERY_MS[this.#progress.medium]).unref();
  }

  endProgress(): void {
    this.#report = undefined;
    this.#progress.clear();
  }

  /** No handler starts once this has been called. */
  async close(): Promise<void> {
    await this.#device?.close({ timeout: CLOSE_TIMEOUT_MS });
  }
}

/** Does a tool's work, leaves the fleet in good order whatever happens, and sets the exit code. */
export async function perform(terminal: Terminal, flags: ShellFlags, work: (run: Run) => Promise<void>): Promise<void> {
  const interruption = new AbortController();
  setMaxListeners(0, interruption.signal);
  const run = new Run(terminal, flags, interruption.signal);
  let interruptedWith: number | undefined;
  // Listening to the end: npm passes on a Ctrl-C that the terminal has already delivered.
  const listeners = STOP_SIGNALS.map((name) => {
    const listener = (): void => {
      interruptedWith ??= EXIT[name];
      interruption.abort(new EsperantoError('cancelled', 'Interrupted.'));
      // A reader that has stalled would keep the process alive with its unwritten output.
      if (terminal === process) setTimeout(() => process.exit(interruptedWith), 3 * CLOSE_TIMEOUT_MS).unref();
    };
    terminal.on(name, listener);
    return () => terminal.off(name, listener);
  });
  try {
    await work(run);
  } catch (thrown) {
    run.endProgress();
    if (interruptedWith === undefined) run.exitCode = report(thrown, run);
  }
  await run.close();
  for (const remove of listeners) remove();
  // A failure of stdout has set its own code by now.
  terminal.exitCode = interruptedWith ?? (run.exitCode || terminal.exitCode);
}

function report(thrown: unknown, { terminal: { stderr }, hasActed }: Run): number {
  if (!(thrown instanceof EsperantoError)) return reportFailure(thrown, stderr);
  const { code, message, mayHaveRun } = thrown;
  const warning = hasActed && mayHaveRun && code === 'deadline_exceeded' ? ' It may have taken effect.' : '';
  const exitCode = reportFailure(new EsperantoError(code, printable(message) + warning), stderr);
  return code === 'deadline_exceeded' ? EXIT.timedOut : exitCode;
}
