import { expect, onTestFinished, test } from 'vitest';
import { connect, defineInterface } from '../../device/index.js';
import { start } from '../disk/site.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('"devices" shows labels and older versions, and filters by both', { timeout: 60_000 }, async () => {
  const north = await start('north', scratchFolder());
  for (const [id, labels, methods] of [
    ['van-1@north', { app: '1.0', site: 'Depot, east' }, ['put']],
    ['van-2@north', { app: '1.0.1' }, ['put', 'drop']],
  ] as const) {
    const device = await connect({ id, labels, mediators: [north.address] });
    onTestFinished(() => device.close({ timeout: 0 }));
    const each = (value) => Object.fromEntries(methods.map((name) => [name, value]));
    await device.serve(
      defineInterface('shop.Stock', each({ kind: 'oneway' })),
      'stock',
      each(() => {}),
    );
  }
  const list = async (...words: string[]) => (await esperanto('devices', '--admin', north.admin, ...words)).stdout;
  expect(await list()).toMatch(
    /OLDER VERSION OF +LABELS\nvan-1.* shop.Stock +app=1.0,site="Depot, east"\nvan-2.* - +app=1.0.1\n/,
  );
  for (const words of [
    ['--label', 'app=1.0'],
    ['--label', 'app', '--label', 'site'],
    ['--outdated'],
    ['--outdated', 'Stock'],
    ['depot'],
  ])
    expect((await list(...words)).match(/van-\d/g)).toEqual(['van-1']);
  expect(await list('--outdated', 'Door')).toBe('');
});
