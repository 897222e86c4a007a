import { invalid, quote } from './errors.js';

type LogMethod = (fields: Record<string, unknown>, message: string) => void;

/** The part of pino's interface that we use. Users' text goes in `fields`, never in `message`. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

const ignore: LogMethod = () => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export function checkLogger(log: Logger | null): void {
  if ([log?.debug, log?.info, log?.warn, log?.error].some((method) => typeof method !== 'function'))
    throw invalid(`log is ${quote(log)}, which is not a logger. It needs the methods debug, info, warn and error.`);
}
