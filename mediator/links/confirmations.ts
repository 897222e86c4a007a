import type { Flights } from './flights.js';

/** Those who wait to hear that the far end of a pipe has had all control messages so far. It costs no message. */
export class Confirmations {
  /** Whether what leaves next is to be acknowledged at once. */
  isPressing = false;
  readonly #unsent: (() => void)[] = [];
  readonly #inFlight: { readonly totalBytes: number; readonly callback: () => void }[] = [];

  add(callback: () => void, isPressing: boolean): void {
    this.isPressing ||= isPressing;
    this.#unsent.push(callback);
  }

  /** No control message is left with the pipe or its owner. */
  sent({ sentBytes, acknowledgedBytes }: Pick<Flights, 'sentBytes' | 'acknowledgedBytes'>): void {
    if (this.#unsent.length === 0) return;
    this.isPressing = false;
    for (const callback of this.#unsent.splice(0)) this.#inFlight.push({ totalBytes: sentBytes, callback });
    this.acknowledged(acknowledgedBytes);
  }

  acknowledged(totalBytes: number): void {
    if (this.#inFlight.length === 0) return;
    const waiting = this.#inFlight.findIndex((confirmation) => confirmation.totalBytes > totalBytes);
    for (const { callback } of this.#inFlight.splice(0, waiting < 0 ? Infinity : waiting)) callback();
  }
}
