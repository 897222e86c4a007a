import type { Observation } from '../sim/check/trace.js';
import type { Plan } from '../sim/plan.js';
import { counted, ProgressLine, type Terminal } from './terminal.js';

/** A run that is over sooner says nothing. */
const QUIET_MS = 2_000;
const EVERY_MS = { terminal: 250, log: 5_000 };

/** Tells how far a simulation has come. */
export class SimProgress {
  readonly #plan: Plan;
  readonly #line: ProgressLine;
  #timer: NodeJS.Timeout;
  #atMs = 0;
  #ready = 0;
  #sent = 0;

  constructor(plan: Plan, stderr: Terminal['stderr']) {
    this.#plan = plan;
    this.#line = new ProgressLine(stderr);
    this.#timer = setTimeout(() => this.#tell(), QUIET_MS);
  }

  observe({ kind, atMs }: Observation): void {
    if (atMs > this.#atMs) this.#atMs = atMs;
    if (kind === 'sent') this.#sent++;
    else if (kind === 'ready') this.#ready++;
  }

  /** Makes room for other output. */
  clearLine(): void {
    this.#line.clear();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.clearLine();
  }

  #tell(): void {
    this.#line.show(this.#message());
    this.#timer = setTimeout(() => this.#tell(), EVERY_MS[this.#line.medium]);
  }

  #message(): string {
    const { durationMs, devices } = this.#plan;
    const calls = `${counted(this.#sent, 'call')} made`;
    if (this.#atMs === 0) return `Connecting: ${this.#ready} of ${devices.length} devices`;
    if (this.#atMs >= durationMs) return `Waiting for the last calls: ${calls}`;
    return `Simulating: ${Math.floor((100 * this.#atMs) / durationMs)}%, ${calls}`;
  }
}
