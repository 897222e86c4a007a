import type { Device } from '../../../device/api/device.js';

/** What an application is given besides its device. Taking time and chance from here lets it run in virtual time. */
export interface AppContext<Settings = Record<string, unknown>> {
  /** The `settings` of the device's entry in the scenario. */
  readonly settings: Settings;
  /** Aborts when the scenario's duration ends. */
  readonly signal: AbortSignal;
  /** Resolves after that many milliseconds, or as soon as `signal` aborts. */
  sleep(ms: number): Promise<void>;
  /** Milliseconds since the run began. */
  now(): number;
  /** From 0 up to 1. The seed and the device's id decide the series. */
  random(): number;
  log(text: string): void;
}

/** The default export of a module that a scenario names as `app`. */
export type App<Settings = Record<string, unknown>> = (device: Device, context: AppContext<Settings>) => unknown;
