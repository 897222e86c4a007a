// The mediator, a member or the flood of the handshake benchmark. Each answers a line on stdin with a line.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';
import { connectionIdOf, decodeRetry, encodeHello } from '../../dist/shared/transport/packets.js';
import { generateKeyPair } from '../../dist/shared/transport/handshake.js';
import { parseEndpoint } from '../../dist/shared/base/endpoint.js';
import { systemRandom } from '../../dist/shared/node/platform.js';
import { Measure } from './gen/measure.js';

const report = (message) => console.log(JSON.stringify(message));

/** Each role gets ready, and returns how it answers a request. */
const roles = {
  async mediator(settings) {
    report(await startMediator({ listen: '127.0.0.1:0', ...settings }));
    return () => {
      const { user, system } = process.cpuUsage();
      return { rssMb: process.memoryUsage.rss() / 1e6, cpuS: (user + system) / 1e6 };
    };
  },

  async member({ mediators }) {
    await (await connect({ mediators, id: 'server@north' })).serve(Measure, 'measure', { foo: ({ op }) => op.length });
    const stub = (await connect({ mediators, id: 'caller@north' })).stub(Measure, 'server@north/measure');
    report({});
    async function joinLate(afterMs) {
      await sleep(afterMs);
      const startMs = performance.now();
      const device = await connect({ mediators, id: 'latecomer@north' });
      const connectMs = performance.now() - startMs;
      await device.close();
      return connectMs;
    }
    return async ({ seconds }) => {
      const joined = joinLate(seconds * 500);
      let calls = 0;
      for (const endMs = performance.now() + seconds * 1000; performance.now() < endMs; calls++)
        await stub.foo({ op: 'x' });
      return { calls, connectMs: await joined };
    };
  },

  async flood({ address }) {
    const { host, port } = parseEndpoint(address, 'The mediator');
    const { publicKey } = generateKeyPair(systemRandom);
    const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 1024 * 1024 });
    socket.connect(port, host);
    await once(socket, 'connect');
    report({});
    let id = 0;
    return async ({ seconds, perSecond, returnsCookies }) => {
      let [sent, answered] = [0, 0];
      socket.removeAllListeners('message').on('message', (datagram) => {
        const cookie = returnsCookies && decodeRetry(datagram);
        if (cookie) socket.send(encodeHello(connectionIdOf(datagram), publicKey, cookie));
        else answered++;
      });
      const startMs = performance.now();
      const elapsedS = () => (performance.now() - startMs) / 1000;
      while (elapsedS() < seconds) {
        for (const due = elapsedS() * perSecond; sent < due; sent++) socket.send(encodeHello(++id, publicKey));
        await sleep(1);
      }
      return { sentPerSecond: sent / elapsedS(), answeredPerSecond: answered / elapsedS() };
    };
  },
};

const answer = await roles[process.argv[2]](JSON.parse(process.argv[3]));
for await (const line of createInterface({ input: process.stdin })) report(await answer(JSON.parse(line)));
process.exit();
