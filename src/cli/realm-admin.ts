import { z } from 'zod';
import { EsperantoError, messageOf, quote } from '../platform/errors.js';

const TIMEOUT_MS = 30_000;
const LONGEST_MESSAGE = 400;

const acceptance = z.object({ added: z.number() });
const refusal = z.object({ message: z.string() });

export type Outcome = { admin: string; added: number } | { admin: string; error: string };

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

/** Never throws, so that one mediator that is down does not keep the news from the others. */
export async function tellMediator(admin: string, revocations: string, token: string | undefined): Promise<Outcome> {
  try {
    const response = await fetch(`${admin}/revocations`, {
      method: 'POST',
      headers: { 'content-type': 'text/plain; charset=utf-8', ...(token && { authorization: `Bearer ${token}` }) },
      body: revocations,
      // The token is for this address alone.
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const answer: unknown = await response.json().catch(() => undefined);
    const added = acceptance.safeParse(answer).data?.added;
    if (response.ok && added !== undefined) return { admin, added };
    const error = refusal.safeParse(answer).data?.message.slice(0, LONGEST_MESSAGE);
    return { admin, error: error ?? `it answered HTTP ${response.status}, not as a mediator's admin port does` };
  } catch (thrown) {
    // All that `fetch` itself says is that it failed.
    const cause = thrown instanceof Error && thrown.cause !== undefined ? thrown.cause : thrown;
    return { admin, error: messageOf(cause instanceof AggregateError ? cause.errors[0] : cause) };
  }
}
