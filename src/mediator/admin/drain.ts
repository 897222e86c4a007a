import type { Drain } from '../drain/drain.js';
import { failure } from './reply.js';
import type { Answer, Routes } from './route.js';

export const DRAIN_ROUTES: Routes = {
  'GET /drain': { answer: (subject) => ({ status: 200, body: subject.mediator().drain.report() }) },
  'POST /drain': { answer: ordering((drain, query) => drain.start(query.get('to') ?? undefined)) },
  'POST /drain/cancel': { answer: ordering((drain) => drain.cancel()) },
};

function ordering(order: (drain: Drain, query: URLSearchParams) => void): Answer {
  return (subject, _request, query) => {
    // A realm does not obey whoever merely has an account on this machine.
    if (subject.isInRealm && !subject.hasToken) {
      const remedy = 'Start the mediator with --admin-token-file, and give the command the same.';
      return failure(403, 'permission_denied', `In a realm, draining needs an admin token. ${remedy}`);
    }
    const { drain } = subject.mediator();
    order(drain, query);
    return { status: 200, body: drain.report() };
  };
}
