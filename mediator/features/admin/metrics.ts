import type { Reply } from './reply.js';
import type { AdminSubject, RouteTable } from './route.js';

export const METRICS_ROUTES: RouteTable = { 'GET /metrics': { answer: showMetrics, isHarmless: true } };

/** A mediator that nobody scrapes neither loads the library nor samples its event loop. */
async function showMetrics(subject: AdminSubject): Promise<Reply> {
  const registry = (await import('./prometheus.js')).gather(subject);
  return { status: 200, type: registry.contentType, content: await registry.metrics() };
}
