import { beforeEach, test } from 'vitest';
import { createNetwork, namespaceObstacle, type Network } from '../support/namespaces.js';
import { COMMAND } from '../support/paths.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const obstacle = namespaceObstacle();
if (obstacle !== undefined) console.warn(`Skipping the tests of mDNS. ${obstacle}`);
beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));

/** A host with one process, to which `run` sends a function. That sees its two arguments, and nothing of this file. */
async function addHost(network: Network, address: string, atEnd) {
  const host = await network.addHost(address);
  const { child, lines, exited, stderr } = host.startNode('test/e2e/programs/lan-host.js');
  async function run(work: (tools, argument) => unknown, argument?: unknown) {
    const before = lines().length;
    child.stdin.write(`${JSON.stringify({ source: String(work), argument })}\n`);
    while (lines().length === before) {
      const hasEnded = await Promise.race([
        new Promise((more) => child.stdout.once('data', () => more(false))),
        exited,
      ]);
      if (hasEnded) throw new Error(stderr());
    }
    const { value, error } = JSON.parse(lines()[before]);
    if (error !== undefined) throw Object.assign(new Error(error.message), error);
    return value;
  }
  return {
    ...host,
    run,
    mediate: (name: string, options: object) =>
      run(async ({ kept, startMediator }, { name, ...options }) => (kept[name] = await startMediator(options)), {
        name,
        data: scratchFolder(atEnd),
        listen: `${address}:0`,
        ...options,
      }),
    /** Resolves to the domain that a new device ends up in. */
    visit: (options: object) =>
      run(async ({ connect }, options) => {
        const device = await connect({ id: 'visitor@north', mediators: ['mdns'], ...options });
        const { domain } = device.status;
        await device.close();
        return domain;
      }, options),
    async closeAll() {
      await run(({ kept }) => Promise.all(Object.values(kept).map((one) => one.close?.() ?? one.destroy?.())));
      child.stdin.end();
      return (await exited).code;
    },
  };
}

test.concurrent('a device with no address finds each site that it comes to', async ({ expect, onTestFinished }) => {
  const network = await createNetwork(onTestFinished);
  const add = (address: string) => addHost(network, address, onTestFinished);
  const [northHost, southHost, robot] = await Promise.all([
    network.addHost('10.77.0.1'),
    add('10.78.0.1'),
    add('10.77.0.10'),
  ]);
  const flags = ['--domain', 'north', '--listen', '10.77.0.1:7400', '--data', scratchFolder(onTestFinished)];
  const north = northHost.startNode(COMMAND, 'mediator', ...flags, '--insecure', '--mdns');
  // The southern mediator starts before its network does.
  southHost.loseAddress();
  await southHost.mediate('south', { domain: 'south', listen: '0.0.0.0:7500', insecure: true, mdns: true });
  southHost.takeAddress('10.78.0.1');
  await north.firstLine();

  const domain = () => robot.run(({ kept }) => kept.robot.status.domain);
  await robot.run(async ({ kept, connect }) => {
    kept.robot = await connect({ id: 'robot@north', mediators: ['mdns'], insecure: true });
  });
  expect(await domain()).toBe('north');
  robot.loseAddress();
  robot.takeAddress('10.78.0.10');
  await expect.poll(domain).toBe('south');
  robot.loseAddress();
  robot.takeAddress('10.77.0.11');
  await robot.run(({ kept }) => kept.robot.moveIn('mdns'));
  expect(await domain()).toBe('north');

  const shell = robot.startNode(COMMAND, 'publish', '{"n":1}', '--mediator', 'mdns', '--insecure');
  expect(await shell.exited).toMatchObject({ code: 0 });
  // On the mediator's own machine a device needs neither credentials nor `insecure`.
  expect(await southHost.visit({})).toBe('south');
  const exits = [await robot.closeAll(), await southHost.closeAll(), (await north.stop()).code];
  expect(exits).toEqual([0, 0, 0]);
});

