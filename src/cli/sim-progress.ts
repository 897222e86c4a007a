import type { Observation } from '../sim/check/trace.js';
import type { Plan } from '../sim/plan.js';
import type { Terminal } from './terminal.js';

/** A run that is over sooner says nothing. */
const QUIET_MS = 2_000;
const EVERY_MS = { terminal: 250, log: 5_000 };

/** Tells how far a simulation has come. A terminal gets one line that changes, and a log a line now and then. */
export class SimProgress {
  readonly #plan: Plan;
  readonly #stderr: Terminal['stderr'];
  #timer: NodeJS.Timeout;
  #hasOpenLine = false;
  #atMs = 0;
  #ready = 0;
  #sent = 0;

  constructor(plan: Plan, stderr: Terminal['stderr']) {
    this.#plan = plan;
    this.#stderr = stderr;
    this.#timer = setTimeout(() => this.#tell(), QUIET_MS);
  }

  observe({ kind, atMs }: Observation): void {
    if (atMs > this.#atMs) this.#atMs = atMs;
    if (kind === 'sent') this.#sent++;
    else if (kind === 'ready') this.#ready++;
  }

  /** Makes room for other output. */
  clearLine(): void {
    if (this.#hasOpenLine) this.#stderr.write('\r\x1b[K');
    this.#hasOpenLine = false;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.clearLine();
  }

  #tell(): void {
    this.#hasOpenLine = this.#stderr.isTTY === true;
    this.#stderr.write(this.#hasOpenLine ? `\r${this.#message()}\x1b[K` : `${this.#message()}\n`);
    this.#timer = setTimeout(() => this.#tell(), EVERY_MS[this.#hasOpenLine ? 'terminal' : 'log']);
  }

  #message(): string {
    const { durationMs, devices } = this.#plan;
    const calls = `${this.#sent.toLocaleString('en-US')} call${this.#sent === 1 ? '' : 's'} made`;
    if (this.#atMs === 0) return `Connecting: ${this.#ready} of ${devices.length} devices`;
    if (this.#atMs >= durationMs) return `Waiting for the last calls: ${calls}`;
    return `Simulating: ${Math.floor((100 * this.#atMs) / durationMs)}%, ${calls}`;
  }
}
