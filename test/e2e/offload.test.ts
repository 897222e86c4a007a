import { beforeEach, expect, test } from 'vitest';
import { namespaceObstacle } from '../support/namespaces.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const obstacle = namespaceObstacle();
beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));

/** The argument and the result each cross two hops. */
const DATAGRAMS = (4 * 8_000_000) / 1_452;

async function echoOver(mtu: number, variable = 'ESPERANTO_NO_FFI=') {
  const script = `ip link set lo mtu ${mtu} up && exec env "$@"`;
  const program = [variable, process.execPath, 'test/e2e/programs/bulk-echo.js', scratchFolder()];
  const { code, stdout, stderr } = await startProgram('unshare', ['--net', 'sh', '-c', script, 'sh', ...program])
    .exited;
  expect(code, stderr).toBe(0);
  const { isSame, ...counts } = JSON.parse(stdout);
  expect(isSame).toBe(true);
  return counts;
}

test('by default, bulk takes far fewer system calls than datagrams, each way', async () => {
  const { sends, receives, split } = await echoOver(1_500);
  expect(Math.max(sends, receives)).toBeLessThan(DATAGRAMS / 3);
  expect(split).toBe(0);
});

test('ESPERANTO_NO_FFI leaves each datagram to Node', async () => {
  expect((await echoOver(1_500, 'ESPERANTO_NO_FFI=1')).sends).toBeGreaterThan(DATAGRAMS);
});

test('a route too narrow for the kernel to cut datagrams for still carries them', async () => {
  expect((await echoOver(1_280)).split).toBeGreaterThan(DATAGRAMS / 2);
});
