import { expect, test } from 'vitest';
import { outcomeOf, Shop, site, upTo } from '../device/site.js';

test(
  'a caller follows a roll-out to 1,000 vans, and goes on with it after its own crash',
  { timeout: 240_000 },
  async () => {
    const { world } = await site();
    const ids = upTo(1_000).map((index) => `van-${index}@${['north', 'south', 'east'][index % 3]}`);
    let runs = 0;
    const join = async (id: string, index: number) => {
      const device = (await world.connect({ id })).on('handlerError', () => {});
      const tell = () => (runs++, index % 100 === 0 ? Promise.reject(new Error('disk full')) : undefined);
      await device.serve(Shop, 'shop', { ask() {}, tell }, { groups: ['vans'] });
      return device;
    };
    const vans = await world.run(Promise.all(ids.map(join)));
    const away = vans.slice(600);
    await world.run(Promise.all(away.map((van) => van.moveOut())));

    const office = await world.connect({ id: 'office@north', state: 'office.state' });
    const missing = [];
    const onProgress = (progress) => missing.push(progress.missing.length);
    const options = { retain: 'config', key: 'v1', until: 'consumed', timeout: 5_000, onProgress };
    const { done, failed } = await outcomeOf(office.stub(Shop, 'group:vans').tell({ n: 1 }, options));
    expect([done.length, failed.length, missing.at(-1)]).toEqual([594, 6, 400]);

    world.crash('office@north');
    await world.run(Promise.all(away.slice(200).map((van) => van.moveIn())));
    await world.advance(5_000);
    const result = (await world.restart('office@north')).result('v1', { onProgress });
    await world.advance(5_000);
    expect(missing.at(-1)).toBe(200);
    await world.run(Promise.all(away.slice(0, 200).map((van) => van.moveIn())));
    const outcome = await result;
    expect([...outcome.done, ...outcome.failed.map(({ device }) => device)].sort()).toEqual(ids.toSorted());
    expect([outcome.failed.length, runs]).toEqual([10, 1_000]);
  },
);
