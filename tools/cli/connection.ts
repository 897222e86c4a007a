// The settings with which a command joins the fleet as a device.
import { invalid, quote } from '../../shared/base/errors.js';
import { decodeLabels, type Labels } from '../../shared/protocol/labels.js';
import assert from 'node:assert';
import { Option, type Command } from 'commander';
import type { Device } from '../../device/api/device.js';
import type { ConnectOptions } from '../../device/api/options.js';
import type { DeviceParts } from '../../device/api/parts.js';
import { parseDuration } from '../../shared/base/duration.js';
import { checkKeepalive } from '../../shared/base/keepalive.js';
import { throwawayId } from '../../shared/protocol/address.js';
import { given, repeated, splitList, switchIn } from './settings.js';
import type { Terminal } from './terminal.js';

const DEFAULT_MEDIATOR = '127.0.0.1:7400';
const DEFAULT_CONNECT_TIMEOUT = '5s';

export interface ConnectionFlags {
  readonly mediator?: readonly string[];
  readonly id?: string;
  readonly credentials?: string;
  readonly insecure?: boolean;
  readonly takeover?: ConnectOptions['takeover'];
  readonly connectTimeout?: string;
  readonly keepalive?: string;
  readonly label?: readonly string[];
}

export interface Connection {
  /** Its tuples and events arrive with their types, as `typed` gives them. */
  readonly device: Device;
  readonly parts: DeviceParts;
}

export function addConnectionOptions(command: Command, takeover: ConnectOptions['takeover'] = 'fail'): Command {
  return command
    .optionsGroup('Connection:')
    .option(
      '-m, --mediator <host:port>',
      `or a wss:// URL, or "mdns" to look for one; may be repeated (env: ESPERANTO_MEDIATOR; default: ${DEFAULT_MEDIATOR})`,
      repeated,
    )
    .option('--id <name@domain>', 'the device to be (env: ESPERANTO_ID; default: from --credentials, else a new one)')
    .option(
      '--credentials <file>',
      'a device\'s, from "esperanto realm issue", or its text (env: ESPERANTO_CREDENTIALS)',
    )
    .option('--insecure', 'allow a mediator beyond loopback, with nobody authenticated (env: ESPERANTO_INSECURE)')
    .addOption(
      new Option('--takeover <how>', `if a live process has the id (default: ${takeover})`).choices([
        'fail',
        'wait',
        'replace',
      ]),
    )
    .option(
      '--connect-timeout <time>',
      `how long to look for a mediator (env: ESPERANTO_CONNECT_TIMEOUT; default: ${DEFAULT_CONNECT_TIMEOUT})`,
    )
    .option(
      '--keepalive <time>',
      'how long an idle connection stays silent, up to 30m (env: ESPERANTO_KEEPALIVE; default: 3s)',
    )
    .option('--label <name=value>', 'shown by "esperanto devices"; may be repeated', repeated)
    .optionsGroup('Options:');
}

/** Each setting from its flag, else from its variable. The id stays unset if the user chose none. */
export function connectionSettings(flags: ConnectionFlags, env: Terminal['env']): ConnectOptions {
  const listed = flags.mediator?.join(',') ?? given(env.ESPERANTO_MEDIATOR) ?? DEFAULT_MEDIATOR;
  const timeout = flags.connectTimeout ?? given(env.ESPERANTO_CONNECT_TIMEOUT) ?? DEFAULT_CONNECT_TIMEOUT;
  const keepalive = flags.keepalive ?? given(env.ESPERANTO_KEEPALIVE);
  return {
    mediators: splitList(listed),
    id: given(flags.id ?? env.ESPERANTO_ID),
    credentials: given(flags.credentials ?? env.ESPERANTO_CREDENTIALS),
    insecure: flags.insecure ?? switchIn('ESPERANTO_INSECURE', env) ?? false,
    // The library's default would let a mistyped id close a device that is at work.
    takeover: flags.takeover ?? 'fail',
    timeout: parseDuration(timeout, '--connect-timeout'),
    keepalive: keepalive === undefined ? undefined : checkKeepalive(keepalive, '--keepalive'),
    labels: flags.label && labelsIn(flags.label),
  };
}

function labelsIn(texts: readonly string[]): Labels {
  const odd = texts.find((text) => !text.includes('='));
  if (odd !== undefined) throw invalid(`--label is ${quote(odd)}. Give a name and a value, like app=2.1.`);
  return decodeLabels(texts);
}

/** Makes the device, which then connects by itself. */
export async function assembleDevice(settings: ConnectOptions): Promise<Connection> {
  const [{ SYSTEM }, { openDevice }, { randomName }, { readTypedParams }] = await Promise.all([
    import('../../device/node/connect.js'),
    import('../../device/api/open.js'),
    import('../../shared/base/random.js'),
    import('../../shared/protocol/values/params.js'),
  ]);
  const id = settings.id ?? (settings.credentials === undefined ? throwawayId(randomName(SYSTEM.random)) : undefined);
  const assembled: DeviceParts[] = [];
  const device = await openDevice(
    { ...settings, id, wait: false },
    { ...SYSTEM, readParams: readTypedParams, assembled: (parts) => assembled.push(parts) },
  );
  const [parts] = assembled;
  assert(parts !== undefined);
  return { device, parts };
}

/** Connects, and leaves nothing behind if the signal fires first. `prepare` can listen for what a welcome brings. */
export async function openConnection(
  settings: ConnectOptions,
  signal: AbortSignal,
  prepare?: (device: Device) => unknown,
): Promise<Connection> {
  signal.throwIfAborted();
  const { device, parts } = await assembleDevice(settings);
  const giveUp = (): Promise<void> => device.close({ timeout: 0 });
  const onAbort = (): void => void giveUp();
  signal.addEventListener('abort', onAbort);
  try {
    signal.throwIfAborted();
    await prepare?.(device);
    await device.moveIn(undefined, { timeout: settings.timeout });
    return { device, parts };
  } catch (thrown) {
    await giveUp();
    throw thrown;
  } finally {
    signal.removeEventListener('abort', onAbort);
  }
}
