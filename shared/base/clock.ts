export interface Timer {
  cancel(): void;
}

/** Protocol logic reads time and waits only through this, so the simulator can stand in for it. */
export interface Clock {
  /** Milliseconds, with fractions, since some fixed moment. Never steps, and counts time spent suspended. */
  now(): number;
  /** Milliseconds since 1970 as this machine believes. May step either way. */
  wall(): number;
  /** Calls back once, after about `delayMs` (which may be any size). */
  after(delayMs: number, callback: () => void): Timer;
  /** Calls back once the input that has already arrived is handled: the moment to send a batch. */
  soon(callback: () => void): void;
}
