import { lookup } from 'node:dns/promises';
import { readFile, stat } from 'node:fs/promises';
import { z } from 'zod';
import { formatEndpoint, isLoopback } from '../../shared/base/endpoint.js';
import { EsperantoError, messageOf, quote } from '../../shared/base/errors.js';
import { addressInOwnToken, LONGEST_OWN_TOKEN } from '../../shared/node/own-token.js';
import { adminTokenOf, given } from './settings.js';

interface Access {
  readonly url: string;
  readonly token: string | undefined;
}

/**
 * Reads the token that the mediator at `url` has made for itself, from the file that it names. Whoever answers at a port
 * can name any file, so the token is taken only if it was made for that address, and is then sent to no other.
 */
async function findOwnToken(url: string, file: string): Promise<Access | undefined> {
  const { hostname, port } = new URL(url);
  const hosts = await lookup(hostname.replace(/^\[|\]$/g, ''), { all: true }).catch(() => []);
  // On Windows, opening a path can itself reach another machine.
  if (!hosts.some(({ address }) => isLoopback(address)) || /^[\\/]{2}/.test(file)) return undefined;
  const token = await readSmallFile(file).catch(() => '');
  const admin = addressInOwnToken(token);
  if (admin?.port !== Number(port || 80) || !hosts.some(({ address }) => address === admin.host)) return undefined;
  return { url: `http://${formatEndpoint(admin)}`, token };
}

async function readSmallFile(file: string): Promise<string> {
  const stats = await stat(file);
  return stats.isFile() && stats.size <= LONGEST_OWN_TOKEN ? (await readFile(file, 'utf8')).trim() : '';
}

export interface AdminFlags {
  admin?: string;
  adminToken?: string;
  adminTokenFile?: string;
  json?: boolean;
}

const DEFAULT_ADMIN = 'http://127.0.0.1:7402';
const TIMEOUT_MS = 30_000;
const LONGEST_MESSAGE = 1_000;
const CHECK_ADDRESS = 'Check that the mediator runs, and that --admin names its admin port.';
const GET_TOKEN = "Run this command there as the mediator's user, or give that token in ESPERANTO_ADMIN_TOKEN.";

const refusal = z.object({
  code: z.string().default('unknown'),
  message: z.string(),
  tokenFile: z.string().optional(),
});
const probe = z.object({ status: z.string() });

export class AdminError extends EsperantoError {
  /** The message, without the address and the remedy. */
  readonly reason: string;

  constructor(code: string, reason: string, message: string) {
    super(code, message);
    this.reason = reason;
  }
}

/** Also takes the bare `host:port` that a mediator prints. */
export function parseAdminUrl(text: string): string {
  const full = text.includes('://') ? text : `http://${text}`;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url?.username || url?.password) {
    throw new EsperantoError('invalid_argument', '--admin holds a user name or password. Use --admin-token.');
  }
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url.origin + url.pathname.replace(/\/$/, '');
  throw new EsperantoError(
    'invalid_argument',
    `--admin is ${quote(text)}. Give a mediator's admin address, like http://127.0.0.1:7402.`,
  );
}

/** Checked here because `fetch` would print the token in its own complaint. */
export function checkAdminToken(text: string | undefined): string | undefined {
  const token = text?.trim() || undefined;
  if (token === undefined || /^[ -~]+$/.test(token)) return token;
  throw new EsperantoError(
    'invalid_argument',
    '--admin-token is not printable ASCII. Copy it from the mediator again.',
  );
}

/** Speaks to one mediator's admin port. Every failure is an `AdminError`. */
export class AdminClient {
  readonly url: string;
  #access: Access;

  static for(flags: AdminFlags): AdminClient {
    // The variable may say where the mediator beside us listens, which can be every address.
    const admin = given(flags.admin)?.replace(/^(?:0\.0\.0\.0|\[::\]):/, '127.0.0.1:') ?? DEFAULT_ADMIN;
    return new AdminClient(parseAdminUrl(admin), checkAdminToken(adminTokenOf(flags)));
  }

  constructor(url: string, token: string | undefined) {
    this.url = url;
    this.#access = { url, token };
  }

  /** With `text` it is a POST. */
  async json<Answer>(path: string, shape: z.ZodType<Answer>, text?: string, timeoutMs = TIMEOUT_MS): Promise<Answer> {
    const response = await this.request(path, AbortSignal.timeout(timeoutMs), text);
    const answer = shape.safeParse(await response.json().catch(() => undefined));
    if (answer.success) return answer.data;
    throw this.strange(response);
  }

  /** Resolves to a response that says yes, with its body still to be read. */
  async request(path: string, signal: AbortSignal, text?: string): Promise<Response> {
    const response = await this.#fetch(path, signal, text);
    if (response.ok) return response;
    const refused = refusal.safeParse(await response.json().catch(() => undefined)).data;
    if (refused === undefined) throw this.strange(response);
    const { tokenFile } = refused;
    const found = tokenFile && this.#access.token === undefined && (await findOwnToken(this.url, tokenFile));
    if (found) {
      this.#access = found;
      return this.request(path, signal, text);
    }
    const remedy = this.#access.token === undefined ? GET_TOKEN : 'The token that was given is not that one.';
    const reason = `${refused.message.slice(0, LONGEST_MESSAGE)}${tokenFile === undefined ? '' : ` ${remedy}`}`;
    throw new AdminError(refused.code, reason, `${this.url} refused: ${reason}`);
  }

  /** `ready`, or why not. */
  async readiness(): Promise<string> {
    const response = await this.#fetch('/readyz', AbortSignal.timeout(TIMEOUT_MS));
    const answer = probe.safeParse(await response.json().catch(() => undefined));
    if (answer.success) return answer.data.status;
    throw this.strange(response);
  }

  strange({ status }: Response): AdminError {
    const reason = `it answered HTTP ${status}, not as a mediator's admin port does`;
    return new AdminError('unavailable', reason, `Cannot use ${this.url}: ${reason}. ${CHECK_ADDRESS}`);
  }

  #fetch(path: string, signal: AbortSignal, text?: string): Promise<Response> {
    const { url, token } = this.#access;
    return fetch(url + path, {
      method: text === undefined ? 'GET' : 'POST',
      headers: {
        ...(text !== undefined && { 'content-type': 'text/plain; charset=utf-8' }),
        ...(token && { authorization: `Bearer ${token}` }),
      },
      body: text,
      // The token is for this address alone.
      redirect: 'manual',
      signal,
    }).catch((thrown: unknown) => {
      const reason = causeOf(thrown);
      throw new AdminError('unavailable', reason, `Cannot reach ${this.url}: ${reason}. ${CHECK_ADDRESS}`);
    });
  }
}

/** All that `fetch` itself says is that it failed. */
export function causeOf(thrown: unknown): string {
  const cause = thrown instanceof Error && thrown.cause !== undefined ? thrown.cause : thrown;
  return messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
}
