// Real targets on loopback. Each can be stopped, and started again on its port.
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { type AddressInfo, createServer as createTcpServer, type Socket } from 'node:net';
import { userInfo } from 'node:os';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect, type IClientOptions, type IPublishPacket } from 'mqtt';
import { SMTPServer, type SMTPServerOptions } from 'smtp-server';
import { expect, onTestFinished } from 'vitest';
import { eventually } from '../cli/shell.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

export const MOSQUITTO = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/usr/local/sbin']
  .map((folder) => join(folder, 'mosquitto'))
  .find(existsSync);

export async function freePort() {
  const server = createTcpServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

async function restartable(create: () => ReturnType<typeof createTcpServer>) {
  const sockets = new Set<Socket>();
  let server: ReturnType<typeof create>;
  let port = 0;
  async function start() {
    server = create().on('connection', (socket) => sockets.add(socket));
    await once(server.listen(port, '127.0.0.1'), 'listening');
    ({ port } = server.address() as AddressInfo);
  }
  function hangUp() {
    for (const socket of sockets) socket.destroy();
  }
  function stop() {
    server.close();
    hangUp();
  }
  await start();
  onTestFinished(stop);
  return { start, stop, hangUp, port };
}

export interface Post {
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
  data: Record<string, unknown>;
  atMs: number;
}

export async function webServer(
  answer: (post: Post, response: ServerResponse) => unknown = (_, response) => response.end(),
) {
  const posts: Post[] = [];
  const server = await restartable(() =>
    createServer(async (request, response) => {
      const body = await text(request).catch(() => undefined);
      if (body === undefined) return;
      const post = {
        url: request.url!,
        headers: request.headers,
        body,
        data: JSON.parse(body).data,
        atMs: performance.now(),
      };
      posts.push(post);
      answer(post, response);
    }),
  );
  return { ...server, posts, url: `http://127.0.0.1:${server.port}` };
}

export async function mailServer(options: SMTPServerOptions = {}, onMail = () => {}) {
  const mails: { to: string[]; head: string; body: string; header(name: string): string | undefined }[] = [];
  const server = await restartable(() => {
    const smtp = new SMTPServer({
      authOptional: true,
      disableReverseLookup: true,
      disabledCommands: ['STARTTLS'],
      ...options,
      async onData(stream, { envelope }, done) {
        const to = envelope.rcptTo.map(({ address }) => address);
        const [, folded, body] = /^(.*?)\r\n\r\n(.*)$/s.exec(await text(stream))!;
        const head = folded.replace(/\r\n(?=\s)/g, '');
        mails.push({ to, head, body, header: (name) => new RegExp(`^${name}: (.*)`, 'im').exec(head)?.[1] });
        onMail();
        done();
      },
    });
    return smtp.on('error', () => {}).server;
  });
  return { ...server, mails, url: `smtp://127.0.0.1:${server.port}` };
}

export async function mosquitto(...more: string[]) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const lines = [
    `listener ${port} 127.0.0.1`,
    'allow_anonymous true',
    `user ${userInfo().username}`,
    'set_tcp_nodelay true',
  ];
  const file = join(folder, 'mosquitto.conf');
  writeFileSync(file, [...lines, 'persistence true', `persistence_location ${folder}/`, ...more, ''].join('\n'));
  let running: ReturnType<typeof startProgram>;
  async function start() {
    running = startProgram(MOSQUITTO!, ['-c', file]);
    await eventually(() => expect(running.stderr()).toContain(' running'));
  }
  await start();
  const url = `mqtt://127.0.0.1:${port}`;
  /** A client of MQTT 3.1.1, as an older fleet has them. Its session lasts, and it reconnects by itself. */
  async function client(clientId: string, topic?: string, options: IClientOptions = {}) {
    const client = connect(url, { clientId, clean: false, reconnectPeriod: 20, ...options }).on('error', () => {});
    onTestFinished(() => void client.end(true));
    const messages: { topic: string; text: string; packet: IPublishPacket }[] = [];
    client.on('message', (topic, payload, packet) => messages.push({ topic, text: String(payload), packet }));
    await new Promise((resolve) => client.once('connect', resolve));
    if (topic !== undefined) await client.subscribeAsync(topic, { qos: 1 });
    const send = (topic: string, payload: string | Buffer, retain = false) =>
      client.publishAsync(topic, payload, { qos: 1, retain });
    return { messages, send };
  }
  return {
    url,
    start,
    stop: (signal?: NodeJS.Signals) => running.stop(signal),
    signal: (signal: NodeJS.Signals) => running.child.kill(signal),
    log: () => running.stderr(),
    client,
  };
}
