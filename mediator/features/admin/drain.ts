import type { Drain } from '../maintenance/drain.js';
import type { Answer, Routes } from './route.js';

export const DRAIN_ROUTES: Routes = {
  'GET /drain': { answer: (subject) => ({ status: 200, body: subject.mediator().drain.report() }) },
  'POST /drain': { answer: ordering((drain, query) => drain.start(query.get('to') ?? undefined)) },
  'POST /drain/cancel': { answer: ordering((drain) => drain.cancel()) },
};

function ordering(order: (drain: Drain, query: URLSearchParams) => void): Answer {
  return (subject, _request, query) => {
    const { drain } = subject.mediator();
    order(drain, query);
    return { status: 200, body: drain.report() };
  };
}
