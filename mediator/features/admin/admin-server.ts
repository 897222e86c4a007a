import { createServer, type IncomingMessage } from 'node:http';
import type { Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import { listenOn } from '../../links/sockets.js';
import { type AdminAccess, bearsToken, needsToken, refuseOtherSites, TokenFile, type TokenPlace } from './access.js';
import { type AdminSubject, failure, type Reply, send } from './route.js';
import { ROUTES } from './routes.js';

const MOST_CONNECTIONS = 256;
const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 30_000, connectionsCheckingInterval: 1_000 };
const NEEDS_GIVEN_TOKEN = needsToken('The token is missing or wrong. Send --admin-token as "Authorization: Bearer".');
/** Any other `EsperantoError` is the request's fault. */
const STATUS_OF_CODE = new Map([
  ['permission_denied', 403],
  ['failed_precondition', 409],
  ['unavailable', 503],
]);

export interface AdminServer {
  readonly local: Endpoint;
  readonly tokenFile: TokenFile | undefined;
  close(): Promise<void>;
}

/** With a `tokenPlace` the port makes its own token, which the caller must have written. */
export async function serveAdmin(
  endpoint: Endpoint,
  given: AdminAccess,
  subject: AdminSubject,
  tokenPlace?: TokenPlace,
): Promise<AdminServer> {
  const server = createServer(TIMEOUTS);
  server.maxConnections = MOST_CONNECTIONS;
  const local = await listenOn(server, endpoint, 'admin');
  const tokenFile = tokenPlace && new TokenFile(local, tokenPlace);
  const access = { ...given, token: tokenFile?.token ?? given.token };
  server.on('request', (request, response) => {
    void answer(request, access, tokenFile, subject)
      .catch((error: unknown) => explain(error, subject))
      .then((reply) => send(response, reply))
      .catch(() => response.destroy());
  });
  return {
    local,
    tokenFile,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function answer(
  request: IncomingMessage,
  access: AdminAccess,
  tokenFile: TokenFile | undefined,
  subject: AdminSubject,
): Promise<Reply> {
  const { method, url = '', headers } = request;
  const [path = ''] = url.split('?', 1);
  const query = new URLSearchParams(url.slice(path.length));
  const route = ROUTES.get(`${method === 'HEAD' ? 'GET' : method} ${path}`);
  if (route?.isPublic === true) return route.answer(subject, request, query);
  const refusal = refuseOtherSites(headers, access);
  if (refusal !== undefined) return refusal;
  const isOpen = access.token === undefined || (tokenFile !== undefined && route?.isHarmless === true);
  if (!isOpen && !bearsToken(headers, access.token)) {
    const anonymous = headers.authorization === undefined ? route?.anonymous : undefined;
    return anonymous?.(subject, request, query) ?? tokenFile?.refusal ?? NEEDS_GIVEN_TOKEN;
  }
  if (route === undefined) return failure(404, 'not_found', `Nothing is here. Try ${[...ROUTES.keys()].join(', ')}.`);
  return route.answer(subject, request, query);
}

function explain(error: unknown, { isOpen, readiness, domain }: AdminSubject): Reply {
  if (!(error instanceof EsperantoError)) return failure(500, 'internal', messageOf(error));
  if (error.code === 'unavailable' && !isOpen)
    return { status: 503, body: { code: error.code, message: error.message, readiness, domain } };
  return failure(STATUS_OF_CODE.get(error.code) ?? 400, error.code, error.message);
}
