// The fixtures were written by release 0.1.0 (commit 0d90d4b), with leases of a hundred years. Never write them again.
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { connect } from '../../device/index.js';
import { recorder, Shop } from '../device/site.js';
import { PATIENTLY, start, upTo } from '../disk/site.js';
import { ROOT } from '../support/paths.js';

const limits = { leaseMs: 100 * 365 * 86_400_000 };

export const RELEASED_STORE = {
  sqlite: join(ROOT, 'test/store/fixtures/store-1.db'),
  dump: join(ROOT, 'test/store/fixtures/store-1.sql'),
};

/** A mediator on a copy of either fixture hands over the calls, the shared space and the retained events in it. */
export async function expectReleasedStoreWhole(where: { data: string } | { store: string }) {
  const { address, errors } = await start('north', undefined, { ...where, limits });
  const hub = await connect({ id: 'hub@north', mediators: [address], limits });
  onTestFinished(() => hub.close());
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await expect.poll(() => ran, PATIENTLY).toEqual(upTo(5));

  for (const n of upTo(3)) {
    const { params } = await hub.space.take({ to: 'space:north' });
    expect({ ...params, load: [...params.load] }).toEqual({ n, job: 'Würste € 📦', load: Array(3_000 * n).fill(n) });
  }

  const levels = {};
  await hub.subscribe('level > 0', ({ attributes }) => void (levels[attributes.tank] = attributes.level));
  await expect.poll(() => levels, PATIENTLY).toEqual({ a: 3, b: 2 });
  expect(errors).toEqual([]);
}
