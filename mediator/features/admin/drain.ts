import type { Administered, Answer, RouteTable } from './route.js';

export const DRAIN_ROUTES: RouteTable = {
  'GET /drain': { answer: (subject) => ({ status: 200, body: subject.mediator().drain.report() }) },
  'POST /drain': { answer: ordering((drain, query) => drain.start(query.get('to') ?? undefined)) },
  'POST /drain/cancel': { answer: ordering((drain) => drain.cancel()) },
};

function ordering(order: (drain: Administered['drain'], query: URLSearchParams) => void): Answer {
  return (subject, _request, query) => {
    const { drain } = subject.mediator();
    order(drain, query);
    return { status: 200, body: drain.report() };
  };
}
