import { once } from 'node:events';
import { lstatSync, mkdirSync, unlinkSync } from 'node:fs';
import { createConnection, type Server } from 'node:net';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { EsperantoError, invalid, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { formatLocalAddress, type LocalAddress } from './addresses.js';

/** An agent that has been superseded needs a moment to let go of its address. */
const VACATING = { tries: 30, pauseMs: 100 } as const;

/** Refuses what no waiting would mend. It is for before the agent joins the fleet, where it may supersede another. */
export function checkListenable(address: LocalAddress): void {
  if (!('path' in address)) return;
  try {
    mkdirSync(dirname(address.path), { recursive: true, mode: 0o700 });
    if (lstatSync(address.path, { throwIfNoEntry: false })?.isSocket() !== false) return;
  } catch (error) {
    throw cannotListen(address, error);
  }
  throw invalid(`${JSON.stringify(address.path)} exists, and is no socket. Move it away, or choose another path.`);
}

/** Returns the address, with the port that it got. */
export async function listenOn(server: Server, address: LocalAddress, signal: AbortSignal): Promise<LocalAddress> {
  for (let triesLeft: number = VACATING.tries; ; triesLeft--) {
    try {
      bind(server, address);
      await once(server, 'listening');
      const bound = server.address();
      return typeof bound === 'object' && bound !== null ? { host: bound.address, port: bound.port } : address;
    } catch (error) {
      if (systemCodeOf(error) !== 'EADDRINUSE' || triesLeft === 0) throw cannotListen(address, error);
    }
    if (!('path' in address && (await removeIfStale(address.path)))) await setTimeout(VACATING.pauseMs, 0, { signal });
  }
}

/** Node makes the socket within `listen`, so it has its mode from the start. A `chmod` afterwards would leave a gap. */
function bind(server: Server, address: LocalAddress): void {
  const mask = process.umask(0o177);
  try {
    server.listen(address);
  } finally {
    process.umask(mask);
  }
}

/** A killed agent leaves its socket behind. Only one that refuses connections is surely nobody's. */
async function removeIfStale(path: string): Promise<boolean> {
  const before = lstatSync(path, { throwIfNoEntry: false });
  const probe = createConnection(path);
  const refusal = await once(probe, 'connect').then(() => undefined, systemCodeOf);
  probe.destroy();
  const after = lstatSync(path, { throwIfNoEntry: false });
  if (refusal !== 'ECONNREFUSED' || after?.isSocket() !== true || after.ctimeMs !== before?.ctimeMs) return false;
  unlinkSync(path);
  return true;
}

function cannotListen(address: LocalAddress, cause: unknown): EsperantoError {
  const subject = `Cannot listen on ${formatLocalAddress(address)}`;
  return systemCodeOf(cause) === 'EADDRINUSE'
    ? new EsperantoError('already_exists', `${subject}: another process does. Stop it, or choose another address.`)
    : new EsperantoError('unavailable', `${subject}: ${messageOf(cause)}`, { cause });
}
