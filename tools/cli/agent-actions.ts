import { setTimeout } from 'node:timers/promises';
import type { Device } from '../../device/api/device.js';
import type { ConnectOptions } from '../../device/api/options.js';
import { isThisMachine } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { formatLocalAddress, type LocalAddress, parseLocalAddress } from '../agent/addresses.js';
import { Agent } from '../agent/agent.js';
import { type Mapping, mapModel } from '../agent/mapping/index.js';
import { checkRole, type Role } from '../agent/programs.js';
import { checkListenable } from '../agent/sockets.js';
import { Token } from '../agent/token.js';
import { limitsIn, listenRequestIn, serveRequestIn } from './agent-flags.js';
import type { SourceFlags } from './compiler-commands.js';
import { assembleDevice, type Connection, connectionSettings } from './connection.js';
import { readModel } from './read-model.js';
import { followStatus, runService, type ServiceFlags, type ServiceHost } from './service.js';
import { given, readSettingFile } from './settings.js';
import { printResult } from './terminal.js';

const STATE_RETRY_MS = 1_000;

export interface AgentFlags extends ServiceFlags, SourceFlags {
  readonly idl?: readonly string[];
  readonly listen: readonly string[];
  readonly serve?: readonly string[];
  readonly listenTo?: readonly string[];
  readonly state?: string;
  readonly tokenFile?: string;
  readonly files?: string;
  readonly limit?: readonly string[];
}

export async function runAgent(flags: AgentFlags): Promise<void> {
  const settings: ConnectOptions = {
    ...connectionSettings(flags, process.env),
    // A mediator takes seconds to miss an agent that was killed, and its supervisor starts the next at once.
    takeover: flags.takeover ?? 'replace',
    state: flags.state,
    limits: limitsIn(flags.limit ?? []),
  };
  const mapping = loadMapping(flags);
  const roles = rolesIn(flags, mapping);
  const listen = flags.listen.map((text) => parseLocalAddress(text, '--listen', { relative: true, anyPort: true }));
  const circular = roles.find(({ request }) => listen.map(formatLocalAddress).includes(request.address));
  if (circular !== undefined)
    throw invalid(`${circular.request.address} is the agent's own address. Give the address of the program's server.`);
  const token = tokenFor(listen, flags);
  const isNamed = settings.id !== undefined || settings.credentials !== undefined;
  if (!isNamed && (flags.state !== undefined || flags.serve !== undefined))
    throw invalid(
      '--serve and --state need a device that stays the same. Give --id, like robot-7@north, or --credentials.',
    );
  listen.forEach(checkListenable);

  await runService(flags, async (host) => {
    const { log, signal } = host;
    const connection = await assembleWhenFree(settings, signal);
    const { id } = connection.device;
    const agent = new Agent(connection, { mapping, listen, roles, token, files: flags.files, log });
    host.atEnd(() => agent.close());
    signal.throwIfAborted();
    await meetMediator(connection.device, settings, host);
    followStatus(connection.device, host);
    const bound = await agent.start(signal);
    for (const address of bound.filter((one) => 'host' in one && !isThisMachine(one.host)).map(formatLocalAddress))
      log.warn({ address }, 'Other machines can reach this address, and its token and calls are not encrypted.');
    const addresses = bound.map(formatLocalAddress);
    printResult(flags, { id, listen: addresses }, [`${id} is listening on ${addresses.join(' and ')}.`]);
  });
}

function loadMapping(flags: AgentFlags): Mapping {
  if (flags.idl === undefined) return { files: [], interfaces: new Map() };
  const generated = flags.idl.find((path) => path.endsWith('.proto'));
  if (generated !== undefined)
    throw invalid(`--idl is ${quote(generated)}. Give the .eidl file that it was made from.`);
  return mapModel(readModel(flags.idl, flags, 'The agent did not start, because its interfaces do not compile.'));
}

function rolesIn({ serve = [], listenTo = [] }: AgentFlags, mapping: Mapping): Role[] {
  const requests = [...serve.map(serveRequestIn), ...listenTo.map(listenRequestIn)];
  const roles = requests.map((request) => checkRole(request, mapping, 'flag'));
  const twice = roles.find(({ key }, index) => roles.findIndex((role) => role.key === key) < index);
  if (twice === undefined) return roles;
  throw invalid(`The flags say ${quote(twice.key)} twice. Give each peer, and each listener, a name of its own.`);
}

/** No flag takes the token itself, since every user can read a command line. */
function tokenFor(listen: readonly LocalAddress[], { tokenFile }: AgentFlags): Token | undefined {
  const text =
    tokenFile === undefined
      ? given(process.env.ESPERANTO_AGENT_TOKEN)
      : readSettingFile(tokenFile, 'token file').trim();
  if (text !== undefined) return new Token(text);
  const open = listen.find((address) => !('path' in address));
  if (open === undefined) return undefined;
  throw invalid(
    `Every user of this machine can reach ${formatLocalAddress(open)}, so it needs a token. ` +
      'Make one with "openssl rand -hex 32", and give --token-file or ESPERANTO_AGENT_TOKEN. Or listen on unix:PATH.',
  );
}

/** A standby may share the state file of the agent that it stands by for. A signal must be able to end that wait. */
async function assembleWhenFree(settings: ConnectOptions, signal: AbortSignal): Promise<Connection> {
  for (;;) {
    try {
      return await assembleDevice({ ...settings, timeout: 0 });
    } catch (error) {
      if (settings.takeover !== 'wait' || !hasCode(error, 'already_exists')) throw error;
    }
    await setTimeout(STATE_RETRY_MS, undefined, { signal });
  }
}

/** A refusal ends the command. A dead zone does not: a robot that boots in one must still take its programs' calls. */
async function meetMediator(device: Device, { timeout }: ConnectOptions, { log }: ServiceHost): Promise<void> {
  for (let wasStandingBy = false; ; wasStandingBy = true) {
    try {
      return await device.moveIn(undefined, { timeout });
    } catch (error) {
      if (hasCode(error, 'unavailable', 'resource_exhausted'))
        return log.warn({ reason: error.message }, 'Starting offline, and trying to connect.');
      if (device.status.reason !== 'standby') throw error;
      if (!wasStandingBy) log.info({}, 'Standing by for the process that has this id.');
    }
  }
}

function hasCode(error: unknown, ...codes: string[]): error is EsperantoError {
  return error instanceof EsperantoError && codes.includes(error.code);
}
