import { createServer, type IncomingMessage } from 'node:http';
import type { Endpoint } from '../../platform/endpoint.js';
import { EsperantoError, messageOf } from '../../platform/errors.js';
import { listenOn } from '../sockets.js';
import { bearsToken, NEEDS_TOKEN, refuseOtherSites, type AdminAccess } from './guard.js';
import { failure, send, type Reply } from './reply.js';
import type { AdminSubject } from './route.js';
import { ROUTES } from './routes.js';

const MOST_CONNECTIONS = 256;
const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 30_000, connectionsCheckingInterval: 1_000 };
/** Any other `EsperantoError` is the request's fault. */
const STATUS_OF_CODE = new Map([
  ['permission_denied', 403],
  ['failed_precondition', 409],
  ['unavailable', 503],
]);

export interface AdminServer {
  readonly local: Endpoint;
  close(): Promise<void>;
}

export async function serveAdmin(endpoint: Endpoint, access: AdminAccess, subject: AdminSubject): Promise<AdminServer> {
  const server = createServer(TIMEOUTS, (request, response) => {
    void answer(request, access, subject)
      .catch(explain)
      .then((reply) => send(response, reply))
      .catch(() => response.destroy());
  });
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

async function answer(request: IncomingMessage, access: AdminAccess, subject: AdminSubject): Promise<Reply> {
  const { method, url = '', headers } = request;
  const refusal = refuseOtherSites(headers, access);
  if (refusal !== undefined) return refusal;
  const [path = ''] = url.split('?', 1);
  const query = new URLSearchParams(url.slice(path.length));
  const route = ROUTES.get(`${method === 'HEAD' ? 'GET' : method} ${path}`);
  if (access.token !== undefined && !bearsToken(headers, access.token)) {
    const anonymous = headers.authorization === undefined ? route?.anonymous : undefined;
    return anonymous?.(subject, request, query) ?? NEEDS_TOKEN;
  }
  if (route === undefined) return failure(404, 'not_found', `Nothing is here. Try ${[...ROUTES.keys()].join(', ')}.`);
  return route.answer(subject, request, query);
}

function explain(error: unknown): Reply {
  if (!(error instanceof EsperantoError)) return failure(500, 'internal', messageOf(error));
  return failure(STATUS_OF_CODE.get(error.code) ?? 400, error.code, error.message);
}