test.concurrent('an announcement is made only when asked for, and is a hint', async ({ expect, onTestFinished }) => {
  const network = await createNetwork(onTestFinished);
  const add = (address: string) => addHost(network, address, onTestFinished);
  const [site, robot, ours, theirs] = await Promise.all([
    add('10.77.0.1'),
    add('10.77.0.10'),
    testRealm(onTestFinished),
    testRealm(onTestFinished),
  ]);
  await site.run(async ({ kept, multicastDns }) => {
    [kept.browser, kept.heard] = [await multicastDns('10.77.0.1'), []];
    kept.browser.on('packet', ({ type, answers }) => kept.heard.push({ type, answers }));
    await new Promise((ready) => kept.browser.on('ready', ready));
  });
  const heard = () => site.run(({ kept }) => kept.heard.splice(0));
  const quiet = await site.mediate('quiet', { domain: 'quiet', insecure: true });
  expect(await robot.visit({ mediators: [quiet.address], insecure: true })).toBe('quiet');
  expect(await heard()).toEqual([]);
  await expect(site.mediate('six', { domain: 'six', listen: '[::1]:0', mdns: true })).rejects.toThrow('IPv4');

  const member = { credentials: await ours.device('visitor@north') };
  await site.mediate('open', { domain: 'open', insecure: true, mdns: true });
  await site.mediate('foreign', { credentials: await theirs.mediator('foreign'), mdns: true });
  // Polled, because on a busy machine the first look may not be over in time.
  const complaint = () => robot.visit({ ...member, timeout: 1_500 }).catch(({ message }) => message);
  await expect.poll(complaint).toContain("none of this device's realm announces");
  await expect(robot.visit({})).rejects.toThrow('10.77.0.1 is not a loopback address');
  expect(await robot.visit({ insecure: true })).toBe('open');

  // Any DNS-SD browser can see a mediator come and go.
  const north = await site.mediate('north', { credentials: await ours.mediator('north'), mdns: true });
  expect(await robot.visit(member)).toBe('north');
  const northIn = (packets) => packets.find(({ answers }) => answers[0]?.data.startsWith('north-'))?.answers;
  const records = northIn(await heard());
  expect(records.slice(0, 4)).toMatchObject([
    { type: 'PTR', name: '_esperanto._udp.local', ttl: 120 },
    { type: 'SRV', data: { port: Number(north.address.split(':')[1]) } },
    { type: 'TXT' },
    { type: 'A', data: '10.77.0.1' },
  ]);
  await site.run(({ kept }) => kept.north.drain());
  await expect.poll(async () => northIn(await heard())?.[0].ttl).toBe(0);

  // Something else now gives north's answer, with the port of a mediator that is in no realm.
  records[1].data.port = Number(quiet.address.split(':')[1]);
  await site.run(({ kept }, answers) => {
    answers[2].data = answers[2].data.map((text) => Buffer.from(text));
    kept.browser.on('query', (_query, from) => kept.browser.respond(answers, from));
  }, records);
  await expect(robot.visit(member)).rejects.toMatchObject({ code: 'unauthenticated' });

  // It floods: with a name for the device's own loopback, and with ports where nothing listens.
  await site.run(({ kept }, [pointer, service, text, address]) => {
    text.data = text.data.map((one) => Buffer.from(one));
    kept.browser.removeAllListeners('query').on('query', (_query, from) => {
      kept.browser.respond([pointer, service, text, { ...address, data: '127.0.0.1' }], from);
      for (let port = 1; port <= 40; port++)
        kept.browser.respond([pointer, { ...service, data: { ...service.data, port } }, text, address], from);
    });
  }, records);
  const tried = async () => (await complaint()).match(/found [\d.]+:\d+/g)?.sort();
  await expect.poll(tried).toEqual([1, 2, 3, 4].map((port) => `found 10.77.0.1:${port}`));
  expect([await robot.closeAll(), await site.closeAll()]).toEqual([0, 0]);
});
