import type { IncomingMessage } from 'node:http';
import type { Reply } from './reply.js';
import type { AdminSubject } from './subject.js';

export type { AdminSubject };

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
}

/** By method and path, as in `GET /healthz`. `GET` serves `HEAD` too. */
export type Routes = Readonly<Record<string, Route>>;
