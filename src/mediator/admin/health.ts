import type { Reply } from './reply.js';
import type { AdminSubject, Routes } from './route.js';

export const HEALTH_ROUTES: Routes = {
  'GET /healthz': { answer: showHealth, anonymous: () => ({ status: 200, body: { status: 'ok' } }) },
};

function showHealth(subject: AdminSubject): Reply {
  const counters = subject.isOpen ? subject.mediator().counters() : {};
  return { status: 200, body: { status: 'ok', domain: subject.domain, counters } };
}
