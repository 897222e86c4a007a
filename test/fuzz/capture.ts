import { defineInterface, wire } from '../../device/index.js';
import { LinkPipe } from '../../mediator/links/link-pipe.js';
import { Connection } from '../../shared/transport/connection.js';
import { createWorld } from '../../tools/sim/index.js';

const n = wire.long;
export const Shop = defineInterface('shop.Shop', {
  ask: { kind: 'reqres', in: { n }, returns: n },
  tell: { kind: 'oneway', in: { n } },
  announce: { kind: 'notify', in: { n } },
  poll: { kind: 'solres', in: { n }, out: { answer: n } },
});
export const handlers = { ask: ({ n }) => n, tell() {}, announce() {}, poll: ({ n }) => ({ answer: n }) };

/** The PDU batches of a short, healthy run: from and to `robot@north`, and between two mediators. */
export async function capture() {
  const brief = await captureRun();
  // A brief parses only behind those before it, so most of what is replayed must be plain. No brief has such an expiry.
  const [onConnection, onLink] = [Connection.prototype.toPeerTime, LinkPipe.prototype.toPeerTime];
  Connection.prototype.toPeerTime = LinkPipe.prototype.toPeerTime = () => 2 ** 52;
  const real = await captureRun();
  [Connection.prototype.toPeerTime, LinkPipe.prototype.toPeerTime] = [onConnection, onLink];
  for (const [name, batches] of Object.entries(brief)) real[name].push(...batches.slice(1, batches.length / 2));
  return real;
}

async function captureRun() {
  const real = { fromDevice: [], toDevice: [], link: [] };
  const [sendOnConnection, sendOnLink] = [Connection.prototype.send, LinkPipe.prototype.send];
  let robotHost;
  Connection.prototype.send = function (bytes, ...rest) {
    if (bytes && Buffer.from(bytes).includes('robot@north') && this.remote.port === 7400) ofRobot.add(this);
    if (ofRobot.has(this)) real.fromDevice.push(Buffer.from(bytes));
    if (this.remote.port !== 7400 && this.remote.host === (robotHost ??= this.remote.host))
      real.toDevice.push(Buffer.from(bytes));
    sendOnConnection.call(this, bytes, ...rest);
  };
  const ofRobot = { first: undefined, add: (one) => (ofRobot.first ??= one), has: (one) => ofRobot.first === one };
  LinkPipe.prototype.send = function (bytes, ...rest) {
    real.link.push(Buffer.from(bytes));
    sendOnLink.call(this, bytes, ...rest);
  };
  const world = createWorld();
  await world.mediator('north');
  const south = await world.mediator('south');
  const devices = [];
  for (const id of ['robot@north', 'hub@north', 'van@south']) devices.push(await world.connect({ id }));
  const servers = [];
  for (const device of devices) {
    servers.push(await device.serve(Shop, 'shop', handlers, { groups: ['pickers'] }));
    await device.listen(Shop, 'hub@north/shop', handlers);
    device.watchDevices();
  }
  for (const device of devices) {
    for (const { id } of devices) await device.stub(Shop, `${id}/shop`).ask({ n: 1 });
    await device.stub(Shop, 'group:pickers').tell({ n: 2 }, { until: 'consumed' });
    const job = { to: 'space:north', params: { n: 1, text: 'job'.repeat(100), list: [true, { deep: 1.5 }] } };
    for (let copy = 0; copy < 2; copy++) await device.space.write(job);
    await device.space.take({ to: job.to, params: { n: 1 }, open: true });
    await (await device.space.claim({ to: job.to })).done();
  }
  await devices[1].moveOut();
  await devices[0].stub(Shop, 'hub@north/shop').tell({ n: 3 });
  await devices[1].moveIn(south.address);
  await world.advance(1_000);
  await devices[0].close();
  world.close();
  [Connection.prototype.send, LinkPipe.prototype.send] = [sendOnConnection, sendOnLink];
  return real;
}
