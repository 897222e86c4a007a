import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, type TestContext } from 'vitest';
import type { Device } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';

export const PATIENTLY = { timeout: 30_000 };
export const FULL = { code: 'resource_exhausted', message: expect.stringMatching(/disk .* is full\. Free some space/) };
export const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);

/** A real mediator in this process, and the errors that it has logged. */
export async function start(domain: string, data: string, options = {}) {
  const errors = [];
  const log = { debug() {}, info() {}, warn() {}, error: (fields) => void errors.push(fields) };
  const mediator = await startMediator({ domain, data, listen: '127.0.0.1:0', log, ...options });
  onTestFinished(() => mediator.close());
  return { ...mediator, errors };
}

export async function backlogOf({ admin }: { admin: string }) {
  return (await (await fetch(`http://${admin}/healthz`)).json()).counters.backlog;
}

/** Connects a device that notes the `n` of each tuple it is sent. */
export async function reader(id: string, address: string) {
  const device = await connectDevice(id, address);
  const received = [];
  await device.space.subscribe({ to: id }, ({ params }) => void received.push(params.n));
  return received;
}

/** Writes until the mediator refuses. Returns the numbers that it acknowledged. */
export async function writeUntilFull(device: Device, to: string) {
  const stored: number[] = [];
  for (let first = 0; stored.length === first; first += 16) {
    expect(first).toBeLessThan(4096);
    const write = (n: number) =>
      device.space.write({ to, params: { n, load: new Uint8Array(16_000) } }).then(
        () => stored.push(n),
        (error) => expect(error).toMatchObject(FULL),
      );
    await Promise.all(upTo(16).map((offset) => write(first + offset)));
  }
  return stored;
}

/** A folder with a file system of its own. Skips the test where this user may not mount one. */
export function smallDisk({ skip }: TestContext, mebibytes: number) {
  const folder = scratchFolder();
  const { status } = spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${mebibytes}m`, 'tmpfs', folder]);
  if (status !== 0) skip('Mounting a tmpfs needs root on Linux. Try: unshare -Urm npm run test:slow');
  onTestFinished(() => void spawnSync('umount', ['--lazy', folder]));
  return folder;
}

/** Takes all the room that is left, as another program would. */
export function fillDisk(path: string) {
  expect(() => writeFileSync(path, Buffer.alloc(32 * 1024 * 1024), { flag: 'a' })).toThrow('ENOSPC');
}

export function flipBit(path: string, at: number, bit = 0) {
  const bytes = readFileSync(path);
  bytes[at] ^= 1 << bit;
  writeFileSync(path, bytes);
}
