// What the commands share that join the fleet as a device, and run until they are stopped.
import type { Command } from 'commander';
import type { Device } from '../../device/api/device.js';
import type { ConnectOptions } from '../../device/api/options.js';
import { EsperantoError, invalid } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { addConnectionOptions, type ConnectionFlags, connectionSettings, openConnection } from './connection.js';
import { COMMAND_SETTINGS, logLevelIn, optionFor } from './settings.js';
import { STOP_SIGNALS } from './terminal.js';

export interface ServiceFlags extends ConnectionFlags {
  readonly logLevel?: string;
}

export interface ServiceHost {
  /** Writes JSON lines to stderr. */
  readonly log: Logger;
  /** Fires at SIGTERM or SIGINT, and at a failure. */
  readonly signal: AbortSignal;
  /**
   * Joins the fleet under a lasting id, with `more` settings than the flags give. Values arrive with their types.
   * Outages are logged, and the command fails if the device is closed from outside or denied a subscription.
   * `dropped` may come with the welcome, so listen for it in `prepare`, which runs before that.
   */
  connect(more?: Partial<ConnectOptions>, prepare?: (device: Device) => unknown): Promise<Device>;
  /** Adds a step to the shutdown. The last one added runs first, and `connect` adds the closing of its device. */
  atEnd(step: () => unknown): void;
  /** Shuts down, and ends the command with this error. */
  fail(error: unknown): void;
}

export function addServiceOptions(command: Command, takeover?: ConnectOptions['takeover']): Command {
  return addConnectionOptions(command, takeover).addOption(optionFor('logLevel', COMMAND_SETTINGS.logLevel));
}

/** Calls `start`, waits for a signal or a failure, and shuts down. A signal is a clean end, also during the start. */
export async function runService(flags: ServiceFlags, start: (host: ServiceHost) => Promise<void>): Promise<void> {
  const settings = connectionSettings(flags, process.env);
  const level = logLevelIn(flags.logLevel);
  const ending = new AbortController();
  const { signal } = ending;
  let outcome: { signal: string } | { error: unknown } | undefined;
  const end = (how: NonNullable<typeof outcome>): void => {
    outcome ??= how;
    ending.abort(new EsperantoError('cancelled', 'The command is stopping.'));
  };
  const ended = new Promise((resolve) => signal.addEventListener('abort', resolve));
  onStopSignal((name) => end({ signal: name }));

  const steps: (() => unknown)[] = [];
  const host: ServiceHost = {
    log: await openLog(level, {}),
    signal,
    connect: (more, prepare) => join({ ...settings, ...more }, host, prepare),
    atEnd: (step) => void steps.push(step),
    fail: (error) => end({ error }),
  };
  const starting = start(host).catch((error: unknown) => host.fail(error));
  await ended;
  if (outcome !== undefined && 'signal' in outcome) host.log.info(outcome, 'Stopping.');
  const shutDown = async (): Promise<void> => {
    for (let step = steps.pop(); step !== undefined; step = steps.pop()) await step();
  };
  // Closing the device ends whatever a start still waits for, and that start may have opened more by then.
  await shutDown();
  await starting;
  await shutDown();
  if (outcome !== undefined && 'error' in outcome) throw outcome.error;
  host.log.info({}, 'Stopped.');
}

/** Listens to the end of the process: npm passes on a Ctrl-C that the terminal has already delivered. */
export function onStopSignal(listener: (name: string) => void): void {
  for (const name of STOP_SIGNALS) process.on(name, () => listener(name));
}

/** A log of JSON lines on stderr, each with the fields of `base`. */
export async function openLog(level: string, base: Record<string, unknown>): Promise<Logger> {
  const { pino, stdTimeFunctions } = (await import('pino')).default;
  const formatters = { level: (label: string) => ({ level: label }) };
  const log: Logger = pino(
    { level, base: { ...base, pid: process.pid }, timestamp: stdTimeFunctions.isoTime, formatters },
    process.stderr,
  );
  return log;
}

async function join(
  settings: ConnectOptions,
  host: ServiceHost,
  prepare?: (device: Device) => unknown,
): Promise<Device> {
  if (settings.id === undefined && settings.credentials === undefined) {
    throw invalid(
      'Events wait for one device while this command is down. ' +
        'Give the same --id each time, like --id service@north, or --credentials.',
    );
  }
  const { device } = await openConnection(settings, host.signal, prepare);
  // Offline, a close would wait out its timeout for sends that cannot leave. A service sends them again in its next run.
  host.atEnd(() => device.close(device.status.state === 'connected' ? {} : { timeout: 0 }));
  followStatus(device, host);
  device.on('denied', (error) => host.fail(error));
  return device;
}

/** Logs outages, and fails the command if the device is closed from outside. */
export function followStatus(device: Device, host: ServiceHost): void {
  let wasOffline = false;
  device.on('status', ({ state, domain, reason }) => {
    if (state === 'closed' && reason !== 'closed')
      host.fail(new EsperantoError('aborted', `${device.id} was closed: ${reason}.`));
    else if (state === 'offline' && !wasOffline) host.log.warn({ reason }, 'Offline, and trying to reconnect.');
    else if (state === 'connected' && wasOffline) host.log.info({ domain }, 'Connected again.');
    if (state !== 'connecting') wasOffline = state === 'offline';
  });
}
