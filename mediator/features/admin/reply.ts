import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ErrorCode } from '../../../shared/base/errors.js';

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
