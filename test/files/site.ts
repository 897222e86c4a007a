import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { noise } from '../support/noise.js';
import { scratchFolder } from '../support/scratch.js';

export const MB = 1_000_000;
export const LOGS = 'hub@north/logs';

export const sha256Of = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest('hex');

export function sourceOf(size: number, name = 'day.log', seed = 0) {
  const [path, bytes] = [join(scratchFolder(), name), noise(size, seed)];
  writeFileSync(path, bytes);
  return { path, bytes, sha256: sha256Of(bytes) };
}

/** Every file under a directory, hidden ones too. */
export function filesIn(directory: string) {
  const names = readdirSync(directory, { recursive: true, encoding: 'utf8' });
  return names.filter((name) => statSync(join(directory, name)).isFile()).sort();
}

/** `van@south` and `hub@north`, with a directory into which the hub can receive. */
export async function depot({ van: vanOptions = {}, hub: hubOptions = {}, limits = {}, ...options } = {}) {
  const world = createWorld({ seed: 3, ...options });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const east = await world.mediator({ domain: 'east', limits });
  const hub = await world.connect({ id: 'hub@north', ...hubOptions });
  const van = await world.connect({ id: 'van@south', ...vanOptions });
  await world.advance(1_000);
  const restarts = vi.spyOn(world, 'restart');
  /** Over all the processes that a device has had. */
  const trafficOf = async (first, direction: 'sent' | 'received') => {
    const later = await Promise.all(restarts.mock.results.map(({ value }) => value));
    return [first, ...later].reduce((sum, { id, traffic }) => sum + (id === first.id ? traffic[direction] : 0), 0);
  };
  const traffic = { fromVan: () => trafficOf(van, 'sent'), toHub: () => trafficOf(hub, 'received') };
  const directory = join(scratchFolder(), 'incoming');
  const got = [];
  const receive = (device = hub, work = (_file, _call): unknown => undefined) =>
    device.receiveFiles('logs', { directory }, (file, call) => {
      got.push({ ...file, call, onDisk: sha256Of(readFileSync(file.path)) });
      return work(file, call);
    });
  const until = async (isDone: () => unknown, stepMs = 20) => {
    for (const latest = world.now + 3_600_000; !isDone(); await world.advance(stepMs))
      if (world.now > latest) throw new Error(`An hour has passed without ${isDone}`);
  };
  /** Starts sending, and lets time pass until so many bytes are safe. */
  const sendUpTo = async (bytes: number, path: string, terms = {}, sender = van) => {
    let safe = 0;
    const sending = sender.sendFile(LOGS, path, { ...terms, onProgress: (progress) => (safe = progress.bytes) });
    const outcome = sending.catch((error) => error);
    await until(() => safe >= bytes);
    return { outcome };
  };
  return { world, north, south, east, hub, van, directory, got, receive, until, sendUpTo, traffic };
}
