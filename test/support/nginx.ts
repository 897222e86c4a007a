import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { expect, type TestContext } from 'vitest';
import { startProgram } from './processes.js';
import { scratchFolder } from './scratch.js';

const find = (name: string) =>
  [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'].map((folder) => join(folder, name)).find(existsSync);
const [NGINX, OPENSSL] = [find('nginx'), find('openssl')];

/** The least with which nginx passes a WebSocket on. */
export const UPGRADE = `proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;`;

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A site on loopback, with TLS at `port` and without at `plainPort`. Its URLs are known before `start` runs nginx. */
export async function planSite({ skip }: TestContext) {
  if (NGINX === undefined || OPENSSL === undefined) skip('nginx and openssl are not both installed.');
  const [folder, port, plainPort] = [scratchFolder(), await freePort(), await freePort()];
  const [key, certificate, config] = ['key.pem', 'certificate.pem', 'nginx.conf'].map((name) => join(folder, name));
  const names = 'subjectAltName=DNS:localhost,DNS:fleet.test,IP:127.0.0.1,IP:0.0.0.0';
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=fleet.test';
  execFileSync(OPENSSL, [...request.split(' '), '-addext', names, '-keyout', key, '-out', certificate], {
    stdio: 'ignore',
  });
  chmodSync(folder, 0o755);

  /** Without a master, it is one process, which a kill ends. */
  async function start(locations: string, upstreams = '') {
    const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
    writeFileSync(
      config,
      `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
       http {
         access_log off; ${temporary.join(' ')} ${upstreams}
         server {
           listen 127.0.0.1:${port} ssl; listen 127.0.0.1:${plainPort};
           ssl_certificate ${certificate}; ssl_certificate_key ${key};
           ${locations}
         }
       }`,
    );
    const nginx = startProgram(NGINX, ['-p', folder, '-c', config, '-e', 'stderr']);
    const reach = async () => {
      const socket = connect(plainPort, '127.0.0.1');
      return once(socket, 'connect').then(() => void socket.destroy(), nginx.stderr);
    };
    await expect.poll(reach).toBeUndefined();
    return nginx;
  }
  return {
    port,
    certificate,
    start,
    origin: `https://127.0.0.1:${port}`,
    wss: (path: string, host = '127.0.0.1') => `wss://${host}:${port}${path}`,
    ws: (path: string) => `ws://127.0.0.1:${plainPort}${path}`,
  };
}

export const pass = (path: string, address: string, more = '') =>
  `location = ${path} { proxy_pass http://${address}; ${UPGRADE} ${more} }`;
