import { readFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { decodeText, packagePath } from '../../../shared/node/files.js';
import { parseRevocationFile } from '../../../shared/protocol/identity/revocations.js';
import { LARGEST_FILE_BYTES } from '../../contracts.js';
import { API_ROUTES } from './console/api.js';
import { type Administered, type AdminSubject, type Answer, failure, type Reply, type Route } from './route.js';

/** The store's log grows for as long as a snapshot is held. */
const STALLED_MS = 30_000;
const USAGE_PARAMETERS = ['from', 'to', 'device', 'format'];
const USAGE_TYPES = { json: 'application/x-ndjson', csv: 'text/csv; charset=utf-8; header=present' };
/** Trusted Types with no policy make the browser refuse any string that is assigned as markup. */
const CONSOLE_POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

export const ROUTES: ReadonlyMap<string, Route> = new Map(
  Object.entries<Route>({
    'GET /healthz': {
      answer: showHealth,
      isHarmless: true,
      anonymous: () => ({ status: 200, body: { status: 'ok' } }),
    },
    'GET /readyz': { answer: showReadiness, isHarmless: true, anonymous: showReadiness },
    'GET /metrics': { answer: showMetrics, isHarmless: true },
    'GET /backup': { answer: sendBackup },
    'POST /revocations': { answer: addRevocations, isHarmless: true },
    'GET /retirements': {
      answer: (subject) => ({ status: 200, body: { retirements: subject.mediator().retiring.list() } }),
    },
    'GET /retirements/plan': { answer: forDomain('plan') },
    'POST /retirements': { answer: forDomain('retire') },
    'GET /drain': { answer: (subject) => ({ status: 200, body: subject.mediator().drain.report() }) },
    'POST /drain': { answer: ordering((drain, query) => drain.start(query.get('to') ?? undefined)) },
    'POST /drain/cancel': { answer: ordering((drain) => drain.cancel()) },
    'GET /usage': { answer: sendUsage },
    ...API_ROUTES,
    'GET /': asset('console.html', 'text/html'),
    'GET /console.js': asset('console.js', 'text/javascript'),
    'GET /console.css': asset('console.css', 'text/css'),
    'GET /console.svg': asset('console.svg', 'image/svg+xml'),
  }),
);

function showHealth(subject: AdminSubject): Reply {
  const counters = subject.isOpen ? subject.mediator().counters() : {};
  return { status: 200, body: { status: 'ok', domain: subject.domain, counters, active: subject.activeAddress } };
}

function showReadiness({ readiness }: AdminSubject): Reply {
  return { status: readiness === 'ready' ? 200 : 503, body: { status: readiness } };
}

/** A mediator that nobody scrapes neither loads the library nor samples its event loop. */
async function showMetrics(subject: AdminSubject): Promise<Reply> {
  const registry = (await import('./prometheus.js')).gather(subject);
  return { status: 200, type: registry.contentType, content: await registry.metrics() };
}

async function sendBackup(subject: AdminSubject, request: IncomingMessage): Promise<Reply> {
  const { bytes, content } = await subject.snapshot();
  content.on('error', (error) => {
    if (error instanceof EsperantoError) subject.log.warn({ cause: error.message }, 'A backup was cut short.');
  });
  request.socket.setTimeout(STALLED_MS);
  subject.log.info({ bytes, to: request.socket.remoteAddress }, 'Sending a backup.');
  return {
    status: 200,
    type: 'application/vnd.sqlite3',
    headers: { 'content-length': String(bytes), 'content-disposition': 'attachment; filename="mediator.db"' },
    content,
  };
}

async function addRevocations(subject: AdminSubject, request: IncomingMessage): Promise<Reply> {
  if (!/^text\/plain\s*(?:;|$)/i.test(request.headers['content-type'] ?? '')) {
    return failure(415, 'invalid_argument', 'Send the revocations file with "Content-Type: text/plain".');
  }
  const body = await readBody(request, LARGEST_FILE_BYTES);
  if (body === undefined) {
    return failure(413, 'resource_exhausted', `The body is over ${LARGEST_FILE_BYTES} bytes. Send it in parts.`);
  }
  const revocations = parseRevocationFile(decodeText(body, 'The revocations file'));
  return { status: 200, body: { added: subject.mediator().revoke(revocations) } };
}

/** Undefined as soon as it is too long. The rest is thrown away, so that the sender gets to read the reply. */
function readBody(request: IncomingMessage, mostBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= mostBytes) chunks.push(chunk);
      else resolve(undefined);
    });
    request.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
  });
}

function forDomain(action: 'plan' | 'retire'): Answer {
  return async (subject, _request, query) => {
    const discard = query.get('discard') ?? 'false';
    if (discard !== 'true' && discard !== 'false') throw invalid(`discard is ${quote(discard)}. Give true or false.`);
    const options = { discard: discard === 'true' };
    return { status: 200, body: await subject.mediator().retiring[action](query.get('domain') ?? '', options) };
  };
}

function ordering(order: (drain: Administered['drain'], query: URLSearchParams) => void): Answer {
  return (subject, _request, query) => {
    const { drain } = subject.mediator();
    order(drain, query);
    return { status: 200, body: drain.report() };
  };
}

async function sendUsage(subject: AdminSubject, _request: IncomingMessage, query: URLSearchParams): Promise<Reply> {
  const unknown = [...query.keys()].find((key) => !USAGE_PARAMETERS.includes(key));
  if (unknown !== undefined)
    throw invalid(`/usage has no parameter ${quote(unknown)}. It takes ${USAGE_PARAMETERS.join(', ')}.`);
  const format = query.get('format') ?? 'json';
  if (format !== 'json' && format !== 'csv') throw invalid(`format is ${quote(format)}. Give json or csv.`);
  const [from, to] = [query.get('from') ?? undefined, query.get('to') ?? undefined];
  const text = await subject.mediator().exportUsage(format, from, to, query.getAll('device'));
  const headers = { 'esperanto-domain': encodeURIComponent(subject.domain) };
  return { status: 200, type: USAGE_TYPES[format], headers, content: Readable.from(text, { objectMode: false }) };
}

/** These files say nothing of the fleet, and the page must load before it can ask for the token. */
function asset(name: string, type: string): Route {
  const answer: Answer = async () => ({
    status: 200,
    headers: { 'content-security-policy': CONSOLE_POLICY, 'referrer-policy': 'no-referrer' },
    type: `${type}; charset=utf-8`,
    content: await readFile(packagePath(`dist/bundle/${name}`)),
  });
  return { answer, isPublic: true };
}
