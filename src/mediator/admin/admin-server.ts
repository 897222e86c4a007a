import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Endpoint } from '../../platform/endpoint.js';
import { listenOn } from '../sockets.js';

const MOST_CONNECTIONS = 256;

/** What the admin port shows of a mediator. */
export interface AdminSubject {
  readonly domain: string;
  counters(): Record<string, number>;
}

export interface AdminServer {
  readonly local: Endpoint;
  close(): Promise<void>;
}

interface Reply {
  readonly status: number;
  readonly body: Record<string, unknown>;
}

export async function serveAdmin(endpoint: Endpoint, subject: AdminSubject): Promise<AdminServer> {
  const server = createServer((request, response) => send(response, route(request, subject)));
  server.maxConnections = MOST_CONNECTIONS;
  return {
    local: await listenOn(server, endpoint, 'admin'),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function route({ method, url = '' }: IncomingMessage, subject: AdminSubject): Reply {
  const [path] = url.split('?', 1);
  if (path === '/healthz' && (method === 'GET' || method === 'HEAD')) {
    return { status: 200, body: { status: 'ok', domain: subject.domain, counters: subject.counters() } };
  }
  return { status: 404, body: { code: 'not_found', message: 'Nothing is here. Try GET /healthz.' } };
}

function send(response: ServerResponse, { status, body }: Reply): void {
  response.writeHead(status, {
    'content-type': 'application/json; charset=utf-8',
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
  });
  response.end(`${JSON.stringify(body)}\n`);
}
