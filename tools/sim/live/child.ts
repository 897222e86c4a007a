import { fork, type ChildProcess } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { DeviceObservation } from '../apps/translator.js';
import type { Order, Ports, Report } from './messages.js';

export interface ChildObserver {
  observe(seen: DeviceObservation): void;
  fail(cause: unknown): void;
}

/** A process that follows orders, one at a time. If it fails, the observer is told and no order is answered. */
export class Child {
  readonly #process: ChildProcess;
  readonly #exited: Promise<void>;
  #done: ((ports: Ports | undefined) => void) | undefined;
  #killed = false;

  /** `what` names it in errors. */
  constructor(program: 'mediator-child' | 'devices-child', what: string, observer: ChildObserver) {
    this.#process = fork(fileURLToPath(new URL(`./${program}.js`, import.meta.url)), {
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const fail = (how: string): void => {
      if (!this.#killed) observer.fail(new EsperantoError('internal', `The process of ${what} ${how}`));
    };
    this.#process.on('error', (error) => fail(`cannot run: ${error.message}`));
    this.#process.on('message', (report: Report) => {
      if (report.kind === 'done') this.#done?.(report.ports);
      else if (report.kind === 'observed') for (const seen of report.observations) observer.observe(seen);
      // Devices share a process, so what one of them says of itself is passed on as it is.
      else if (program === 'devices-child' && report.code)
        observer.fail(new EsperantoError(report.code, report.message));
      else fail(`failed: ${report.message}`);
    });
    this.#exited = new Promise((resolve) => {
      this.#process.on('close', (code, signal) => {
        fail(`ended by itself, with ${signal ?? `exit code ${code}`}.`);
        resolve();
      });
    });
  }

  order(order: Order): Promise<Ports | undefined> {
    return new Promise((resolve) => {
      this.#done = resolve;
      this.#process.send(order);
    });
  }

  /** Resolves once its ports and files are free. */
  kill(): Promise<void> {
    this.#killed = true;
    this.#process.kill('SIGKILL');
    return this.#exited;
  }
}
