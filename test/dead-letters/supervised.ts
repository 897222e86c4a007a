// Two domains in virtual time, and devices that are started again whenever they die.
import { onTestFinished } from 'vitest';
import { silentLogger } from '../../shared/base/log.js';
import { readParams } from '../../shared/protocol/values/params.js';
import { DEFAULT_ACCESS, DEFAULT_BACKBONE } from '../../tools/sim/link-quality.js';
import { Fleet } from '../../tools/sim/virtual/fleet.js';
import { Shop } from '../device/site.js';

export const NEVER = new Promise(() => {});

export async function fleetOf(mediatorOptions = {}) {
  const fleet = new Fleet({
    seed: 5,
    quality: (from, to) => (from.includes('@') || to.includes('@') ? DEFAULT_ACCESS : DEFAULT_BACKBONE),
    logFor: () => silentLogger,
  });
  const { timeline } = fleet;
  const run = (promise) => timeline.run(promise, 3_600_000);
  const mediators = {};
  const hosts = new Set<string>();
  onTestFinished(() => hosts.forEach((host) => fleet.crash(host)));

  async function start(domain: string, options = {}) {
    hosts.add(domain);
    const join = domain === 'north' ? [] : ['north'];
    mediators[domain] = await run(fleet.startMediator(domain, { join, ...mediatorOptions, ...options }));
  }

  async function open(id: string, { at = id.split('@')[1], ...options } = {}) {
    hosts.add(id);
    const device = await fleet.startDevice({ id, mediators: [fleet.addressOf(at)], ...options });
    return device.on('handlerError', () => {});
  }

  /** Runs `program` in each process of the device. `die` kills that process, and nothing that it does later counts. */
  async function supervise(id: string, program, optionsOf = (_life: number) => ({})) {
    const supervised = { deaths: 0, device: undefined };
    const boot = async () => {
      const device = (supervised.device = await open(id, optionsOf(supervised.deaths)));
      const process = fleet.processOn(id);
      const die = () => {
        if (!process.alive) return NEVER;
        supervised.deaths++;
        fleet.crash(id);
        timeline.after(200, () => void boot());
        return NEVER;
      };
      const sleep = (ms: number) => new Promise((resolve) => process.after(ms, resolve));
      await program({ device, die, sleep, isAlive: () => process.alive });
    };
    await run(boot());
    return supervised;
  }

  /** Those of both domains, in the order of their calls. */
  async function letters() {
    const found = [];
    for (const { heldLetters } of Object.values(mediators)) {
      for (const letter of heldLetters.all()) {
        const { cause, reason, progress, attempts } = letter.record;
        const tuple = await run(heldLetters.tupleOf(letter));
        const n =
          letter.route.method === '' ? readParams(tuple.body).n : Shop.methods.get('tell').readArguments(tuple.body).n;
        found.push({ n, cause, reason, progress, attempts });
      }
    }
    return found.sort((a, b) => a.n - b.n);
  }

  await start('north');
  await start('south');
  const connect = (id: string, options = {}) => run(open(id, options));
  const robot = await connect('robot@south');
  await timeline.advance(1_000);
  return {
    fleet,
    mediators,
    start,
    connect,
    supervise,
    letters,
    run,
    advance: (ms: number) => timeline.advance(ms),
    robot,
    shop: robot.stub(Shop, 'hub@north/shop'),
    lostEvents: (domain = 'north') =>
      mediators[domain].inspector.lostEvents({ search: '', offset: 0, limit: 100 }).items,
  };
}
