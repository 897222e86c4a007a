import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ErrorCode } from '../../../shared/base/errors.js';
import type { Logger } from '../../../shared/base/log.js';
import type { DeadLetterAdmin, Inspection, Readiness } from '../../api-views.js';
import type { Journal } from '../../store/journal.js';
import type { Snapshot } from '../../store/store.js';

export type { Readiness };

/** What the admin port shows, and acts on. */
export interface AdminSubject {
  readonly domain: string;
  readonly log: Logger;
  readonly readiness: Readiness;
  readonly isOpen: boolean;
  /** On a standby: where the active mediator takes devices, if that is known. */
  readonly activeAddress: string | undefined;
  /** These two throw `unavailable` unless it is open. */
  mediator(): Administered;
  snapshot(): Promise<Snapshot>;
}

/** A running mediator and its other features, as the routes use them. Each `object` is sent as JSON. */
export interface Administered {
  readonly inspector: Inspection;
  readonly deadLetters: DeadLetterAdmin;
  readonly heldLetters: { readonly reports: { readonly totals: ReadonlyMap<string, number> } };
  readonly drain: { start(to: string | undefined): void; cancel(): void; report(): object };
  readonly retiring: { list(): object } & Record<
    'plan' | 'retire',
    (domain: string, options: { discard: boolean }) => Promise<object>
  >;
  readonly storeHealth: Pick<Journal, 'commitTimes'>;
  counters(): Record<string, number>;
  revoke(signed: readonly Uint8Array[]): number;
  exportUsage(
    format: 'json' | 'csv',
    from: string | undefined,
    to: string | undefined,
    devices: string[],
  ): Promise<AsyncIterable<string>>;
}

/** May throw an `EsperantoError`, which becomes the reply. */
export type Answer = (
  subject: AdminSubject,
  request: IncomingMessage,
  query: URLSearchParams,
) => Reply | Promise<Reply>;

export interface Route {
  readonly answer: Answer;
  /** Answers a request that brings no token where one is set. Without this, it is refused. */
  readonly anonymous?: Answer;
  /** It names nothing in the fleet and takes no unsigned order, so only a token that the operator set guards it. */
  readonly isHarmless?: true;
  /** It is the same for every mediator, so anyone may have it, under any name and by a link from any site. */
  readonly isPublic?: true;
}

/** By method and path, as in `GET /healthz`. `GET` serves `HEAD` too. */
export type RouteTable = Readonly<Record<string, Route>>;

/** `body` is sent as JSON, and `content` as it is. */
export type Reply = JsonReply | ContentReply;

interface ReplyHead {
  readonly status: number;
  /** Named in lower case. They take the place of the defaults. */
  readonly headers?: Readonly<Record<string, string>>;
}

interface JsonReply extends ReplyHead {
  readonly body: object;
}

interface ContentReply extends ReplyHead {
  readonly type: string;
  /** A stream is destroyed when the client leaves. One that fails cuts the connection, so the reply never looks whole. */
  readonly content: string | Uint8Array | Readable;
}

export function failure(status: number, code: ErrorCode, message: string): Reply {
  return { status, body: { code, message } };
}

export async function send(response: ServerResponse, reply: Reply): Promise<void> {
  const { type, content } =
    'body' in reply ? { type: 'application/json; charset=utf-8', content: `${JSON.stringify(reply.body)}\n` } : reply;
  response.writeHead(reply.status, {
    'content-type': type,
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    'cross-origin-resource-policy': 'same-origin',
    'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
    ...reply.headers,
  });
  if (!(content instanceof Readable)) {
    response.end(content);
  } else if (response.req.method === 'HEAD' || response.destroyed) {
    content.destroy();
    response.end();
  } else {
    response.flushHeaders();
    await pipeline(content, response);
  }
}
