import { expect, test, vi } from 'vitest';
import { connectionSettings } from '../../tools/cli/connection.js';
import { runService } from '../../tools/cli/service.js';
import { logLevelIn } from '../../tools/cli/settings.js';
import { eventually, shell } from './shell.js';

test('a service that ends while offline does not wait for what it cannot send', async () => {
  const { mediator } = await shell();
  // A service listens for signals until its process ends.
  vi.spyOn(process, 'on').mockReturnThis();
  const flags = { mediator: [mediator.address], id: 'service@north', connectTimeout: '30s', logLevel: 'silent' };
  let close, unsent;
  const running = runService(flags, async (host) => {
    const device = await host.connect();
    close = vi.spyOn(device, 'close');
    await mediator.close();
    await eventually(() => expect(device.status.state).not.toBe('connected'));
    unsent = device.publish({ n: 1 }).catch(({ code }) => code);
    host.fail(new Error('Enough.'));
  });
  await expect(running).rejects.toThrow('Enough.');
  expect(close).toHaveBeenCalledExactlyOnceWith({ timeout: 0 });
  expect(await unsent).toBe('cancelled');
});

test('subscribe says how many events overflowed between its runs', async () => {
  const { run } = await shell({ limits: { mailboxTuples: 2 } });
  const named = ['subscribe', '--id', 'logger@north', '--name', 'all'];
  await run(...named, '--timeout', '1ms');
  for (const n of [1, 2, 3, 4, 5]) await run('publish', '--id', 'sensor@north', `{"n": ${n}}`);
  expect((await run(...named, '--count', '2')).stderr).toContain('Lost 3 of the events (overflow).');
});

test('a service reads its log level as a mediator does: in any case, and blank for the default', () => {
  expect([' WARN ', '', undefined].map(logLevelIn)).toEqual(['warn', 'info', 'info']);
  expect(() => logLevelIn('loud')).toThrow('--log-level is "loud". Choose from debug,');
});

test('--keepalive reaches the device, and a time out of range names the flag', async () => {
  expect(connectionSettings({}, { ESPERANTO_KEEPALIVE: '5m' }).keepalive).toBe(300_000);
  const { run } = await shell();
  expect(await run('publish', '{}', '--keepalive', '60s')).toMatchObject({ code: 0 });
  expect((await run('publish', '{}', '--keepalive', '2h')).stderr).toMatch(/--keepalive is "2h".* from 1s to 30m/);
});
