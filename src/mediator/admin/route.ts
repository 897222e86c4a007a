import type { IncomingMessage } from 'node:http';
import type { Mediator } from '../mediator.js';
import type { Reply } from './reply.js';

/** What the admin port shows, and acts on. */
export interface AdminSubject {
  readonly domain: string;
  /** The admin port opens before the mediator, and closes after it. */
  readonly isOpen: boolean;
  /** Throws `unavailable` unless it is open. */
  mediator(): Mediator;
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
}

/** By method and path, as in `GET /healthz`. `GET` serves `HEAD` too. */
export type Routes = Readonly<Record<string, Route>>;
