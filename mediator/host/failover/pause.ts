import { systemClock } from '../../../shared/node/platform.js';

/** The waits of one loop, which can be ended from outside. */
export class Pause {
  isEnded = false;
  #wake: (() => void) | undefined;

  /** Resolves to whether the loop is to go on. */
  async wait(ms: number): Promise<boolean> {
    if (this.isEnded) return false;
    await new Promise<void>((resolve) => {
      const timer = systemClock.after(ms, resolve);
      this.#wake = () => {
        timer.cancel();
        resolve();
      };
    });
    return !this.isEnded;
  }

  end(): void {
    this.isEnded = true;
    this.#wake?.();
  }
}
