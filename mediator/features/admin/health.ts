import type { Reply } from './reply.js';
import type { AdminSubject, RouteTable } from './route.js';

export const HEALTH_ROUTES: RouteTable = {
  'GET /healthz': { answer: showHealth, isHarmless: true, anonymous: () => ({ status: 200, body: { status: 'ok' } }) },
  'GET /readyz': { answer: showReadiness, isHarmless: true, anonymous: showReadiness },
};

function showHealth(subject: AdminSubject): Reply {
  const counters = subject.isOpen ? subject.mediator().counters() : {};
  return { status: 200, body: { status: 'ok', domain: subject.domain, counters, active: subject.activeAddress } };
}

function showReadiness({ readiness }: AdminSubject): Reply {
  return { status: readiness === 'ready' ? 200 : 503, body: { status: readiness } };
}
